"""Has freezes, turns and closes stamped by the operator's timestamp authority. Nothing waits for it."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import aiohttp
import structlog
from cryptography import x509
from rfc3161_client import HashAlgorithm, TimestampRequestBuilder
from yarl import URL

from harnesses import HarnessError
from referee.core.errors import InputError, as_input_error
from referee.http import url_setting
from referee.stamps import ROOT_VARIABLE, URL_VARIABLE
from referee.stamps.tokens import StampError, message, read_roots, signed_time, to_token, turn_digest
from referee.store import Store, queries
from referee.store.rows import Row
from referee.store.tables import RecordRow, StampRow, TurnRow

PAUSE_S = 1.0
"""After each batch of requests. Turns that end meanwhile share the next stamp."""
LONGEST_PAUSE_S = 60
"""While the authority fails, the pause doubles up to this."""
TIMEOUT_S = 10
FLUSH_S = 3
"""How long a referee that is ending waits for its last stamps, unless the authority is failing."""
CATCH_UP = timedelta(days=7)
"""A referee that starts has the windows stamped that closed within this time without a stamp."""

_BATCH = 4
_MOST_ROOTS = 4
_MOST_RESPONSE_BYTES = 64 * 1024
_KINDS: Mapping[str, Literal["freeze", "close"]] = {"freeze": "freeze", "window_closed": "close"}

log = structlog.get_logger()


class Stamper:
    """Hears committed rows. Each subject that has something new gets one stamp for all of it."""

    def __init__(self, store: Store, url: URL, roots: Sequence[x509.Certificate]) -> None:
        self._store, self._url, self._roots = store, url, roots
        self._waiting: dict[str, dict[tuple[str, int], str]] = {}
        """By window or test: the digests of its turns that have no stamp. The newest news comes last."""
        self._news, self._ending = asyncio.Event(), asyncio.Event()
        self._failures = 0

    def on_rows(self, rows: Sequence[Row]) -> None:
        for row in rows:
            if isinstance(row, TurnRow):
                self._wait(row.run_id.rpartition("-r")[0], {(row.run_id, row.turn): turn_digest(row)})
            elif isinstance(row, RecordRow) and row.kind in _KINDS:
                self._wait(row.subject, {})

    async def run(self) -> None:
        """Stamp what the last referee left, and then what is heard, until `end` is called."""
        self.on_rows(await self._store.read(queries.unstamped, datetime.now(UTC) - CATCH_UP))
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT_S)) as session:
            while not (self._ending.is_set() and (self._failures or not self._waiting)):
                if not self._waiting:
                    self._news.clear()
                    await self._news.wait()
                    continue
                subjects = list(self._waiting)[-_BATCH:]
                causes = await asyncio.gather(*(self._try(session, subject) for subject in subjects))
                self._note(next(filter(None, causes), None))
                with suppress(TimeoutError):
                    pause = min(PAUSE_S * 2 ** min(self._failures, 10), LONGEST_PAUSE_S)
                    await asyncio.wait_for(self._ending.wait(), pause)

    async def end(self, running: asyncio.Task[None]) -> None:
        self._ending.set()
        self._news.set()
        await asyncio.wait([running], timeout=0 if self._failures else FLUSH_S)
        running.cancel()
        await asyncio.wait([running])
        if not running.cancelled() and (error := running.exception()):
            log.error("stamping failed", exc_info=error)
        if self._waiting:
            log.warning("some stamps are left for the next referee", subjects=len(self._waiting))

    def _wait(self, subject: str, turns: Mapping[tuple[str, int], str]) -> None:
        self._waiting[subject] = waiting = self._waiting.pop(subject, {})
        waiting.update(turns)
        self._news.set()

    def _note(self, cause: str | None) -> None:
        if cause and not self._failures:
            log.warning("the timestamp authority gave no stamp; it will be asked again", cause=cause)
        elif self._failures and not cause:
            log.info("the timestamp authority gives stamps again")
        self._failures = self._failures + 1 if cause else 0

    async def _try(self, session: aiohttp.ClientSession, subject: str) -> str | None:
        """Returns why there is no stamp, if there is none. The subject then waits again."""
        turns, done = self._waiting.pop(subject), False
        try:
            await self._stamp(session, subject, turns)
            done = True
        except StampError as error:
            return str(error)
        except Exception as error:  # Never its text: that may hold the URL, which may hold a password.
            return type(error).__name__
        finally:
            if not done:
                self._wait(subject, turns)
        return None

    async def _stamp(
        self, session: aiohttp.ClientSession, subject: str, turns: Mapping[tuple[str, int], str]
    ) -> None:
        record, number = await self._store.read(queries.next_stamp, subject)
        draft = StampRow(
            subject=subject,
            number=number,
            kind=_KINDS.get(record.kind, "turns"),
            record=record.number,
            head=record.digest,
            turns=[[*turn, digest] for turn, digest in sorted(turns.items())],
            salt=secrets.token_hex(16),
            time=record.time,
            token={},
        )
        stamped = await asyncio.to_thread(message, draft)
        response = await self._ask(session, stamped)
        time = signed_time(response, stamped, self._roots)
        await self._store.append(replace(draft, time=time, token=to_token(response, self._roots)))

    async def _ask(self, session: aiohttp.ClientSession, stamped: bytes) -> bytes:
        query = TimestampRequestBuilder(stamped, HashAlgorithm.SHA256).build().as_bytes()
        headers, body = {"Content-Type": "application/timestamp-query"}, b""
        async with session.post(self._url, data=query, headers=headers, allow_redirects=False) as answer:
            if answer.status != 200:
                raise StampError(f"HTTP {answer.status}")
            async for chunk in answer.content.iter_any():
                if len(body := body + chunk) > _MOST_RESPONSE_BYTES:
                    raise StampError(f"the response is longer than {_MOST_RESPONSE_BYTES:,} bytes")
        return body


@asynccontextmanager
async def stamping(store: Store, variables: Mapping[str, str]) -> AsyncIterator[None]:
    """Have the store's rows stamped while this is open, by the authority that the variables name."""
    with as_input_error(HarnessError):
        url, root = url_setting(URL_VARIABLE, variables[URL_VARIABLE]), variables.get(ROOT_VARIABLE)
    if not root:
        raise InputError(
            f"{URL_VARIABLE} needs {ROOT_VARIABLE}, the file of the authority's root certificate"
        )
    if len(roots := read_roots(Path(root.strip()), ROOT_VARIABLE)) > _MOST_ROOTS:
        raise InputError(f"{ROOT_VARIABLE}: {root} has {len(roots)} certificates; give at most {_MOST_ROOTS}")
    stamper = Stamper(store, url, roots)
    store.listeners.append(stamper.on_rows)
    running = asyncio.create_task(stamper.run())
    try:
        yield
    finally:
        await store.settle()
        await stamper.end(running)
