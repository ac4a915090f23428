"""Cuts a stretch into one recording a window, and keeps those that an earlier try finished."""

from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from chain.recording.file import read_recording, write_recording
from chain.recording.model import Header, Recording, RecordingError

SUFFIX = ".recording.gz"
MAX_WINDOWS = 10_000


class Window(NamedTuple):
    """One recording to make."""

    path: Path
    start: int
    end: int


class Written(NamedTuple):
    """One recording on disk."""

    path: Path
    header: Header
    kept: bool
    """It was there already."""


def cut(out: Path, start: int, count: int, window_s: int) -> list[Window]:
    """One window is the file `out`. Several, or one where `out` is a folder, are files in it."""
    if count > MAX_WINDOWS:
        raise RecordingError(f"that is {count:,} windows, and one command records at most {MAX_WINDOWS:,}")
    if count == 1 and not out.is_dir():
        return [Window(out, start, start + window_s)]
    if out.is_file():
        raise RecordingError(f"{out} is a file, and {count} windows need a folder")
    return [
        Window(out / f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H%M%SZ}{SUFFIX}", at, at + window_s)
        for at in range(start, start + count * window_s, window_s)
    ]


async def write_windows(
    windows: list[Window], chain_id: int, record: Callable[[int, int], Awaitable[Recording]]
) -> AsyncIterator[Written]:
    """A file that exists is never replaced: it is kept if it is the same window, and is an error if not."""
    for path, start, end in windows:
        if kept := path.exists():
            header = _finished(path)
            if (header.market.source.chain_id, header.market.start, header.market.end) != (
                chain_id,
                start,
                end,
            ):
                raise RecordingError(
                    f"{path} is a recording of another stretch; remove it or choose another --out"
                )
        else:
            recording = await record(start, end)
            path.parent.mkdir(parents=True, exist_ok=True)
            write_recording(recording, path)
            header = recording.header
            del recording
        yield Written(path, header, kept)


def _finished(path: Path) -> Header:
    try:
        return read_recording(path).header
    except RecordingError as error:
        raise RecordingError(f"{error}\nIt was not replaced; remove it or choose another --out") from None
