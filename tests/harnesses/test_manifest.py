"""What a harness's hash covers, and what never gets into a harness."""

import hashlib
import os
from pathlib import Path

import pytest

from harnesses import Harness, HarnessError, Manifest, Setup, manifest, shipped_harnesses
from referee.core.errors import InputError
from referee.turns import load_harness

YAML = (
    "name: mine\nkind: model\nprompts: {system: p/system.md}\ntools: [book, quote]\nlimits: {dollars: 0.5}\n"
)
PROMPT = "Trade.\nCarefully.\n"


def load(folder: Path, files: dict[str, str | bytes] | None = None) -> Harness:
    for name, content in ({"harness.yaml": YAML, "p/system.md": PROMPT} | (files or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load_harness(str(folder), Path())


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"harness.yaml": "\ufeff# mine\r\n" + "\r\n".join(reversed(YAML.splitlines()))},
        {"harness.yaml": YAML.replace("book, quote", "quote, book").replace("0.5", "'0.50', tool_calls: 30")},
        {"harness.yaml": YAML.replace("p/system", "./p/system").replace("model", "Model")},
        {"p/system.md": "\ufeff" + PROMPT.replace("\n", "\r\n")},
        {"__pycache__/a.pyc": "x", ".git/HEAD": "x", ".DS_Store": "x", "p/system.md~": "x"},
        {".env": "K=1", "p/.env.local": "K=1", "prod.env": "K=1", "entrant.pem": "x"},
        {"venv/pyvenv.cfg": "", "venv/big": "x" * 2_000_000, "home/referee.duckdb": "", "home/token": "x"},
    ],
)
def test_place_spelling_caches_and_secrets_change_nothing(tmp_path, files):
    harness = load(tmp_path / "b", files)
    assert harness.sha256 == load(tmp_path / "a").sha256
    assert harness.files == {"p/system.md": PROMPT.encode()}
    assert harness.prompt_hashes == {"system": hashlib.sha256(PROMPT.encode()).hexdigest()}


@pytest.mark.parametrize(
    "files",
    [
        {"p/system.md": PROMPT + " "},
        {"extra.txt": ""},
        {"harness.yaml": YAML.replace("book, ", "")},
        {"harness.yaml": YAML.replace("0.5", "0.6")},
        {"harness.yaml": YAML + "actions: [buy]"},
    ],
)
def test_anything_that_can_change_play_changes_the_hash(tmp_path, files):
    assert load(tmp_path / "b", files).sha256 != load(tmp_path / "a").sha256


def test_the_hash_covers_tool_definitions_and_the_kinds_revision(tmp_path, monkeypatch):
    before = load(tmp_path).sha256
    monkeypatch.setitem(manifest.TOOLS["book"].definition, "description", "Other words.")
    reworded = load(tmp_path).sha256
    monkeypatch.setitem(manifest.REVISIONS, "model", 99)
    assert len({before, reworded, load(tmp_path).sha256}) == 3


def test_the_hash_is_sha256_of_canonical_json():
    text = (
        '{"files":{},"manifest":{"description":"Keeps its ETH.","kind":"builtin","limits":{"tool_calls":30},'
        '"name":"hold","strategy":"hold"},"revision":1,"tools":[]}'
    )
    assert load_harness("hold", Path()).sha256 == hashlib.sha256(text.encode()).hexdigest()


def test_a_setup_survives_json_and_the_store_with_binary_files_intact(tmp_path):
    harness = load(tmp_path, {"weights.bin": b"\xff\r\n\0", "odd.txt": b"\r\r\n"})
    setup = Setup(harness=harness, model="openai:a", settings={"temperature": 0.5, "seed": 1})
    again = Setup.model_validate_json(setup.model_dump_json())
    assert (again.id, again.harness.files["weights.bin"]) == (setup.id, b"\xff\r\n\0")
    stored = Harness.from_files(Manifest.model_validate(harness.manifest.to_json()), harness.files)
    assert stored.sha256 == harness.sha256


def test_a_setup_is_harness_model_and_settings(tmp_path):
    harness = load(tmp_path)
    cases = [("a", {}), ("b", {}), ("a", {"seed": 1, "top_k": 2}), ("a", {"top_k": 2, "seed": 1})]
    assert len({Setup(harness=harness, model=model, settings=settings).id for model, settings in cases}) == 3


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"harness.yaml": YAML.replace("tools", "tool")}, "did you mean `tools`"),
        ({"harness.yaml": YAML.replace("quote", "qoute")}, "did you mean `quote`"),
        ({"harness.yaml": YAML.replace("p/system", "../system")}, "not in the harness's folder"),
        ({"harness.yaml": YAML + "command: [x]"}, "means nothing to a model harness"),
        ({"harness.yaml": "name: a\nkind: command"}, "`command` is missing"),
        ({"harness.yaml": "name: a\nkind: command\ncommand: x\nenv: [OPENAI_API_KEY]"}, "the referee's own"),
        ({"harness.yaml": "name: <script>\nkind: remote"}, "`name`"),
        ({"p/system.md": b"caf\xe9"}, "save it as UTF-8"),
        ({"data.csv": "x" * 1_000_001}, "data.csv is larger than 1 MB"),
        ({f"f{n}": "" for n in range(501)}, "at most 500 files"),
        ({"referee.duckdb": ""}, "a referee's home"),
    ],
)
def test_a_bad_harness_is_refused_with_its_mend(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, files)


def test_links_and_pipes_are_refused(tmp_path):
    (tmp_path / "private").write_text("x")
    load(tmp_path / "a")
    (tmp_path / "a/notes").symlink_to(tmp_path / "private")
    with pytest.raises(InputError, match="is a link"):
        load(tmp_path / "a")
    (tmp_path / "a/notes").unlink()
    os.mkfifo(tmp_path / "a/notes")
    with pytest.raises(InputError, match="not an ordinary file"):
        load(tmp_path / "a")


@pytest.mark.parametrize("path", ["../x", "/etc/x", "a//b", ".env", "a\0"])
def test_stored_files_cannot_leave_their_folder(path):
    with pytest.raises(HarnessError):
        Harness.from_files(Manifest(name="a", kind="remote"), {path: b""})


def test_shipped_harnesses_load_by_name_and_a_near_miss_is_named():
    assert all(load_harness(name, Path()).name == name for name in shipped_harnesses())
    with pytest.raises(InputError, match="did you mean `trader`"):
        load_harness("tradr", Path())
