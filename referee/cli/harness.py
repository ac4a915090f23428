"""`harness`: the shipped harnesses, any harness's hash, and the typed client."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from referee.cli.console import HomeOption, JsonOption, answer, say, table
from referee.core.errors import InputError

if TYPE_CHECKING:
    from harnesses import Harness

app = typer.Typer(help="List the shipped harnesses, hash one, or give one the client.", no_args_is_help=True)


@app.command("hash")
def hash_(
    folder: Annotated[
        str, typer.Argument(metavar="DIR", help="A harness's folder, or a shipped one's name.")
    ],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the SHA-256 that names a harness. With --json, also what it covers."""
    answer(_describe(named_harness(folder)), as_json, lambda harness: say(harness["harness_sha256"]))


@app.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """List the harnesses that come with the referee."""
    from harnesses import shipped_harnesses
    from referee.turns import load_harness

    shipped = [_describe(load_harness(name, Path())) for name in shipped_harnesses()]
    rows = [
        [one["name"], one["kind"], one["harness_sha256"][:12], one["manifest"].get("description", "")]
        for one in shipped
    ]
    answer({"harnesses": shipped}, as_json, lambda _: table(("Harness", "Kind", "Hash", "Does"), rows))


@app.command()
def client(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A harness's folder.")],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy the typed Python client into a harness, as referee_bot.py. The harness's hash then covers it."""
    from referee import bot

    path, text = folder / "referee_bot.py", Path(bot.__file__).read_bytes()
    if not (folder / "harness.yaml").is_file():
        raise InputError(f"{folder}: has no harness.yaml; `referee init` writes an example")
    if path.exists() and path.read_bytes() != text:
        raise InputError(f"{path}: is there already and differs; delete it to get this release's client")
    path.write_bytes(text)
    answer({"path": str(path.absolute())}, as_json, f"Wrote {path}")


def named_harness(name: str) -> "Harness":
    """Unlike a window file, a command takes a folder first: `trader` may well be the user's edited copy."""
    from referee.turns import load_harness

    is_folder = (Path(name) / "harness.yaml").exists() and "/" not in name
    return load_harness(f"./{name}" if is_folder else name, Path())


def _describe(harness: "Harness") -> dict[str, Any]:
    return {
        "name": harness.name,
        "kind": harness.kind,
        "harness_sha256": harness.sha256,
        "revision": harness.revision,
        "manifest": harness.manifest.to_json(),
        "files": list(harness.files),
        "tools": [tool["name"] for tool in harness.tools],
        "prompt_hashes": harness.prompt_hashes,
    }
