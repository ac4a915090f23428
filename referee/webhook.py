"""Posts the record log's head, and outages, to the operator's webhook. It never delays a window."""

import asyncio
import hashlib
import hmac
import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime

import aiohttp
import structlog
import tenacity
from yarl import URL

from canonical import Json
from harnesses import HarnessError
from harnesses.environment import Environment
from prereg.markets import market_kind, market_label
from prereg.records import iso
from referee.core.errors import as_input_error
from referee.daemon import Referee
from referee.home import Home
from referee.http import url_setting
from referee.store import queries
from referee.store.rows import Row
from referee.store.tables import ClosingRow, IncidentRow, OrderEventRow, RecordRow, TurnRow, WindowRow

URL_VARIABLE, SECRET_VARIABLE = "REFEREE_WEBHOOK_URL", "REFEREE_WEBHOOK_SECRET"
PAUSES_S = (1, 5, 25)
"""Between the tries at one message, unless the receiver's `Retry-After` asks for longer."""
REST_S = 300
"""After those tries, a head is tried once in this time until the receiver takes or refuses it."""
LONGEST_RETRY_AFTER_S = 3600
TIMEOUT_S = 10
QUIET_S = 600
"""An outage is posted at most once in this time, for each window and cause."""
FLUSH_S = 5
"""How long a referee that is ending waits for its messages to go."""

_MOST_WAITING = 1000
_HEADS = {
    "freeze": "Test {} is frozen",
    "window_opened": "Window {} opened",
    "window_closed": "Window {} ended",
}
_OUTAGES = {
    "market_outage": "the market is out of reach",
    "provider_outage": "a model's provider is out of reach",
    "missed_wake": "the referee missed a turn",
}

log = structlog.get_logger()


class Webhook:
    """Hears committed rows, and queues a message for each that matters."""

    def __init__(self, referee: Referee, url: URL, secret: str | None, outcomes: Counter[str]) -> None:
        self._referee, self._url, self._secret, self._outcomes = referee, url, secret, outcomes
        self._told: dict[tuple[str, str], float] = {}
        self.waiting: asyncio.Queue[Json] = asyncio.Queue(_MOST_WAITING)

    def on_rows(self, rows: Sequence[Row]) -> None:
        for message in self._messages(rows):
            if self.waiting.full():  # Drop the oldest. A later head covers all earlier records.
                self.waiting.get_nowait()
                self.waiting.task_done()
                self._outcomes["dropped"] += 1
            self.waiting.put_nowait(message)

    async def deliver(self) -> None:
        """Send what is queued, in order, for ever."""
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=TIMEOUT_S)) as session:
            while True:
                message = await self.waiting.get()
                try:
                    if labelled := await self._labelled(message):
                        self._count(message, await self._send(session, labelled))
                    if "record" in message:
                        _remember(self._referee.home, message["record"])
                except asyncio.CancelledError:
                    later = "; the next one sends it" * ("record" in message)
                    self._count(message, f"the referee ended first{later}")
                    raise
                except Exception as error:  # Never its text: that may hold the URL, which is a secret.
                    self._count(message, type(error).__name__)
                self.waiting.task_done()

    def _count(self, message: Json, failure: str | None) -> None:
        self._outcomes["failed" if failure else "sent"] += 1
        if failure:
            log.warning("the webhook was not delivered", about=message["text"], cause=failure)

    def _messages(self, rows: Sequence[Row]) -> Iterator[Json]:
        for row in rows:
            match row:
                case RecordRow(kind=kind, subject=subject) if kind in _HEADS:
                    text = f"{_HEADS[kind].format(subject)}. The head is record {row.number}, {row.digest}."
                    about = {"test" if kind == "freeze" else "window": subject}
                    state = {"state": row.body["state"]} if kind == "window_closed" else {}
                    head = {"head": row.digest, "record": row.number}
                    yield {"event": kind, "text": text, "time": iso(row.time)} | about | state | head
                case ClosingRow(no_control=True):
                    text = f"Window {row.window_id} has no control: no random trader traded."
                    about = {"window": row.window_id}
                    yield {"event": "no_control", "text": text, "time": iso(row.time)} | about
                case IncidentRow():
                    yield from self._outage(row.window_id, row.kind, row)
                case TurnRow():
                    yield from self._outage(self._window_of(row.run_id), row.status, row)
                case OrderEventRow(event="outage") if row.cause != "window_closed":
                    yield from self._outage(self._window_of(row.run_id), "market_outage", row)

    def _window_of(self, run_id: str) -> str:
        return next((window for window in self._referee.contexts if run_id.startswith(window)), run_id)

    def _outage(self, window: str, cause: str, row: IncidentRow | TurnRow | OrderEventRow) -> Iterator[Json]:
        """An outage's message. It omits the row's text, which can name a token that an open book holds."""
        now = time.monotonic()
        if cause in _OUTAGES and self._told.get((window, cause), now - QUIET_S) <= now - QUIET_S:
            self._told = {key: at for key, at in self._told.items() if at > now - QUIET_S}
            self._told[window, cause] = now
            text = f"Outage in window {window}: {_OUTAGES[cause]}. See `referee status`."
            yield {"event": "outage", "text": text, "time": iso(row.time), "window": window, "cause": cause}

    async def _labelled(self, message: Json) -> Json | None:
        """Add the window's network. None for `no_control` in an exam or a trial, which needs no control."""
        for row in await self._referee.store.select(WindowRow, window_id=message.get("window")):
            if message["event"] == "no_control" and row.purpose != "window":
                return None
            kind = market_kind(row.market_kind, sandbox=row.sandbox)
            text = message["text"] if kind == "live" else f"[{market_label(kind)}] {message['text']}"
            return message | {
                "text": text,
                "network": row.network,
                "sandbox": row.sandbox,
                "market_kind": kind,
                "purpose": row.purpose,
            }
        return message

    async def _send(self, session: aiohttp.ClientSession, message: Json) -> str | None:
        """Returns why it failed, if it did."""
        # Slack shows `text`, and Discord `content`.
        body = json.dumps(message | {"content": message["text"]}).encode()
        headers = {"Content-Type": "application/json"}
        if self._secret:
            signature = hmac.new(self._secret.encode(), body, hashlib.sha256).hexdigest()
            headers["X-Referee-Signature"] = f"sha256={signature}"
        asked_s = 0.0
        pauses = tenacity.wait_chain(*map(tenacity.wait_fixed, (*PAUSES_S, REST_S)))

        def pause(state: tenacity.RetryCallState) -> float:
            if state.attempt_number > len(PAUSES_S):
                self._count(message, "the receiver is failing; the head will be tried again")
            return max(pauses(state), asked_s)

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type((aiohttp.ClientError, TimeoutError))
            | tenacity.retry_if_result(lambda status: status >= 500 or status in (408, 429)),
            wait=pause,
            stop=tenacity.stop_never
            if "record" in message
            else tenacity.stop_after_attempt(len(PAUSES_S) + 1),
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )

        async def post() -> int:
            nonlocal asked_s
            asked_s = 0
            async with session.post(self._url, data=body, headers=headers, allow_redirects=False) as answer:
                asked_s = _retry_after_s(answer.headers.get("Retry-After", ""))
                return answer.status

        try:
            status: int = await retrying(post)
        except (aiohttp.ClientError, TimeoutError) as error:
            return type(error).__name__
        return None if status < 300 else f"HTTP {status}"


@asynccontextmanager
async def announcing(referee: Referee) -> AsyncIterator[Mapping[str, int]]:
    """Post to the webhook, if one is set, while the referee runs. Yields counts of messages by result."""
    outcomes = Counter(sent=0, failed=0, dropped=0)
    variables = Environment(referee.home.dotenvs)
    if URL_VARIABLE not in set(variables):
        yield outcomes
        return
    with as_input_error(HarnessError):
        url = url_setting(URL_VARIABLE, variables[URL_VARIABLE])
        hook = Webhook(referee, url, variables.get(SECRET_VARIABLE), outcomes)
    hook.on_rows(await _unsent_records(referee))
    referee.store.listeners.append(hook.on_rows)
    sender = asyncio.create_task(hook.deliver())
    try:
        yield outcomes
    finally:
        with suppress(TimeoutError):
            await asyncio.wait_for(hook.waiting.join(), FLUSH_S)
        sender.cancel()
        await asyncio.wait([sender])


async def _unsent_records(referee: Referee) -> list[RecordRow]:
    """The records after the last head that was dealt with. A new webhook begins at the present head."""
    last = (await referee.store.read(queries.record_head))[0]
    with suppress(OSError, ValueError):
        last = min(last, int(referee.home.webhook_position.read_text()))
    _remember(referee.home, last)
    return await referee.store.read(queries.records_from, last + 1)


def _remember(home: Home, record: int) -> None:
    with suppress(OSError):  # On a full disk, a head is at worst sent twice.
        draft = home.webhook_position.with_suffix(".new")
        draft.write_text(str(record))
        draft.replace(home.webhook_position)


def _retry_after_s(header: str) -> float:
    """The header is a number of seconds or a date."""
    try:
        seconds = (
            int(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - time.time()
        )
    except (ValueError, OverflowError):
        return 0
    return min(seconds, LONGEST_RETRY_AFTER_S)
