"""`run --fail-fast`: stops a series at its first bot error, and prints that turn."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from referee.api.operator import Operate
from referee.cli.console import answer
from referee.cli.turn_text import print_turn
from referee.core.errors import InputError, RefereeError

_Result = TypeVar("_Result")


async def until_bot_error(
    operate: Operate, series: str, following: Coroutine[Any, Any, _Result], as_json: bool
) -> _Result:
    """The result of `following`, which waits for the series to end. Raises RefereeError at a bot error."""
    task = asyncio.ensure_future(following)
    try:
        while True:
            ended = task.done()
            if run := (await operate("wait_bot_error", series=series, seconds=0 if ended else 0.5))["run"]:
                break
            if ended:
                return task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
    (turn,) = run["by_turn"]
    failure = f"{run['run']} lost turn {turn['turn']} ({turn['error']})"
    with suppress(InputError):  # The error may have come in the series' last turn.
        await operate("stop", window=run["window"], reason=f"--fail-fast: {failure}")
    answer(run, as_json, lambda _: print_turn(turn, f"{run['name']}, turn", whole=True))
    again = f"referee turn {run['run']} {turn['turn']} --harness DIR"
    raise RefereeError(f"stopped, because {failure}\nto try a mended bot on that turn: {again}")
