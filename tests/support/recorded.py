"""Recorded chain data, kept outside the repository."""

import json
import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("REFEREE_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))


def recorded(name):
    """The parsed file; skips the test where it is absent."""
    if not (FOLDER / name).exists():
        pytest.skip(f"{name} is absent; set REFEREE_TEST_DATA to its folder")
    return json.loads((FOLDER / name).read_text())
