"""Keeps a setup in the store, and reads it back exactly as it was entered."""

import base64
from collections.abc import Iterable
from typing import cast

from duckdb import DuckDBPyConnection

from harnesses import Harness, Manifest, Setup
from harnesses.manifest import REVISIONS, Kind
from referee.store import queries
from referee.store.rows import Row, select
from referee.store.tables import HarnessFileRow, HarnessRow, SetupRow


def setup_rows(setup: Setup) -> list[Row]:
    harness = setup.harness
    return [
        HarnessRow(
            harness_sha256=harness.sha256,
            name=harness.name,
            kind=harness.kind,
            revision=harness.revision,
            manifest=harness.manifest.to_json(),
            tools=harness.tools,
            prompt_hashes=harness.prompt_hashes,
        ),
        *(
            HarnessFileRow(
                harness_sha256=harness.sha256, path=path, content_base64=base64.b64encode(content).decode()
            )
            for path, content in harness.files.items()
        ),
        SetupRow(
            setup_id=setup.id,
            harness_sha256=harness.sha256,
            model=setup.model,
            settings=setup.settings,
            self_run=harness.kind == "remote",
        ),
    ]


def distinct_rows(setups: Iterable[Setup]) -> list[Row]:
    """The rows of several setups, with those of a shared harness once."""
    rows = (row for setup in setups for row in setup_rows(setup))
    return list({(row.table, *(getattr(row, name) for name in row.key)): row for row in rows}.values())


def load_setup(connection: DuckDBPyConnection, setup_id: str) -> Setup:
    (setup,) = select(connection, SetupRow, setup_id=setup_id)
    (row,) = select(connection, HarnessRow, harness_sha256=setup.harness_sha256)
    return Setup(harness=_harness(connection, row), model=setup.model, settings=setup.settings)


def window_setups(connection: DuckDBPyConnection, window_id: str) -> dict[str, Setup]:
    """The setups of a window's runs, by id. A harness that many of them share is read once."""
    rows = queries.window_harnesses(connection, window_id)
    harnesses = {row.harness_sha256: _harness(connection, row) for row in rows}
    return {
        row.setup_id: Setup(harness=harnesses[row.harness_sha256], model=row.model, settings=row.settings)
        for row in queries.window_setups(connection, window_id)
    }


def _harness(connection: DuckDBPyConnection, row: HarnessRow) -> Harness:
    return Harness(
        manifest=Manifest.model_validate(row.manifest),
        files={
            file.path: base64.b64decode(file.content_base64)
            for file in select(connection, HarnessFileRow, harness_sha256=row.harness_sha256)
        },
        tools=row.tools,
        revision=row.revision,
    )


def outdated_harnesses(connection: DuckDBPyConnection, window_id: str) -> list[str]:
    """The names of a window's harnesses whose kind has had its revision raised since they were stored."""
    harnesses = queries.window_harnesses(connection, window_id)
    return sorted({one.name for one in harnesses if one.revision < REVISIONS[cast(Kind, one.kind)]})
