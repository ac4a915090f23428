"""Opens the tables of a dataset, or else of a home."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from referee.core.errors import RefereeError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@contextmanager
def dataset_or_home(home: Path | None, folder: Path | None) -> Iterator["DuckDBPyConnection"]:
    from referee.api.client import reading
    from referee.home import Home
    from referee.store.published import blank_store, load_dataset

    with blank_store() if folder else reading(Home.find(home)) as connection:
        if folder and (problems := load_dataset(connection, folder)):
            raise RefereeError(f"{folder}: {problems[0]}; download it again")
        yield connection
