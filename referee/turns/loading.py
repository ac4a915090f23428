"""Finds a harness by name or folder, and reads it."""

import os
from pathlib import Path

from harnesses import Harness, HarnessError, Manifest, Setup, shipped_harnesses
from harnesses.folder import MANIFEST
from harnesses.kinds.model.settings import one_spelling
from harnesses.manifest import REVISIONS
from referee import files
from referee.core.errors import InputError, as_input_error
from referee.core.text import clean, suggestion


def load_harness(name_or_folder: str, base: Path) -> Harness:
    """A bare name is a shipped harness's if there is one; anything else is a folder, relative to `base`."""
    folder = _find(name_or_folder.strip(), base)
    if (folder / MANIFEST).exists() and not (folder / MANIFEST).is_file():
        raise InputError(f"{folder / MANIFEST}: is not an ordinary file")
    manifest = files.load(folder / MANIFEST, Manifest)
    with as_input_error(HarnessError, about=folder):
        harness = Harness.from_folder(folder, manifest)
    if manifest.prompts and not harness.prompts["system"].strip():
        raise InputError(f"{folder / manifest.prompts.system}: is empty; write the system prompt in it")
    return harness


def up_to_date(setup: Setup) -> Setup:
    """The setup at its kind's present revision, with a model's settings in their one spelling."""
    kind = setup.harness.kind
    settings = one_spelling(setup.settings) if kind == "model" else setup.settings
    return Setup(harness=setup.harness.at_revision(REVISIONS[kind]), model=setup.model, settings=settings)


def _find(name: str, base: Path) -> Path:
    shipped = shipped_harnesses()
    if name in shipped:
        return shipped[name]
    path = base / os.path.expanduser(name.replace("\\", "/"))
    folder = path.parent if path.name == MANIFEST else path
    if os.path.exists(folder / MANIFEST):
        return folder
    if os.path.isdir(folder):
        mend = (
            "rename harness.yml" if (folder / "harness.yml").exists() else "`referee init` writes an example"
        )
        raise InputError(f"{folder}: has no {MANIFEST}; {mend}")
    mend = suggestion(name.lower(), shipped, f"name a folder, or one of {', '.join(shipped)}")
    raise InputError(f"there is no harness `{clean(name)}` and no folder {clean(str(folder), 300)}; {mend}")
