"""What release 9ac404e stored. The archive is never made again.

`home` has closed windows on a seeded and a scripted market, an open window, an exam pass, two trial runs
and four frozen tests, two of them half played. `lab` has the files that they were made from. `export` and
`dataset` were written from that home, and `found.json` holds what the release read in it.
"""

import json
import tarfile
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest

from referee.home import Home


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    home = Home(tmp_path / "home")
    with duckdb.connect(home.store) as connection:
        connection.execute("UPDATE registrations SET path = ? || parse_filename(path)", [f"{tmp_path}/lab/"])
    return SimpleNamespace(path=tmp_path, home=home, **json.loads((tmp_path / "found.json").read_text()))
