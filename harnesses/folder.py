"""Decides which of a folder's files belong to a harness, and reads them."""

import codecs
import os
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from harnesses.errors import HarnessError

MANIFEST = "harness.yaml"
MAX_FILE_BYTES = 1_000_000
MAX_TOTAL_BYTES = 10_000_000
MAX_FILES = 500
MAX_DEPTH = 16

_CACHES = ("__pycache__", "__macosx", "*.pyc", "*~", "*.swp", "#*#", "thumbs.db", "desktop.ini")
_SECRETS = ("*.env", "*.pem", "*.key", "*.p12", "id_rsa*", "id_ecdsa*", "id_ed25519*", "credentials.json")
# A folder that holds one of these is a cache, a virtual environment or a referee's home.
_FOREIGN_MARKS = ("CACHEDIR.TAG", "pyvenv.cfg", "referee.duckdb")


def read_folder(folder: Path) -> dict[str, bytes]:
    """Every file but the manifest, hidden files, caches and secrets, by its path within `folder`."""
    if (folder / "referee.duckdb").exists():
        raise HarnessError(f"{folder} is a referee's home; keep the harness in a folder of its own")
    files: dict[str, bytes] = {}
    try:
        for path in _walk(folder, depth=0):
            if path != folder / MANIFEST:
                with path.open("rb") as file:
                    files[path.relative_to(folder).as_posix()] = file.read(MAX_FILE_BYTES + 1)
                _check_sizes(files)
    except OSError as error:
        raise HarnessError(f"{error.filename} cannot be read: {error.strerror}") from None
    return files


def canonical_files(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Check paths and sizes, and normalise text files, so that equal hashes mean equal bytes."""
    _check_sizes(files)
    for path in files:
        parts = path.split("/")
        if not path.isprintable() or "\\" in path or any(not part or _left_out(part) for part in parts):
            raise HarnessError(f"{path!r} cannot be a harness's file; rename it")
    return {path: _one_spelling(files[path]) for path in sorted(files) if path != MANIFEST}


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    if depth > MAX_DEPTH:
        raise HarnessError(f"{folder} lies more than {MAX_DEPTH} folders deep; is this the right folder?")
    for path in sorted(folder.iterdir()):
        if _left_out(path.name) or any(os.path.exists(path / mark) for mark in _FOREIGN_MARKS):
            continue
        # A link could draw in any file on the machine, and a harness's files are published.
        if path.is_symlink():
            raise HarnessError(f"{path} is a link; put a copy of the file in its place")
        if path.is_dir():
            yield from _walk(path, depth + 1)
        elif path.is_file():
            yield path
        else:
            raise HarnessError(f"{path} is not an ordinary file; remove it")


def _left_out(name: str) -> bool:
    return name.startswith(".") or any(fnmatchcase(name.lower(), rule) for rule in _CACHES + _SECRETS)


def _check_sizes(files: Mapping[str, bytes]) -> None:
    for path, content in files.items():
        if len(content) > MAX_FILE_BYTES:
            raise HarnessError(f"{path} is larger than 1 MB; move it out of the harness's folder")
    if len(files) > MAX_FILES or sum(map(len, files.values())) > MAX_TOTAL_BYTES:
        raise HarnessError(f"a harness holds at most {MAX_FILES} files and 10 MB; is this the right folder?")


def _one_spelling(content: bytes) -> bytes:
    try:
        content.decode()
    except UnicodeDecodeError:
        return content
    if b"\0" in content:
        return content
    while content.startswith(codecs.BOM_UTF8):
        content = content.removeprefix(codecs.BOM_UTF8)
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
