"""Finds the scripts and recordings that a file names, and keeps recordings in a home by their hash."""

import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from chain.recording import Recording, RecordingError, is_recording, read_header, read_recording
from chain.recording.file import check_recording
from chain.recording.model import RecordingHeader
from chain.sandbox import MarketScript
from prereg.markets import MarketKind
from referee import files
from referee.core.errors import InputError, as_input_error
from referee.networks import SANDBOX

MAX_MARKETS = 10_000
_Read = TypeVar("_Read", Recording, RecordingHeader)
_SCRIPT_SUFFIXES = (".yaml", ".yml", ".json")


class RecordingFile(BaseModel):
    """What a plan holds of a recording: where its file was, and what names it. It holds no events."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    path: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    source: str
    """The name of the network that was recorded."""
    chain_id: int
    of_sandbox: bool
    opens_at: datetime
    ends_at: datetime
    first_block: int
    last_block: int

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            header = read_header(path)
            opens_at, ends_at = (
                datetime.fromtimestamp(t, UTC) for t in (header.market.start, header.market.end)
            )
        except RecordingError as error:
            raise InputError(str(error)) from None
        except (ValueError, OverflowError, OSError):
            raise InputError(f"{path} is not a valid recording: its times are not dates") from None
        source = header.market.source
        return cls(
            path=str(path.resolve()),
            sha256=header.hash,
            source=source.network,
            chain_id=source.chain_id,
            of_sandbox=source.sandbox,
            opens_at=opens_at,
            ends_at=ends_at,
            first_block=source.first_block,
            last_block=source.last_block,
        )

    @property
    def length(self) -> timedelta:
        return self.ends_at - self.opens_at

    @property
    def kind(self) -> MarketKind:
        """The kind of market. A recording of a sandbox is invented, not recorded."""
        return "invented" if self.of_sandbox else "recorded"

    @property
    def network(self) -> str:
        """The network under which its results are listed."""
        return SANDBOX if self.of_sandbox else self.source

    def public(self) -> dict[str, Any]:
        """As `windows.recording` has it, with no local path."""
        return self.model_dump(mode="json", exclude={"path"})


PrivateMarket: TypeAlias = MarketScript | RecordingFile


def read_markets(names: Sequence[str], base: Path) -> list[PrivateMarket]:
    """Each name is a file, or a folder whose scripts and recordings are taken in order of name."""
    paths: list[Path] = []
    for path in (base / os.path.expanduser(name) for name in names):
        paths += (found := _listed(path) if path.is_dir() else [path])
        if not found:
            raise InputError(
                f"{path}: holds no recording or script; `referee market record` makes recordings"
            )
    if len(paths) > MAX_MARKETS:
        raise InputError(f"that is {len(paths):,} markets; give at most {MAX_MARKETS:,}")
    return [
        RecordingFile.read(path) if _is_meant_as_recording(path) else files.load(path, MarketScript)
        for path in paths
    ]


def recordings_among(places: Iterable[Path]) -> list[RecordingFile]:
    """The recordings that are these files, or are in these folders."""
    found: list[RecordingFile] = []
    for place in places:
        paths = filter(_is_meant_as_recording, _listed(place)) if place.is_dir() else [place]
        found += map(RecordingFile.read, paths)
    return found


def keep(path: Path, file: RecordingFile) -> None:
    """Check all of a recording and copy it to a home's `path`, so that its window outlives the original."""
    _expect(check_recording, Path(file.path), file.sha256)
    path.parent.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        copy = Path(shutil.copyfile(file.path, Path(scratch) / "copy"))
        with copy.open("rb") as written:
            os.fsync(written.fileno())
        copy.replace(path)


def load(path: Path, sha256: str) -> Recording:
    """The whole recording, which must be the one with this hash."""
    return _expect(read_recording, path, sha256)


def _expect(read: Callable[[Path], _Read], path: Path, sha256: str) -> _Read:
    with as_input_error(RecordingError):
        found = read(path)
    if found.hash != sha256:
        raise InputError(f"{path}: is the recording {found.hash[:12]}; expected {sha256[:12]}")
    return found


def _listed(folder: Path) -> list[Path]:
    with files.must_be_readable(folder):
        paths = [
            path for path in sorted(folder.iterdir()) if path.is_file() and not path.name.startswith(".")
        ]
    return [path for path in paths if path.suffix.lower() in _SCRIPT_SUFFIXES or _is_meant_as_recording(path)]


def _is_meant_as_recording(path: Path) -> bool:
    """The suffix counts too, so that an empty or missing file gets a recording's error and not a script's."""
    with files.must_be_readable(path):
        return path.suffix.lower() == ".gz" or is_recording(path)
