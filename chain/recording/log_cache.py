"""Reads long runs of logs in pieces, and keeps each on disk so that an interrupted recording resumes."""

import asyncio
import gzip
import hashlib
import shutil
import zlib
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic_core import from_json, to_json

from chain.logs import Log, LogFilter, pages
from chain.rpc import Rpc

_PIECES_AT_ONCE = 3
_FIELDS = ("address", "topics", "data", "blockNumber", "blockTimestamp", "logIndex", "transactionHash")


class LogQuery(NamedTuple):
    wanted: LogFilter
    first: int
    last: int


def pieces(wanted: LogFilter, first: int, last: int, blocks: int) -> list[LogQuery]:
    """Cut at multiples of `blocks`, so that stretches which overlap ask the same queries."""
    starts = range(first - first % blocks, last + 1, blocks) if first <= last else ()
    return [LogQuery(wanted, max(first, at), min(last, at + blocks - 1)) for at in starts]


class LogCache:
    """Answers queries from `folder` where it can."""

    def __init__(self, rpc: Rpc, folder: Path, last_block_hash: str) -> None:
        """The last block's hash fixes all the logs before it, so it is part of each file's name."""
        self._rpc, self._folder, self._last_block_hash = rpc, folder, last_block_hash
        self._used = set[Path]()

    async def each(self, queries: Iterable[LogQuery]) -> AsyncIterator[list[Log]]:
        """Each query's logs, in order. A few are fetched ahead."""
        ahead = deque[asyncio.Task[list[Log]]]()
        try:
            for query in queries:
                ahead.append(asyncio.create_task(self._logs(query)))
                if len(ahead) == _PIECES_AT_ONCE:
                    yield await ahead.popleft()
            while ahead:
                yield await ahead.popleft()
        finally:
            for task in ahead:
                task.cancel()
            await asyncio.gather(*ahead, return_exceptions=True)

    def drop_unused(self) -> None:
        """Remove the pieces that were not asked for since the last call."""
        for path in set(self._folder.glob("*.logs")) - self._used:
            path.unlink()
        self._used = set()

    def remove(self) -> None:
        """Remove the logs that were kept for resuming."""
        shutil.rmtree(self._folder, ignore_errors=True)

    async def _logs(self, query: LogQuery) -> list[Log]:
        name = hashlib.sha256(repr((self._last_block_hash, query)).encode()).hexdigest()
        self._used.add(path := self._folder / f"{name[:32]}.logs")
        # A piece that was being written when the command stopped fails gzip's check, and is fetched again.
        with suppress(FileNotFoundError, EOFError, ValueError, gzip.BadGzipFile, zlib.error):
            return list(from_json(gzip.decompress(path.read_bytes())))
        logs = [
            {field: log.get(field) for field in _FIELDS}
            async for page in pages(self._rpc, *query)
            for log in page.logs
        ]
        self._folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(to_json(logs), 1))
        return logs
