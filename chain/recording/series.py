"""Cuts a stretch into one recording a window, and keeps those that an earlier try finished."""

from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from chain.recording.file import check_recording, write_recording
from chain.recording.model import Recording, RecordingError, RecordingHeader

SUFFIX = ".recording.gz"
MAX_WINDOWS = 10_000


class PlannedRecording(NamedTuple):
    path: Path
    start: int
    end: int


class WrittenRecording(NamedTuple):
    path: Path
    header: RecordingHeader
    kept: bool
    """It was there already."""


def cut(out: Path, start: int, count: int, window_s: int) -> list[PlannedRecording]:
    """One window is the file `out`. Several, or one where `out` is a folder, are files in it."""
    if count > MAX_WINDOWS:
        raise RecordingError(f"that is {count:,} windows, and one command records at most {MAX_WINDOWS:,}")
    if count == 1 and not out.is_dir():
        return [PlannedRecording(out, start, start + window_s)]
    if out.is_file():
        raise RecordingError(f"{out} is a file, and {count} windows need a folder")
    return [
        PlannedRecording(
            out / f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H%M%SZ}{SUFFIX}", at, at + window_s
        )
        for at in range(start, start + count * window_s, window_s)
    ]


async def write_windows(
    windows: list[PlannedRecording],
    chain_id: int,
    record: Callable[[int, int], Awaitable[Recording]],
    *,
    reuse: bool,
) -> AsyncIterator[WrittenRecording]:
    """A file that exists is never replaced: it is kept if it is the same recording, and is an error if not.

    With `reuse`, a whole file of the same chain and times counts as the same, and is not recorded again.
    """
    for path, start, end in windows:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            yield WrittenRecording(path, write_recording(await record(start, end), path), kept=False)
            continue
        try:
            header = check_recording(path)
        except RecordingError as error:
            raise RecordingError(f"{error}\nIt was not replaced; remove it or choose another --out") from None
        market = header.market
        same = (market.source.chain_id, market.start, market.end) == (chain_id, start, end)
        if not same or not (reuse or header.hash == (await record(start, end)).hash):
            raise RecordingError(f"{path} is another recording; remove it or choose another --out")
        yield WrittenRecording(path, header, kept=True)
