"""Fetching by hash, with a stand-in for npm, and our contracts' bytecode."""

import base64
import hashlib
import io
import os
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from chain.sandbox import SandboxError, contracts, packages


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A package that the `npm` on the path delivers."""
    tarball = tmp_path / "thing-1.0.0.tgz"
    with tarfile.open(tarball, "w:gz") as archive:
        for name in ("package/bin/tool", "package/other"):
            member = tarfile.TarInfo(name)
            member.size = 2**20
            archive.addfile(member, io.BytesIO(b"x" * member.size))
    npm = tmp_path / "npm"
    npm.write_text(f"#!/bin/sh\n{shutil.which('cp')} '{tarball}' .\n")
    npm.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("REFEREE_CACHE", str(tmp_path / "cache"))
    digest = base64.b64encode(hashlib.sha512(tarball.read_bytes()).digest()).decode()
    return packages.Package("@some/thing@1.0.0", digest, ("bin/tool",))


def cached():
    return [path for path in packages.cache_folder().rglob("*") if path.is_file()]


def test_racing_fetches_each_get_the_whole_file_and_later_ones_need_no_npm(package, tmp_path):
    with ThreadPoolExecutor(6) as pool:
        sizes = list(pool.map(lambda _: packages.fetch(package)["tool"].stat().st_size, range(6)))
    assert sizes == [2**20] * 6
    (tmp_path / "npm").unlink()
    assert cached() == [packages.fetch(package)["tool"]]
    assert os.access(cached()[0], os.X_OK)


def test_a_package_with_another_hash_is_not_unpacked(package):
    with pytest.raises(SandboxError, match="expected sha512-AAAA, got sha512-"):
        packages.fetch(replace(package, sha512="AAAA"))
    assert cached() == []


def test_a_failing_or_missing_npm_is_explained(package, tmp_path):
    (tmp_path / "npm").write_text("#!/bin/sh\necho ENOTFOUND >&2; exit 1\n")
    with pytest.raises(SandboxError, match="reaches its registry: ENOTFOUND"):
        packages.fetch(package)
    (tmp_path / "npm").unlink()
    with pytest.raises(SandboxError, match="npm is needed"):
        packages.fetch(package)


def test_an_unwritable_cache_is_explained(package, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(SandboxError, match="set REFEREE_CACHE"):
        packages.fetch(package)


def test_an_unknown_platform_is_explained(package, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Windows")
    with pytest.raises(SandboxError, match="use WSL"):
        packages.anvil()


def test_the_shipped_bytecode_is_what_the_source_compiles_to():
    sources = sorted(contracts.FOLDER.glob("*.vy"))
    command = [sys.executable, "-m", "vyper", "-W", "none", "--no-bytecode-metadata", *sources]
    compiled = subprocess.run(
        command, cwd=contracts.FOLDER.parents[2], capture_output=True, text=True, check=True
    )
    shipped = [f"0x{contracts.bytecode(source.stem).hex()}" for source in sources]
    stale = [
        source.name
        for source, *both in zip(sources, shipped, compiled.stdout.split(), strict=True)
        if both[0] != both[1]
    ]
    assert stale == [], "compile them again as docs/sandbox.md says"
