"""Serves the site on a port of its own that can change nothing. Child processes make its files."""

import asyncio
import json
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath

import structlog
from aiohttp import web

from referee.api.child import end_child, start_child
from referee.api.monitoring import health
from referee.core.errors import RefereeError
from referee.daemon import Referee
from referee.home import Home
from referee.http import listen
from referee.store import queries
from referee.store.rows import Row
from referee.store.tables import RecordRow, StampRow

MOST_WAITING = 64
"""Pages are made one at a time, so that readers cannot slow a window. Beyond this queue they get 503."""
FEW_RECORDS = 500
"""Up to this many records, a reader waits for files at the newest head. Beyond it they are made ahead."""
_REST = 4
"""After making files ahead, the site rests this many times as long as that took."""
_GAP_S = 0.02
_HEALTH_KEPT_S = 0.2
_OF_ONE_WINDOW = ("windows/", "markets/", "runs/")
_MISSING = "missing.html"

_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".json": "application/json; charset=utf-8",
    ".csv": "text/csv; charset=utf-8",
    ".zip": "application/zip",
    ".parquet": "application/octet-stream",
}
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
}

log = structlog.get_logger()


@asynccontextmanager
async def serve_site(referee: Referee, host: str, port: int) -> AsyncIterator[str]:
    """Serve the site, and give its URL."""
    site, app = _LiveSite(referee.home), web.Application(client_max_size=1)
    app.router.add_get("/healthz", partial(_shared_health, referee, []))
    app.router.add_get("/{path:.*}", site.answer)
    referee.store.listeners.append(site.on_rows)
    try:
        site.start((await referee.store.read(queries.record_head))[0])
        async with listen(app, host, port, public=True) as url:
            yield url
    finally:
        referee.store.listeners.remove(site.on_rows)
        await site.close()


async def _shared_health(
    referee: Referee, latest: list[tuple[float, asyncio.Task[web.Response]]], request: web.Request
) -> web.Response:
    """Strangers share each answer for a moment, so that a flood of them costs the store few reads."""
    if not latest or (latest[0][1].done() and time.monotonic() - latest[0][0] > _HEALTH_KEPT_S):
        latest[:] = [(time.monotonic(), asyncio.create_task(health(referee, request)))]
    answer = await asyncio.shield(latest[0][1])
    return web.Response(status=answer.status, body=answer.body, headers=answer.headers)


class _Maker:
    """A process of `referee.api.pages`, started when it is first needed."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._child: asyncio.subprocess.Process | None = None

    async def start(self) -> asyncio.subprocess.Process:
        if self._child is None or self._child.returncode is not None:
            pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
            self._child = await start_child("referee.api.pages", str(self._home.path), **pipes)
        return self._child

    async def ask(self, job: str, argument: str) -> bytes | None:
        try:
            child = await self.start()
            assert child.stdin and child.stdout
            child.stdin.write(json.dumps([job, argument]).encode() + b"\n")
            size = int.from_bytes(await child.stdout.readexactly(8), signed=True)
            return None if size < 0 else await child.stdout.readexactly(size)
        except (OSError, asyncio.IncompleteReadError):
            await self.close()
            raise RefereeError(f"the site's {job} could not be made") from None

    async def close(self) -> None:
        child, self._child = self._child, None
        if child:
            await end_child(child)


class _Folder:
    """Files that are made together, and kept across restarts."""

    def __init__(self, home: Home, job: str, path: Path) -> None:
        self.path, self.records = path, -1
        """`records` is how many records there were when its making began."""
        self._home, self._job, self._making = home, job, asyncio.Lock()
        self._marker = path.with_suffix(".made")

    @property
    def is_made(self) -> bool:
        return self._marker.exists() and self.path.is_dir()

    def file(self, name: str) -> Path | None:
        path = self.path / name
        hidden = any(part.startswith((".", "/")) for part in PurePosixPath(name).parts)
        with suppress(OSError):
            return path if not hidden and path.is_file() else None
        return None

    async def make(self, records: int) -> None:
        async with self._making:
            if self.records >= records and self.is_made:
                return
            # The dataset replaces its own files one by one, and keeps most. The pages are all made again.
            draft = self.path if self._job == "dataset" else self.path.with_suffix(".draft")
            if draft != self.path:
                shutil.rmtree(draft, ignore_errors=True)
            maker = _Maker(self._home)
            try:
                await maker.ask(self._job, str(draft))
            finally:
                await maker.close()
            if draft != self.path:
                shutil.rmtree(self.path, ignore_errors=True)
                draft.rename(self.path)
            self._marker.touch()
            self.records = records


class _LiveSite:
    def __init__(self, home: Home) -> None:
        self._summary = _Folder(home, "summary", home.cache / "site" / "pages")
        self._dataset = _Folder(home, "dataset", home.cache / "site" / "data")
        self._pages, self._one_at_a_time = _Maker(home), asyncio.Lock()
        self._records, self._grown = 0, asyncio.Event()
        self._tasks: set[asyncio.Task[bytes | None]] = set()
        self._queued: dict[str, asyncio.Task[bytes | None]] = {}
        """The pages whose making has not begun. All who ask for one of them meanwhile share it."""

    def start(self, records: int) -> None:
        self._records = max(self._records, records)
        self._grown.set()
        self._begin(self._make_ahead)

    def on_rows(self, rows: Sequence[Row]) -> None:
        for row in rows:
            # The stamp of a freeze or a close follows its record, and counts as one more.
            if isinstance(row, RecordRow) or (isinstance(row, StampRow) and row.kind != "turns"):
                self._records = max(self._records + 1, row.number if isinstance(row, RecordRow) else 0)
                self._grown.set()

    async def answer(self, request: web.Request) -> web.StreamResponse:
        path = request.match_info["path"] or "index.html"
        kind = _TYPES.get(PurePosixPath(path).suffix, "text/plain; charset=utf-8")
        headers = _HEADERS | {"Content-Type": kind}
        if path.startswith(_OF_ONE_WINDOW):
            if path not in self._queued:
                self._queued[path] = self._admit(partial(self._page, path))
            if (body := await _result(self._queued[path])) is not None:
                return web.Response(body=body, headers=headers)
        else:
            folder = self._dataset if path.startswith("data/") else self._summary
            if not folder.is_made or folder.records < self._records <= FEW_RECORDS:
                await _result(self._admit(partial(folder.make, self._records)))
            if file := folder.file(path.removeprefix("data/")):
                return web.FileResponse(file, headers=headers)
        return await self._not_found(path)

    async def _not_found(self, path: str) -> web.Response:
        if not self._summary.is_made or not self._summary.file(_MISSING):
            await _result(self._admit(partial(self._summary.make, self._records)))
        page = (self._summary.path / _MISSING).read_bytes()
        # The page's links are relative, so that they also work behind a proxy that adds a prefix.
        page = page.replace(b'="./', b'="./' + b"../" * path.count("/"))
        return web.Response(status=404, body=page, headers=_HEADERS | {"Content-Type": _TYPES[".html"]})

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._pages.close()

    async def _page(self, path: str) -> bytes | None:
        async with self._one_at_a_time:
            # The writer checkpoints only while no reader has the store open, so a queue must leave it gaps.
            await asyncio.sleep(_GAP_S)
            del self._queued[path]
            return await self._pages.ask("page", path)

    async def _make_ahead(self) -> None:
        while True:
            await self._grown.wait()
            self._grown.clear()
            if self._records <= FEW_RECORDS:
                continue
            began = time.monotonic()
            try:
                async with self._one_at_a_time:
                    await self._pages.start()
                await self._summary.make(self._records)
                if self._dataset.is_made:  # It takes disk, so it is kept only once someone has asked for it.
                    await self._dataset.make(self._records)
            except (RefereeError, OSError) as error:
                log.error("the site could not be brought up to date", cause=str(error))
            await asyncio.sleep(_REST * (time.monotonic() - began))

    def _begin(self, work: Callable[[], Awaitable[bytes | None]]) -> asyncio.Task[bytes | None]:
        task = asyncio.ensure_future(work())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _admit(self, work: Callable[[], Awaitable[bytes | None]]) -> asyncio.Task[bytes | None]:
        if len(self._tasks) > MOST_WAITING:
            raise web.HTTPServiceUnavailable(
                text="Too many readers; try again.", headers={"Retry-After": "5"}
            )
        return self._begin(work)


async def _result(work: asyncio.Task[bytes | None]) -> bytes | None:
    try:
        # The work goes on if its reader leaves, or the child's answer would go to the next reader.
        return await asyncio.shield(work)
    except (RefereeError, OSError):
        raise web.HTTPServiceUnavailable(text="The page could not be made.", headers=_HEADERS) from None
