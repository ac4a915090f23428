"""`show` and `turn`: what a run did, and what an edited bot would do in its place."""

import json
from pathlib import Path
from typing import Annotated

import typer

from canonical import Json
from referee.api.client import open_tables
from referee.cli.console import HomeOption, JsonOption, answer, note, say, wait_for
from referee.core.errors import InputError, RefereeError
from referee.home import Home
from referee.store.ids import find_run

app = typer.Typer()

RunArgument = Annotated[
    str, typer.Argument(metavar="RUN", help="A run's id. `r3` or a setup's name is in the latest window.")
]


@app.command()
def show(
    run: RunArgument,
    turn: Annotated[
        int | None, typer.Option(metavar="N", help="This turn alone, with nothing shortened.")
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a run turn by turn: orders, refusals, stderr and tool calls, then its profit by token."""
    from referee.cli.turn_text import print_run
    from referee.store.run_turns import show_run

    with open_tables(home) as connection:
        found = show_run(connection, find_run(connection, run, or_first=True), turn)
    answer(found, as_json, lambda _: print_run(found, whole=turn is not None))


@app.command("turn")
def turn_(
    run: RunArgument,
    number: Annotated[int, typer.Argument(metavar="N", help="The turn. Research is 0.")],
    harness: Annotated[
        str | None, typer.Option(metavar="DIR", help="The bot to ask. Default: the one that played.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="In place of the run's model.")] = None,
    from_record: Annotated[
        bool, typer.Option("--from-record", help="Use no node: tools repeat their stored replies.")
    ] = False,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Ask no bot, and save the turn for your own tests.")
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Ask a bot one of a run's turns again, and show what its orders would have got. Nothing is stored."""
    from harnesses import Setup
    from referee.cli.harness import named_harness
    from referee.store.run_turns import show_run
    from referee.turn_again import ask_again, read_turn
    from referee.turns.loading import up_to_date

    if save and (harness or model or from_record):
        raise InputError("`--save` asks no bot; use it without the other options")
    with open_tables(home) as connection:
        run_id = find_run(connection, run, or_first=True)
        stored = read_turn(connection, run_id, number)
        (before,) = show_run(connection, run_id, number)["by_turn"]
    if save:
        save.parent.mkdir(parents=True, exist_ok=True)
        save.write_text(json.dumps(stored.to_json(), indent=2) + "\n", encoding="utf-8")
        saved = {"run": run_id, "turn": number, "path": str(save.absolute())}
        answer(saved, as_json, f"Wrote turn {number} of {run_id} to {save}.")
        return
    played, asked = stored.setup, named_harness(harness) if harness else stored.setup.harness
    # A model and its settings mean nothing to a harness of another kind.
    kept = played if asked.kind == played.harness.kind else Setup(harness=asked)
    setup = up_to_date(Setup(harness=asked, model=model or kept.model, settings=kept.settings))
    note(f"Asking {asked.name} turn {number} of {run_id} again.")
    again = wait_for(ask_again(stored, setup, Home.find(home), from_record=from_record))
    answer({"run": run_id, "before": before, **again}, as_json, _in_words)
    if again["turn"]["status"] != "decided":
        raise RefereeError(f"the turn was lost: {again['turn']['message']}")


def _in_words(found: Json) -> None:
    from referee.cli.turn_text import print_turn

    print_turn(found["before"], "As played, turn")
    print_turn(found["turn"], "Asked again, turn", whole=True)
    if found["no_market"]:
        say(f"Tools answered from the record, and no order was simulated: {found['no_market']}.")
    say("Nothing was stored.")
