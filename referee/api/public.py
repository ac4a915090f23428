"""Serves the site from the live store, on a port of its own that can change nothing."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, TypeVar

from aiohttp import web
from duckdb import DuckDBPyConnection

from referee.api.monitoring import health
from referee.daemon import Referee
from referee.http import listen
from referee.store.published import published
from reports import Public, write_dataset
from reports.dataset import dataset_files

if TYPE_CHECKING:
    from reports.site import Site

_Result = TypeVar("_Result")

MOST_WAITING = 64
"""Pages are made one at a time, so that readers cannot slow a window. Beyond this queue they get 503."""

_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".json": "application/json",
    ".csv": "text/csv",
}
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
    "Referrer-Policy": "no-referrer",
}


@asynccontextmanager
async def serve_site(referee: Referee, host: str, port: int) -> AsyncIterator[str]:
    """Serve the site, and give its URL."""
    site, app = _LiveSite(referee), web.Application(client_max_size=1)
    app.router.add_get("/healthz", partial(health, referee))
    app.router.add_get("/data/{name}", site.data)
    app.router.add_get("/{path:.*}", site.page)
    try:
        async with listen(app, host, port) as url:
            yield url
    finally:
        await site.close()


class _LiveSite:
    def __init__(self, referee: Referee) -> None:
        self._store, self._folder = referee.store, referee.home.scratch / "dataset"
        self._one_at_a_time, self._reading = asyncio.Lock(), set[asyncio.Task[object]]()
        self._site: Site | None = None
        self._dataset_of: object = None
        """The head for which the dataset was last written."""

    async def page(self, request: web.Request) -> web.Response:
        path = request.match_info["path"] or "index.html"
        body = await self._read(partial(self._make, path))
        if body is None:
            raise web.HTTPNotFound(text="There is no such page.", headers=_HEADERS)
        kind = _TYPES.get(PurePosixPath(path).suffix, "text/plain")
        return web.Response(body=body, content_type=kind, charset="utf-8", headers=_HEADERS)

    async def data(self, request: web.Request) -> web.FileResponse:
        path = await self._read(partial(self._dataset_file, request.match_info["name"]))
        if path is None:
            raise web.HTTPNotFound(text="The dataset has no such file.", headers=_HEADERS)
        return web.FileResponse(path, headers=_HEADERS)

    async def close(self) -> None:
        await asyncio.gather(*self._reading, return_exceptions=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    async def _read(self, reader: Callable[[Public], _Result]) -> _Result:
        def publicly(connection: DuckDBPyConnection) -> _Result:
            with published(connection) as public:
                return reader(public)

        async def in_turn() -> _Result:
            async with self._one_at_a_time:
                return await self._store.read(publicly)

        if len(self._reading) >= MOST_WAITING:
            raise web.HTTPServiceUnavailable(
                text="Too many readers; try again.", headers={"Retry-After": "5"}
            )
        # A thread cannot be cancelled, so the lock is kept until it ends, even if its reader has gone.
        task = asyncio.create_task(in_turn())
        self._reading.add(task)
        task.add_done_callback(self._reading.discard)
        return await asyncio.shield(task)

    def _make(self, path: str, public: Public) -> bytes | None:
        from reports.site import open_site

        if self._site is None or self._site.head != public.head():
            self._site = open_site(public)
        return self._site.read(public, path) if path in self._site.files else None

    def _dataset_file(self, name: str, public: Public) -> Path | None:
        if name not in dataset_files(public):
            return None
        if self._dataset_of != (head := [public.head()]):
            # Downloads under way keep their old files open.
            shutil.rmtree(self._folder, ignore_errors=True)
            write_dataset(public, self._folder)
            self._dataset_of = head
        return self._folder / name
