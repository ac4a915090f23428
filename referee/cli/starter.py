"""`init`: files to start from."""

import re
from pathlib import Path
from typing import Annotated

import typer

from referee.cli.console import HomeOption, JsonOption, answer
from referee.core.errors import InputError

app = typer.Typer()

_HARNESSES = {"my-bot": "example", "my-trader": "trader"}


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write them.")] = Path(),
    home: HomeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a window file, and a command bot and a model harness to edit. Nothing is overwritten."""
    from harnesses import shipped_harnesses

    starters = Path(__file__).parents[1] / "starters"
    texts = {folder / path.name: path.read_text() for path in starters.glob("*.yaml")}
    for name, shipped in _HARNESSES.items():
        for path in shipped_harnesses()[shipped].glob("*.*"):
            renamed = re.sub(f"(?m)^name: {shipped}$", f"name: {name}", path.read_text())
            texts[folder / name / path.name] = renamed
    if taken := sorted(path for path in texts if path.exists()):
        raise InputError(f"{taken[0]}: is there already; choose another folder")
    try:
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    except OSError as error:
        raise InputError(f"{error.filename}: cannot be written: {error.strerror}") from None
    written, next_step = sorted(map(str, texts)), f"Next: referee run {folder / 'window.yaml'}"
    answer({"files": written}, as_json, [*(f"Wrote {path}" for path in written), next_step])
