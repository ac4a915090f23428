"""How a command reaches a home: through its writer if one is running, or by reading the store's file."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from canonical import Json
from referee.core.errors import InputError, RefereeError
from referee.core.text import clean
from referee.home import HeldError, Home

if TYPE_CHECKING:
    from http.client import HTTPConnection

    from duckdb import DuckDBPyConnection

STARTING_S = 60
"""How long a writer may hold the lock before it answers."""


class GoneError(RefereeError):
    """The home has no writer any more."""


def call(home: Home, name: str, arguments: Json) -> Json:
    """Have the running writer do an operation."""
    from http.client import HTTPException

    connection = _connect(home)
    try:
        headers = {"Authorization": f"Bearer {home.token()}", "Content-Type": "application/json"}
        connection.request("POST", f"/operations/{name}", json.dumps(arguments), headers)
        response = connection.getresponse()
        answer: Json = json.loads(response.read())
    except (OSError, HTTPException, ValueError):
        raise GoneError("the running referee stopped before it answered; see `referee status`") from None
    finally:
        connection.close()
    if response.status != 200:
        raise (InputError if response.status == 400 else RefereeError)(answer["error"])
    return answer


def query(home: Home, name: str, **arguments: Any) -> tuple[Any, dict[str, str] | None]:
    """Run a query of `referee.store.overview`. Also returns the writer's failing windows, if one runs."""
    import tenacity

    def ask() -> tuple[Any, dict[str, str] | None]:
        lock = home.reading() if home.path.exists() else nullcontext()
        with suppress(HeldError), lock, reading(home) as connection:
            from referee.store.overview import QUERIES

            return QUERIES[name](connection, **arguments), None
        found = call(home, "query", {"name": name, "arguments": arguments})
        return found["answer"], found["troubles"]

    # The writer may be shutting down just now.
    gone, stop = tenacity.retry_if_exception_type(GoneError), tenacity.stop_after_attempt(3)
    try:
        return tenacity.Retrying(retry=gone, stop=stop)(ask)
    except tenacity.RetryError:
        raise RefereeError(f"{home.path}: the referee that holds this home does not answer") from None


@contextmanager
def reading(home: Home) -> Iterator["DuckDBPyConnection"]:
    """One consistent, read-only view of the store, whether or not a window is running."""
    from referee.store.damage import check_not_lost, naming_damage
    from referee.store.schema import WRITTEN_HERE, connect

    with ExitStack() as stack:
        path = home.store
        if path.resolve() in WRITTEN_HERE:  # The writer's own process cannot open the file a second time.
            path = Path(call(home, "snapshot", {})["path"])
            stack.callback(path.unlink, missing_ok=True)
        check_not_lost(path)
        with naming_damage(path), connect(path, read_only=True) if path.exists() else connect() as connection:
            yield connection


@contextmanager
def open_tables(home: Path | None, folder: Path | None = None) -> Iterator["DuckDBPyConnection"]:
    """The tables of the dataset in `folder`, or else of the home that `--home` names."""
    if folder is None:
        with reading(Home.find(home)) as connection:
            yield connection
        return
    from referee.store.published import blank_store, load_dataset

    with blank_store() as connection, untrusted_rows(folder):
        if problems := load_dataset(connection, folder):
            raise RefereeError(f"{folder}: {problems[0]}; download it again")
        yield connection


@contextmanager
def untrusted_rows(folder: Path | None) -> Iterator[None]:
    """Blame an unexpected error on the dataset in `folder`, if there is one. It may be a stranger's."""
    try:
        yield
    except Exception as error:
        if folder is None or isinstance(error, RefereeError | OSError):
            raise
        cause = clean(repr(error), 300)
        raise InputError(f"{folder}: holds rows that no referee writes ({cause}); verify it") from None


def _connect(home: Home) -> "HTTPConnection":
    import tenacity

    wait, stop = tenacity.wait_fixed(0.05), tenacity.stop_after_delay(STARTING_S)
    retrying = tenacity.Retrying(retry=tenacity.retry_if_exception_type(OSError), wait=wait, stop=stop)
    try:
        return retrying(_connect_once, home)
    except tenacity.RetryError:
        raise RefereeError(f"{home.path}: a referee holds this home and does not answer") from None


def _connect_once(home: Home) -> "HTTPConnection":
    from http.client import HTTPConnection

    with suppress(HeldError), home.reading():
        raise GoneError("the running referee has stopped; see `referee status`")
    connection = HTTPConnection(home.address.read_text().removeprefix("http://"))
    connection.connect()
    return connection
