"""The tutorial runs as written: its files are saved, its commands run, and its quoted output appears."""

import json
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest

from referee.api.client import reading
from referee.home import Home
from referee.store.overview import comparison
from referee.store.rows import select
from referee.store.tables import RecordRow
from tests.support.commands import shell_line
from tests.support.docs import DOCS


@pytest.fixture
def shell():
    """One process for all the commands, so that the referee is imported once."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        yield process


def test_the_tutorial_leads_from_init_to_a_frozen_test(tmp_path, shell):
    home, lab = Home(tmp_path / "home"), tmp_path / "lab"
    lab.mkdir()
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    variables, printed = {"REFEREE_HOME": str(home.path), "PATH": path}, ""
    for kind, text in re.findall(r"```(\w+)\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL):
        first, *rest = text.splitlines()
        if kind == "sh":
            printed = "".join(
                shell.submit(shell_line, line, lab, variables).result() for line in [first, *rest]
            )
        elif kind == "text":
            lines = (".*".join(map(re.escape, line.split("…"))) for line in text.splitlines())
            assert re.search("(?:.*\n)+".join(f"^{line}$" for line in lines), printed, re.MULTILINE), printed
        elif kind == "diff":
            file, (old, new) = lab / first.removeprefix("# "), rest
            file.write_text(file.read_text().replace(old[1:], new[1:]))
        else:
            (lab / first.removeprefix("# ")).write_text(text)

    with reading(home) as connection:
        setups = {one["name"]: one for one in comparison(connection, "last", "trail=20")["setups"]}
        records = select(connection, RecordRow)
    assert (setups["trail=5"]["difference"]["mean"], setups["trail=5"]["refusals"]) == (0, 2)
    assert re.search("[0-9a-f]{64}", printed)[0] in json.dumps([(one.subject, one.digest) for one in records])
