"""`harness`: the shipped harnesses, and any harness's hash."""

from pathlib import Path
from typing import Annotated, Any

import typer

from referee.cli.console import HomeOption, JsonOption, answer, say, table

app = typer.Typer(help="List the shipped harnesses, or print a harness's hash.", no_args_is_help=True)


@app.command("hash")
def hash_(
    folder: Annotated[
        str, typer.Argument(metavar="DIR", help="A harness's folder, or a shipped one's name.")
    ],
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the SHA-256 that names a harness. With --json, also what it covers."""
    # Unlike a window file, this takes a folder first: `trader` may well be the user's edited copy.
    name = f"./{folder}" if (Path(folder) / "harness.yaml").exists() and "/" not in folder else folder
    answer(_describe(name), as_json, lambda harness: say(harness["harness_sha256"]))


@app.command("list")
def list_(home: HomeOption = None, as_json: JsonOption = False) -> None:
    """List the harnesses that come with the referee."""
    from harnesses import shipped_harnesses

    def in_words(found: dict[str, Any]) -> None:
        rows = [
            [one["name"], one["kind"], one["harness_sha256"][:12], one["manifest"].get("description", "")]
            for one in found["harnesses"]
        ]
        table(("Harness", "Kind", "Hash", "Does"), rows)

    answer({"harnesses": [_describe(name) for name in shipped_harnesses()]}, as_json, in_words)


def _describe(name: str) -> dict[str, Any]:
    from referee.turns import load_harness

    harness = load_harness(name, Path())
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
