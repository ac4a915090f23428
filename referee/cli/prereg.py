"""`prereg`: check, freeze, run, deviate, abandon, list and verdict."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from canonical import Json
from referee.api.client import open_tables
from referee.cli.console import HomeOption, JsonOption, answer, note, operate, say, table, wait_for
from referee.core.errors import InputError, RefereeError

app = typer.Typer(help="Register a test before it is played, and get its verdict.", no_args_is_help=True)

FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A registration's YAML.")]
TestArgument = Annotated[str, typer.Argument(metavar="TEST", help="A frozen file, or the start of its hash.")]
PilotOption = Annotated[
    bool, typer.Option("--pilot", help="Also size it from the windows that its bots have played.")
]
ReasonOption = Annotated[str, typer.Option(help="Published with the test.")]


@app.command()
def check(
    file: FileArgument, home: HomeOption = None, as_json: JsonOption = False, pilot: PilotOption = False
) -> None:
    """Validate a registration, and say how many windows, days and dollars its edge needs."""
    from referee.cli.verdicts import print_check
    from referee.registered import lookup

    with open_tables(home) as connection:
        found = lookup.check(lookup.known_tests(connection), file, connection if pilot else None)
    answer(found, as_json, print_check)
    if found["refusals"]:
        raise InputError("\n".join(f"{file}: {reason}" for reason in found["refusals"]))
    if found["file_changes"]:
        raise _changed(found["frozen_as"], "no longer matches its files", found["file_changes"])


@app.command()
def freeze(file: FileArgument, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Fix a registration for good, and print the hash to publish. A running daemon then plays it."""

    def in_words(test: Json) -> None:
        say(test["test"])
        for reason in dict.fromkeys(one["exploratory"] for one in test["hypotheses"] if one["attempt"] > 1):
            note(f"Exploratory: {reason}." if reason else "A claim was tried before, so it gets less alpha.")
        if not test["new"]:
            note("It was frozen already, and is unchanged.")
        note("Publish that hash now, somewhere dated that you cannot edit: a local clock proves nothing.")
        note(f"`referee serve` plays the test, and so does `referee prereg run {test['test'][:12]}`.")

    answer(operate(home, "freeze_test", file=str(file.absolute())), as_json, in_words)


@app.command()
def run(test: TestArgument, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Play a frozen test in the foreground, to its verdict. After an interruption, run it again."""
    from referee.registered.lookup import absolute

    verdict(wait_for(_play(absolute(test), home)), home, as_json)


@app.command()
def deviate(
    test: TestArgument,
    reason: ReasonOption,
    author: Annotated[str | None, typer.Option(help="Default: the registration's authors.")] = None,
    affects: Annotated[
        str | None,
        typer.Option(help="For a change that no file shows: hypothesis, setup, outcome or exclusion."),
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--file", metavar="FILE", help="Where the file moved to.")
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Record a departure from the registration, and take on the changes made to its files."""
    from referee.registered.lookup import absolute

    told = {"reason": reason, "author": author, "affects": affects, "file": file and str(file.absolute())}
    found = operate(home, "deviate_test", test=absolute(test), **told)
    deviation = found["deviations"][-1]
    lines = [
        f"Recorded a deviation from test {found['test'][:12]}; windows seen: {deviation['windows_seen']}.",
        *(f"- {change}" for change in deviation["changes"]),
        "The result is exploratory." if found["exploratory"] else "The result can still confirm its claims.",
    ]
    answer(found, as_json, lines)


@app.command()
def abandon(
    test: TestArgument, reason: ReasonOption, home: HomeOption = None, as_json: JsonOption = False
) -> None:
    """End a test without a verdict. It stays listed, and counts as a try."""
    from referee.registered.lookup import absolute

    found = operate(home, "abandon_test", test=absolute(test), reason=reason)
    answer(found, as_json, found["sentence"])


@app.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """List every test ever frozen."""
    from prereg.verdict import verdicts
    from prereg.verdict_text import to_json

    def in_words(found: Json) -> None:
        rows = [
            [
                one["test"][:12],
                one["frozen_at"][:10],
                one["network"] + " (recorded)" * (one["market_kind"] == "recorded"),
                f"{one['windows']['counted']}/{one['windows']['planned']}",
                one["status"].replace("_", " ")
                + ", exploratory" * one["exploratory"]
                + ", paused" * bool(one["paused"]),
                one["title"],
            ]
            for one in found["tests"]
        ]
        headers = ("Test", "Frozen", "Network", "Windows", "Verdict", "Title")
        table(headers, rows, numbers=[3], empty="No test is frozen yet.")

    with open_tables(home) as connection:
        answer({"tests": [to_json(one) for one in verdicts(connection)]}, as_json, in_words)


@app.command()
def verdict(test: TestArgument, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Say how a test stands. It is valid however often you look."""
    from referee.cli.verdicts import print_verdict
    from referee.registered.lookup import find, report

    with open_tables(home) as connection:
        found = report(find(connection, test))
    answer(found, as_json, print_verdict)
    if found["status"] == "compromised":
        raise RefereeError(f"test {found['test'][:12]} is compromised")


async def _play(test: str, home: Path | None) -> str:
    from referee.api.operator import operating
    from referee.cli.play import follow
    from referee.clock import WallClock

    async with operating(home) as call:
        while (step := await call("advance_test", test=test))["state"] in ("playing", "waiting"):
            test = step["test"]
            if step["state"] == "waiting":
                note(f"The next window opens at {step['opens_at']}.")
                await WallClock().sleep_until(datetime.fromisoformat(step["until"]))
                continue
            note(f"Window {step['ended_windows'] + 1} of at most {step['windows']}: {step['window']}.")
            async for window in follow(call, step["window"], step["turns"]):
                if window["state"] != "closed":
                    # Do not go on: whatever stopped or skipped this window would affect the next one too.
                    raise RefereeError(
                        f"window {window['window']} was {window['state']}: {window['reason']}\n"
                        "The same command goes on with the test"
                    )
    if step["state"] == "paused":
        raise _changed(step["test"], "is paused", step["reasons"])
    return str(step["test"])


def _changed(test: str, state: str, reasons: list[str]) -> RefereeError:
    mend = f"Mend that, or record a change with `referee prereg deviate {test[:12]} --reason WHY`"
    return RefereeError("\n".join([f"test {test[:12]} {state}:", *reasons, mend]))
