"""`entrant`: playing on someone else's referee, and keeping the registry of one's own."""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import quote

import typer

from canonical import Json
from referee.api.client import open_tables
from referee.cli.console import (
    HomeOption,
    JsonOption,
    answer,
    note,
    operate,
    run_forever,
    say,
    table,
    wait_for,
)
from referee.core.errors import InputError, RefereeError, as_input_error
from referee.home import Home

if TYPE_CHECKING:
    from harnesses.entrant import EntrantClient, Key
    from referee.entrants.api.server import EntrantOptions

app = typer.Typer(help="Play on someone else's referee, or admit entrants to yours.", no_args_is_help=True)

UrlArgument = Annotated[str, typer.Argument(metavar="URL", help="The referee's address.")]
KeyOption = Annotated[
    Path | None,
    typer.Option(
        "--key", metavar="FILE", help="Your key, made if missing. Default: entrant.pem in the home."
    ),
]

PORT = 8421
AdmissionOption = Annotated[
    Literal["closed", "invited", "open"], typer.Option(case_sensitive=False, help="Who may bind a key.")
]
PortOption = Annotated[
    int | None, typer.Option(min=0, max=65535, help=f"The entrants' API. Default: {PORT}; 0 picks one.")
]
HostOption = Annotated[str | None, typer.Option(help="The address that it binds to. Default: 127.0.0.1.")]
PublicUrlOption = Annotated[str | None, typer.Option(help="Its URL as entrants reach it, if by a proxy.")]


def entrant_options(
    admission: Literal["closed", "invited", "open"], host: str | None, port: int | None, url: str | None
) -> "EntrantOptions | None":
    """Check `serve`'s options for entrants. Returns None if the referee is closed to them."""
    from harnesses.entrant.signatures import base_url
    from referee.entrants.api.server import EntrantOptions
    from referee.http import LOOPBACK

    if admission == "closed" and (host or url or port is not None):
        raise InputError("entrants are shut out by default; add `--entrants invited` or `--entrants open`")
    if host in ("0.0.0.0", "::") and not url:
        raise InputError("entrants sign the URL that they call; give it with `--entrants-url`")
    with as_input_error(ValueError, about="`--entrants-url`"):
        public_url = base_url(url) if url else None
    if admission == "closed":
        return None
    return EntrantOptions(admission, host or LOOPBACK, PORT if port is None else port, public_url)


@app.command("key")
def key_(key: KeyOption = None, home: HomeOption = None, as_json: JsonOption = False) -> None:
    """Make your key if there is none, and print its public half."""
    path = _key_path(key, home)
    answer({"key": _key(path).id, "file": str(path)}, as_json, lambda found: say(found["key"]))


@app.command()
def play(
    url: UrlArgument,
    harness: Annotated[str, typer.Option(help="A shipped harness's name, or a folder.")],
    model: Annotated[str | None, typer.Option(help="Such as openrouter:qwen/qwen3-32b.")] = None,
    name: Annotated[str | None, typer.Option(help="On the boards. Default: the harness's.")] = None,
    invitation: Annotated[
        str | None, typer.Option(metavar="CODE", envvar="REFEREE_INVITATION", help="From the operator.")
    ] = None,
    window: Annotated[str | None, typer.Option(help="Default: the first with a seat.")] = None,
    key: KeyOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Play one window there with a harness that runs here, sitting the exam if need be."""
    from harnesses import Setup
    from harnesses.entrant.session import EntrantSession
    from referee.entrants.local import LocalBot
    from referee.turns import load_harness
    from referee.turns.api import open_turns

    place, setup = Home.find(home), Setup(harness=load_harness(harness, Path()), model=model)
    if setup.harness.kind == "remote":
        raise InputError(f"{harness}: a remote harness has nothing to run; give a command or model harness")

    async def play_window() -> Json:
        async with (
            _client(url, key, home) as client,
            open_turns(place.scratch / "entrant", place.dotenvs, place.path) as turns,
        ):
            # The setup is checked before the key is bound, since a key keeps even a mistyped model for life.
            await turns.check_setup(setup, {}, False)
            bot = LocalBot(turns, setup, client.key)
            entrant_session = EntrantSession(client, bot.take, note, partial(_keep_receipt, place.path))
            await entrant_session.bind(setup, name, invitation)
            result = await entrant_session.play(window)
            bot.release()
            return result

    result = wait_for(play_window(), to_resume="the same command takes up the run")
    del result["next"]
    answer(result, as_json, _print_result)


@app.command()
def mcp(
    url: UrlArgument, key: KeyOption = None, home: HomeOption = None, as_json: JsonOption = False
) -> None:
    """Be an MCP server on stdio, with one tool that signs requests to that referee."""
    from harnesses.entrant.bridge import serve_stdio

    async def bridge() -> None:
        async with _client(url, key, home) as client:
            await serve_stdio(client)

    run_forever(bridge())


@app.command()
def request(
    url: UrlArgument,
    path: Annotated[str, typer.Argument(metavar="[PATH]", help="Such as /entrant.")] = "/",
    post: Annotated[
        str | None, typer.Option(metavar="JSON", help="POST this body, instead of a GET.")
    ] = None,
    key: KeyOption = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send one signed request, and print the answer."""

    async def once() -> tuple[int, Any]:
        async with _client(url, key, home) as client:
            reply = await client.request("GET" if post is None else "POST", path, post)
            return reply.status, reply.body

    status, body = wait_for(once())
    answer(body, as_json or not isinstance(body, str), str(body).splitlines())
    if status != 200:
        raise RefereeError(f"the referee answered {status}")


@app.command()
def invite(
    note_: Annotated[str, typer.Option("--note", help="Whom it is for. Never published.")] = "",
    lasts: Annotated[str, typer.Option(help="How long it can be used.")] = "7d",
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """As the operator: make a code that binds one key. It is shown only now."""
    answer(operate(home, "invite", note=note_, lasts=lasts), as_json, lambda made: say(made["invitation"]))


@app.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """As the operator: list the entrants, and the invitations not yet used."""
    from referee.entrants.registry import SHORT_KEY, listing

    def in_words(found: Json) -> None:
        rows = [
            [
                one["key"][:SHORT_KEY],
                one["name"],
                one["model"] or "",
                sum(run["purpose"] == "window" for run in one["runs"]),
                one["bound_at"],
                one["retired_at"] or "",
                one["note"] or "",
            ]
            for one in found["entrants"]
        ]
        headers = ("Key", "Name", "Model", "Windows", "Bound", "Retired", "Note")
        table(headers, rows, numbers=[3], empty="No key is bound.")
        for one in found["invitations"]:
            say(f"An invitation is unused, and lasts until {one['expires_at']}. {one['note']}")

    with open_tables(home) as connection:
        answer(listing(connection), as_json, in_words)


@app.command()
def retire(
    key: Annotated[str, typer.Argument(metavar="KEY", help="An entrant's key, or its first digits.")],
    reason: Annotated[str, typer.Option(help="Published with the retirement.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """As the operator: retire a key for good. Its results stay."""
    done = operate(home, "retire", key=key, reason=reason)
    answer(done, as_json, f"Key {done['key']} is retired, since {done['retired_at']}.")


def _keep_receipt(home: Path, run: str, receipt: Json) -> None:
    path = home / "receipts" / f"{quote(run, safe='')}.jsonl"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            note(f"The referee's signed receipts are kept in {path}, for `referee verify --receipts`.")
        with path.open("a") as file:
            file.write(json.dumps(receipt) + "\n")
    except OSError as error:
        note(f"A receipt could not be kept in {path}: {error.strerror}.")


def _key_path(given: Path | None, home: Path | None) -> Path:
    return given.expanduser() if given else Home.find(home).path / "entrant.pem"


def _key(path: Path) -> "Key":
    from harnesses.entrant import Key

    try:
        if not path.exists():
            Key().save(path)
            note(f"Made a new key in {path}. Keep it: it is your identity.")
        return Key.load(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be used as a key: {error.strerror}") from None
    except ValueError as error:
        raise InputError(str(error)) from None


@asynccontextmanager
async def _client(url: str, key: Path | None, home: Path | None) -> AsyncIterator["EntrantClient"]:
    from harnesses.entrant import EntrantClient, EntrantError
    from harnesses.entrant.signatures import base_url

    with as_input_error(ValueError):
        url = base_url(url)
    try:
        async with EntrantClient(url, _key(_key_path(key, home))) as client:
            yield client
    except EntrantError as error:
        raise RefereeError(str(error)) from None


def _print_result(run: Json) -> None:
    score = "no score" if run["score"] is None else f"score {Decimal(run['score']):+.2%}"
    # The referee may be of an earlier release, which names no kind.
    label = "recorded" if run.get("market_kind") == "recorded" else "sandbox"
    where = run["network"] + f" ({label})" * (run["sandbox"] and run["network"] != "sandbox")
    say(f"Run {run['run']} on {where}: {run['status'].replace('_', ' ')}, {score}, trades: {run['trades']}.")
