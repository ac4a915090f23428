"""What every command shares: its options, and how it prints and waits."""

import json
import os
import signal
import sys
import time
from collections.abc import Callable, Container, Coroutine, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from chain.errors import ChainError
from referee.core.errors import RefereeError
from referee.core.text import clean
from referee.home import Home

_Result = TypeVar("_Result")

HomeOption = Annotated[
    Path | None,
    typer.Option(
        "--home",
        metavar="DIR",
        help="The referee's data. Default: REFEREE_HOME, else the user's data folder.",
    ),
]
FullOption = Annotated[bool, typer.Option("--full", help="Do all windows again, not only the new ones.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _isolate(asked: bool) -> bool:
    """The flag sets the variable, so that child processes that play windows have it too."""
    if asked:
        os.environ["REFEREE_ISOLATE"] = "1"
    return asked


IsolateOption = Annotated[
    bool, typer.Option("--isolate", callback=_isolate, help="Hide the home, keys and other runs from bots.")
]


def answer(data: Any, as_json: bool, in_words: str | list[str] | Callable[[Any], object]) -> None:
    """Print a command's result to stdout. `in_words` is its line or lines, or a function that prints it."""
    if as_json:
        print(json.dumps(data, indent=2, default=str), flush=True)
    elif callable(in_words):
        in_words(data)
    else:
        for line in [in_words] if isinstance(in_words, str) else in_words:
            say(line)


def say(text: str = "") -> None:
    """Print a line of a result. Control characters in untrusted text are removed."""
    print(clean(text, 2000), flush=True)


def note(text: str) -> None:
    """A line of progress."""
    print(clean(text, 2000), file=sys.stderr, flush=True)


def counting(verb: str) -> Callable[[int, int], None]:
    """Tells how many windows are done, at most every few seconds, so that quick work prints nothing."""
    last = time.monotonic()

    def tell(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= 3:
            last = time.monotonic()
            note(f"{verb} {done:,} of {total:,} windows.")

    return tell


def complain(message: str) -> None:
    for line in message.splitlines():
        note(f"error: {line}")


def table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], *, numbers: Container[int] = (), empty: str = ""
) -> None:
    """Print a table, or `empty` if that is given and `rows` is an empty list. `numbers` are aligned right."""
    if empty and not rows:
        say(empty)
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, header in enumerate(headers):
        drawn.add_column(
            Text(clean(header)), justify="right" if index in numbers else "left", overflow="fold"
        )
    for row in rows:
        drawn.add_row(*(Text(clean(str(cell), 400)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(drawn)


def wait_for(
    work: Coroutine[Any, Any, _Result],
    *,
    verbose: bool = False,
    new_loop: Callable[[], Any] | None = None,
    to_resume: str = "the same command, or `referee serve`, takes up what is open",
) -> _Result:
    """Run a command's coroutine. SIGTERM ends it as cleanly as Ctrl-C does: both raise InterruptionError."""
    import asyncio

    from referee.logs import start_logging

    start_logging(verbose=verbose)

    async def until_signalled() -> _Result:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        return await task

    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            return runner.run(until_signalled())
    except asyncio.CancelledError:
        raise InterruptionError(f"interrupted; {to_resume}") from None
    except ChainError as error:
        raise RefereeError(str(error)) from None


def run_forever(work: Coroutine[Any, Any, None], *, verbose: bool = False) -> None:
    """Run a server's coroutine. A signal is its normal end."""
    with suppress(InterruptionError):
        wait_for(work, verbose=verbose)


def operate(home: Path | None, name: str, /, **arguments: Any) -> Any:
    """Do one of `referee.api.operations`, through the running referee if there is one."""
    from referee.api.operator import operator

    async def once() -> Any:
        async with operator(Home.find(home)) as (call, _):
            return await call(name, **arguments)

    return wait_for(once())


class InterruptionError(RefereeError):
    """A signal ended the command."""
