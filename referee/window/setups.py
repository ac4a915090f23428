"""Keeps a setup in the store, and reads it back exactly as it was entered."""

import base64

from duckdb import DuckDBPyConnection

from harnesses import Harness, Manifest, Setup
from harnesses.manifest import REVISIONS
from referee.store.rows import Row, select
from referee.store.tables import HarnessFileRow, HarnessRow, RunRow, SetupRow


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


def load_setup(connection: DuckDBPyConnection, setup_id: str) -> Setup:
    (setup,) = select(connection, SetupRow, setup_id=setup_id)
    (row,) = select(connection, HarnessRow, harness_sha256=setup.harness_sha256)
    harness = Harness(
        manifest=Manifest.model_validate(row.manifest),
        files={
            file.path: base64.b64decode(file.content_base64)
            for file in select(connection, HarnessFileRow, harness_sha256=setup.harness_sha256)
        },
        tools=row.tools,
        revision=row.revision,
    )
    return Setup(harness=harness, model=setup.model, settings=setup.settings)


def outdated_harnesses(connection: DuckDBPyConnection, window_id: str) -> list[str]:
    """The names of a window's harnesses whose kind has had its revision raised since they were stored."""
    ids = {run.setup_id for run in select(connection, RunRow, window_id=window_id)}
    harnesses = (load_setup(connection, setup_id).harness for setup_id in ids)
    return sorted({one.name for one in harnesses if one.revision < REVISIONS[one.kind]})
