"""A recording's file: gzip over lines of JSON. They are a label, the header, then the events."""

import gzip
import hashlib
import json
import os
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, StrictInt, TypeAdapter, ValidationError

from chain.recording.model import MAX_EVENTS, Recording, RecordingError, RecordingHeader
from chain.venues import PoolEvent
from chain.venues.values import EventKind

FORMAT = "onchain-referee recording"
VERSION = 1
MAX_FILE_BYTES = 256 * 2**20
MAX_HEADER_BYTES = 128 * 2**20
_MAX_LINE_BYTES = 2**20
_GZIP_MAGIC = b"\x1f\x8b"

_I = StrictInt
_ROWS = TypeAdapter(list[tuple[_I, EventKind, _I, _I, _I, _I, _I, _I, _I, _I, _I, _I, _I, _I, _I]])


class _Label(BaseModel):
    format: str
    version: int
    hash: str = ""


def write_recording(recording: Recording, path: Path) -> RecordingHeader:
    """Write the whole file or none of it. The same recording always gives the same lines."""
    _check_count(path, len(recording.events))
    label = {"format": FORMAT, "version": VERSION, "hash": recording.hash}
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as raw, gzip.GzipFile("", "wb", 4, raw, mtime=0) as file:
            file.write(json.dumps(label).encode() + b"\n" + recording.header.line())
            file.writelines(recording.event_lines())
        partial.replace(path)
    except OSError as error:
        raise RecordingError(f"cannot write {path}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)
    return recording.header


def is_recording(path: Path) -> bool:
    """Whether a file is to be read as a recording, and not as a market script. It may still be damaged."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC


def read_header(path: Path) -> RecordingHeader:
    """A recording's header, checked against its hash. The events are not read."""
    with _opened(path) as file:
        return _header(path, file)


def check_recording(path: Path) -> RecordingHeader:
    """Check all of a recording as `read_recording` does, without keeping its events."""
    with _opened(path) as file:
        header = _header(path, file)
        deque(_event_rows(path, file, header), maxlen=0)
        return header


def read_recording(path: Path) -> Recording:
    """A whole recording, checked against its hash."""
    with _opened(path) as file:
        header = _header(path, file)
        pools, events = [(one.pool.id, one.pool.venue) for one in header.market.pools], list[PoolEvent]()
        for rows in _event_rows(path, file, header):
            # Equal values share one object, to save memory.
            shared, (positions, *columns) = dict[object, object]().setdefault, zip(*rows, strict=True)
            ids, venues = zip(*(pools[at] for at in positions), strict=True)
            values = (map(shared, column, column) for column in columns)
            events += map(PoolEvent._make, zip(ids, venues, *values, strict=True))
    recording = Recording(header.market, events)
    # The header has just been checked against the events, so it need not be computed from them again.
    vars(recording)["header"] = header
    return recording


def _event_rows(path: Path, file: gzip.GzipFile, header: RecordingHeader) -> Iterator[Sequence[Any]]:
    """The rows of each line. Each begins with the position of its pool in the header."""
    digest, count, pools = hashlib.sha256(), 0, range(len(header.market.pools))
    while count < header.event_count:
        line = _line(path, file, _MAX_LINE_BYTES)
        digest.update(line)
        try:
            rows = _ROWS.validate_json(line)
        except ValidationError:
            rows = []
        if not rows or not all(row[0] in pools for row in rows):
            raise RecordingError(f"{path} is damaged: the events after the first {count:,} are not valid")
        count += len(rows)
        yield rows
    if file.read(1) or count != header.event_count or digest.hexdigest() != header.events_sha256:
        raise RecordingError(f"{path} is damaged or was edited: its events do not match its hash")


@contextmanager
def _opened(path: Path) -> Iterator[gzip.GzipFile]:
    try:
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise RecordingError(
                f"{path} is too large: {size >> 20:,} MB, and a recording may be {MAX_FILE_BYTES >> 20} MB"
            )
        if path.is_file() and size >= len(_GZIP_MAGIC) and not is_recording(path):
            raise _not_a_recording(path)
        with gzip.GzipFile(path) as file:
            yield file
    except EOFError:
        raise RecordingError(f"{path} is cut short; copy it or record it again") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise RecordingError(f"{path} is damaged: {error}") from None
    except OSError as error:
        raise RecordingError(f"cannot read {path}: {error.strerror}") from None


def _header(path: Path, file: gzip.GzipFile) -> RecordingHeader:
    if not (first := file.readline(1000)):
        raise EOFError
    try:
        label = _Label.model_validate_json(first)
    except ValidationError:
        raise _not_a_recording(path) from None
    if label.format != FORMAT:
        raise _not_a_recording(path)
    if label.version > VERSION:
        raise RecordingError(
            f"{path} is a recording of version {label.version}, and this referee reads version {VERSION}; "
            "upgrade onchain-referee"
        )
    line = _line(path, file, MAX_HEADER_BYTES)
    if hashlib.sha256(line).hexdigest() != label.hash:
        raise RecordingError(f"{path} is damaged or was edited: its header does not match its hash")
    try:
        header = RecordingHeader.model_validate_json(line)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise RecordingError(f"{path} is not a valid recording: {where!r:.80}: {fault['msg']}") from None
    _check_count(path, header.event_count)
    if header.hash != label.hash:
        raise RecordingError(f"{path} was edited: its header is not as `referee market record` writes it")
    return header


def _line(path: Path, file: gzip.GzipFile, limit: int) -> bytes:
    line = file.readline(limit + 1)
    if len(line) > limit:
        raise RecordingError(f"{path} is too large: one of its lines is over {limit >> 20} MB")
    if not line.endswith(b"\n"):
        raise EOFError
    return line


def _check_count(path: Path, count: int) -> None:
    if count > MAX_EVENTS:
        raise RecordingError(
            f"{path} is too large: {count:,} events, and a recording may hold {MAX_EVENTS:,}; "
            "record shorter windows"
        )


def _not_a_recording(path: Path) -> RecordingError:
    return RecordingError(
        f"{path} is not a recording; `referee market record` makes one, also from saved logs"
    )
