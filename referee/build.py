"""Which referee this is: its version and, where it can be told, its commit."""

import json
import subprocess
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

from referee import __version__


@dataclass(frozen=True, slots=True)
class Build:
    version: str
    commit: str | None = None
    dirty: bool | None = None


@cache
def build() -> Build:
    root = Path(__file__).parents[1]
    try:
        if (root / ".git").exists():
            return Build(
                __version__, _git(root, "rev-parse", "HEAD"), bool(_git(root, "status", "--porcelain"))
            )
        source = json.loads(metadata.distribution("onchain-referee").read_text("direct_url.json") or "{}")
    except (OSError, subprocess.SubprocessError, metadata.PackageNotFoundError):
        return Build(__version__)
    commit = source.get("vcs_info", {}).get("commit_id")
    return Build(__version__, commit, False if commit else None)


def _git(root: Path, *arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(root), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
