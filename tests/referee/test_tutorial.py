"""The tutorial runs as written: its files are saved, its commands run, and its quoted output appears."""

import json
import re
import shlex
import subprocess

from referee.api.client import reading
from referee.home import Home
from referee.store.overview import comparison
from referee.store.rows import select
from referee.store.tables import RecordRow
from tests.support.commands import referee
from tests.support.docs import DOCS


def shell_line(line, folder):
    """What a line of a shell script prints."""
    program, *words = shlex.split(line)
    if program == "referee":
        return referee(*words, cwd=folder).stdout
    return subprocess.check_output([program, *words], text=True, cwd=folder)


def test_the_tutorial_leads_from_init_to_a_frozen_test(tmp_path, monkeypatch):
    home, lab = Home(tmp_path / "home"), tmp_path / "lab"
    lab.mkdir()
    monkeypatch.setenv("REFEREE_HOME", str(home.path))
    printed = ""
    for kind, text in re.findall(r"```(\w+)\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL):
        first, *rest = text.splitlines()
        if kind == "sh":
            printed = "".join(shell_line(line, lab) for line in [first, *rest])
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
