"""`worker`: takes a referee's turns on this machine."""

from typing import Annotated

import typer

from referee.cli.console import HomeOption, IsolateOption, JsonOption, answer, run_forever
from referee.home import Home

app = typer.Typer()

QUEUE = "referee-turns"
QueueOption = Annotated[str, typer.Option(metavar="NAME", help="The Temporal task queue for turns.")]


@app.command()
def worker(
    temporal: Annotated[str, typer.Option(metavar="HOST:PORT", help="The Temporal server.")],
    queue: QueueOption = QUEUE,
    slots: Annotated[int, typer.Option(min=1, help="Turns at once.")] = 8,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="SHA256", help="Run only this harness. May be repeated.")
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
    isolate: IsolateOption = False,
) -> None:
    """Take bots' turns for a referee elsewhere, with this machine's programs and keys."""
    from referee.turns import Turns
    from referee.workers import work

    place, allowed = Home.find(home), {one.lower() for one in allow or ()}

    def ready() -> None:
        taking = {"temporal": temporal, "queue": queue, "slots": slots}
        answer(taking, as_json, f"Taking turns from {queue} at {temporal}, {slots} at a time.")

    async def forever() -> None:
        turns = Turns(place.scratch / "worker", dotenvs=place.dotenvs, home=place.path)
        try:
            await work(turns, temporal, queue, slots=slots, allowed=allowed, ready=ready)
        finally:
            await turns.close()

    run_forever(forever(), verbose=True)
