"""`doctor`: checks a network, and says which keys are set."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from referee.cli.console import HomeOption, JsonOption, answer, note, say, table, wait_for
from referee.core.errors import RefereeError
from referee.home import Home

app = typer.Typer()


@app.command()
def doctor(
    network: Annotated[
        str | None, typer.Option(help="A name or a profile's path. Without it, only keys are looked at.")
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a network against its profile, and say which keys are set. Nothing is sent to the chain."""
    from harnesses.environment import Environment
    from referee.doctor import examine, keys_set
    from referee.networks import SANDBOX, load_profile, locate_profile

    located = None if network is None else locate_profile(network, Path())
    dotenvs = Home.find(home).dotenvs
    if located and located != SANDBOX:
        load_profile(located, dotenvs)
    keys = keys_set(Environment(dotenvs), located)
    checks = []
    if located:
        note(f"Checking {located}. Reading a live network's last hour can take a few minutes.")
        checks = wait_for(examine(located))
    failed = [check.name for check in checks if check.status == "failed"]
    found = {"network": located, "ok": not failed, "checks": list(map(asdict, checks)), "keys": keys}
    answer(found, as_json, _in_words)
    if failed:
        raise RefereeError(f"failed: {', '.join(failed)}")


def _in_words(found: dict[str, Any]) -> None:
    if found["checks"]:
        rows = [(one["name"], one["status"], one["detail"]) for one in found["checks"]]
        table(("Check", "Result", "Found"), rows)
        say()
    for one in found["checks"]:
        if one["mend"]:
            say(f"To mend {one['name']}: {one['mend']}.")
    for wanted, label in ((True, "Set"), (False, "Not set")):
        names = [name for name, is_set in found["keys"].items() if is_set == wanted]
        say(f"{label}: {', '.join(names) or 'none'}")
