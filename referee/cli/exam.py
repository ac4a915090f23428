"""`exam` and `alias`: a model's entry to live windows, and its name on the boards."""

from pathlib import Path
from typing import Annotated

import typer

from referee.api.client import open_tables
from referee.cli.console import HomeOption, JsonOption, answer, note, operate, table, wait_for
from referee.core.errors import InputError, RefereeError
from referee.core.replies import ExamSitting, ModelAlias

app = typer.Typer()


@app.command()
def exam(
    harness: Annotated[str | None, typer.Option(help="A shipped harness's name, or a folder.")] = None,
    model: Annotated[str | None, typer.Option(help="Such as openrouter:qwen/qwen3-32b.")] = None,
    network: Annotated[str | None, typer.Option(help="A name or a profile's path. Default: sandbox.")] = None,
    window: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Instead, examine each model of this window file.")
    ] = None,
    list_: Annotated[bool, typer.Option("--list", help="Instead, list every sitting.")] = False,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Sit the entrance exam: three turns without an error. A live window asks each model for a pass."""
    if [bool(harness), bool(window), list_].count(True) != 1 or ((model or network) and not harness):
        raise InputError("give `--harness H --model M --network N`, or `--window FILE`, or `--list`")
    if list_:
        from referee.exam import sittings

        with open_tables(home) as connection:
            answer({"sittings": sittings(connection)}, as_json, _print_sittings)
        return
    from referee.api.operator import operating
    from referee.plan import plan_from, read_plan

    if window:
        plan = read_plan(window)
    else:
        given = {"network": network or "sandbox", "bots": [{"harness": harness, "model": model}]}
        plan = plan_from(given, "exam")
    entries = [index for index, entry in enumerate(plan.entries) if harness or entry.setup.uses_model]
    if not entries:
        raise InputError(f"{window}: no bot has a `model`, so none needs the exam")
    sat: list[ExamSitting] = []

    async def sit() -> None:
        async with operating(home) as call:
            for index in entries:
                note(f"{plan.entries[index].name} is sitting the exam on {plan.network}.")
                sat.append(await call("exam", plan=plan.model_dump(mode="json"), entry=index))

    wait_for(sit())
    answer({"sittings": sat} if window else sat[0], as_json, [_in_words(one) for one in sat])
    if any(one["result"] != "passed" for one in sat):
        raise RefereeError("the exam was not passed")


@app.command()
def alias(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="As the window file named it.")],
    name: Annotated[str, typer.Argument(metavar="NAME", help="What the boards are to call it.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rename a model on the boards, by a dated record. Its rows stay as they are."""
    done: ModelAlias = operate(home, "alias", model=model, name=name)
    answer(done, as_json, f"Boards now show {model} as {done['name']} (record {done['record']}).")


def _in_words(sitting: ExamSitting) -> str:
    who = f"{sitting['harness']} ({sitting['harness_sha256'][:12]})"
    who += f" with {sitting['model']}" if sitting["model"] else ""
    if sitting["result"] != "passed":
        more = f" See `referee export {sitting['run']}`." if sitting["run"] else ""
        return f"{who}: {_outcome(sitting)}: {(sitting['message'] or '').rstrip('.')}.{more}"
    if sitting["sandbox"]:
        return f"{who}: passed on a sandbox. A live window needs a pass on its own network."
    return f"{who}: passed on {sitting['network']}, until {sitting['expires_at']}."


def _outcome(sitting: ExamSitting) -> str:
    turn = f" in turn {sitting['turn']}" if sitting["turn"] else ""
    cause = f" ({sitting['cause']})" if sitting["cause"] else ""
    return f"{sitting['result'].replace('_', ' ')}{turn}{cause}{', void' * sitting['void']}"


def _print_sittings(found: dict[str, list[ExamSitting]]) -> None:
    rows = [
        [
            one["sat_at"],
            f"{one['harness']} {one['harness_sha256'][:12]}",
            one["model"] or "",
            one["network"] + " (sandbox)" * (one["sandbox"] and one["network"] != "sandbox"),
            _outcome(one),
            one["expires_at"] or "",
        ]
        for one in found["sittings"]
    ]
    table(("Sat", "Harness", "Model", "Network", "Result", "Until"), rows, empty="No exam has been sat.")
