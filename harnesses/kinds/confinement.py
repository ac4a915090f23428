"""The operator's limits on a command bot, and the bubblewrap command that hides the machine from it."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Self

from harnesses.errors import HarnessError

ISOLATE, SHOW = "REFEREE_ISOLATE", "REFEREE_ISOLATE_SHOW"
MEMORY, FILE = "REFEREE_BOT_MEMORY_MB", "REFEREE_BOT_FILE_MB"
MEMORY_MB, FILE_MB = 2048, 1024

_SYSTEM = "usr bin sbin lib lib32 lib64 nix/store"
_OF_ETC = (
    "alternatives ca-certificates crypto-policies group hosts ld.so.cache localtime nsswitch.conf passwd "
    "pki/ca-trust pki/tls/certs pki/tls/cert.pem resolv.conf ssl/certs ssl/cert.pem ssl/openssl.cnf"
)
_NAMESPACES = "--unshare-all --share-net --die-with-parent --cap-drop ALL --proc /proc --dev /dev"
_SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


@dataclass(frozen=True)
class Confinement:
    """These are the machine's settings, so that no harness can change them."""

    memory_mb: int
    file_mb: int
    isolate: bool
    also_shown: tuple[Path, ...]
    bwrap: str | None

    @classmethod
    def read(cls, variables: Mapping[str, str]) -> Self:
        isolate = _SWITCH.get(variables.get(ISOLATE, "0").strip().lower())
        if isolate is None:
            raise HarnessError(f"{ISOLATE}: expected 1 or 0, got {variables[ISOLATE][:40]!r}")
        named = filter(None, variables.get(SHOW, "").strip().split(os.pathsep))
        shown = tuple(Path(os.path.expanduser(name)) for name in named) if isolate else ()
        for path in shown:
            if not (path.is_absolute() and os.path.exists(path)):
                raise HarnessError(f"{SHOW}: expected the full path of something that exists, got {path}")
        bwrap = shutil.which("bwrap", path=variables.get("PATH", os.defpath)) if isolate else None
        memory_mb, file_mb = _megabytes(variables, MEMORY, MEMORY_MB), _megabytes(variables, FILE, FILE_MB)
        return cls(memory_mb, file_mb, isolate, shown, bwrap)

    def check(self) -> None:
        """Raise HarnessError if isolation is asked for and cannot work here."""
        if not self.isolate:
            return
        if not self.bwrap:
            raise HarnessError("`isolate` needs Linux and bubblewrap, and `bwrap` was not found; install it")
        _try_out(self.bwrap, *self._mounts())

    def shows(self, path: str) -> bool:
        """Whether a bot can open this path, and what it links to."""
        return not self.isolate or all(
            any(Path(one).is_relative_to(shown) for shown in self._shown)
            for one in (path, os.path.realpath(path))
        )

    def command(self, words: Sequence[str], folder: Path, private: Sequence[Path]) -> list[str]:
        """Run `words` in a run's `folder`. `private` paths are hidden even inside a folder that is shown."""
        if not self.isolate:
            return list(words)
        assert self.bwrap
        # These come first, so that they cover nothing that is shown from inside /tmp.
        line = [self.bwrap, "--bind", f"{folder}/tmp", "/tmp", *self._mounts()]
        for path in (path.resolve() for path in private if os.path.exists(path)):
            for shown in self._shown:
                if path.is_relative_to(real := shown.resolve()):
                    cover = ("--tmpfs",) if path.is_dir() else ("--ro-bind", os.devnull)
                    line += [*cover, str(shown / path.relative_to(real))]
        # The run's folder is not mounted whole, so that the bot cannot replace one of these by a link.
        for name in ("files", "home", "tmp"):
            line += ["--bind", f"{folder}/{name}", f"{folder}/{name}"]
        line += ["--bind", f"{folder}/tmp", "/dev/shm", "--remount-ro", "/dev", "--remount-ro", "/"]
        return [*line, "--chdir", f"{folder}/files", "--", *words]

    @cached_property
    def _shown(self) -> list[Path]:
        system = [Path("/", name) for name in _SYSTEM.split()] + [Path("/etc", n) for n in _OF_ETC.split()]
        pythons = [Path(sys.prefix), Path(sys.base_prefix), Path(os.path.realpath(sys.executable)).parents[1]]
        chosen = [*pythons, *self.also_shown]
        found = {*system, *chosen, *(path.resolve() for path in chosen)}
        return sorted(path for path in found if os.path.exists(path) and found.isdisjoint(path.parents))

    def _mounts(self) -> list[str]:
        binds = (word for path in self._shown for word in ("--ro-bind", str(path), str(path)))
        return [*binds, *_NAMESPACES.split()]


def _megabytes(variables: Mapping[str, str], name: str, default: int) -> int:
    text = variables.get(name, str(default)).strip()
    if not (text.isdecimal() and len(text) < 10 and int(text) > 0):
        raise HarnessError(
            f"{name}: expected a whole number of megabytes, such as {default}, got {text[:40]!r}"
        )
    return int(text)


@cache
def _try_out(*bwrap: str) -> None:
    """Only a success is remembered."""
    try:
        command = [*bwrap, "--", sys.executable, "-I", "-S", "-c", ""]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HarnessError(f"`isolate` cannot work here: {error}") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-300:]
        raise HarnessError(f"`isolate` cannot work here ({said}); allow unprivileged user namespaces")
