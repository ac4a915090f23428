"""The log of a command: one line for each event on stderr, with a limit on how often each is written."""

import logging
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import structlog
from structlog.typing import EventDict

MOST_ALIKE, PERIOD_S = 20, 600
"""A warning or an error is written this many times in a period. Its next line counts those left out."""
MOST_CHARACTERS = 8000


def start_logging(*, verbose: bool) -> None:
    """Libraries' warnings go the same way as our own, and so have the same limit."""
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            _Repeats(),
            structlog.processors.TimeStamper(fmt="%Y-%m-%dT%H:%M:%SZ"),
            structlog.dev.ConsoleRenderer(
                colors=False, repr_native_str=True, exception_formatter=structlog.dev.plain_traceback
            ),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO if verbose else logging.WARNING),
        logger_factory=lambda *_: _Stderr(),
    )
    logging.lastResort = _FromLibraries(logging.WARNING)


@dataclass
class _Period:
    ends_at: float
    events: int = 0


class _Repeats:
    """Events are told apart by their fixed text, so there are only as many as the code has."""

    def __init__(self) -> None:
        self._periods: dict[str, _Period] = {}
        self._lock = threading.Lock()

    def __call__(self, logger: object, method: str, event: EventDict) -> EventDict:
        if event["level"] == "info":
            return event
        with self._lock:
            now, name = time.monotonic(), event["event"]
            period = self._periods.setdefault(name, _Period(now + PERIOD_S))
            if now >= period.ends_at:
                if period.events > MOST_ALIKE:
                    event["left_out_before"] = period.events - MOST_ALIKE
                period.ends_at, period.events = now + PERIOD_S, 0
            period.events += 1
            if period.events > MOST_ALIKE:
                raise structlog.DropEvent
            if period.events == MOST_ALIKE:
                event["left_out_for_s"] = round(period.ends_at - now)
        return event


class _FromLibraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().warning(
            f"a message from {record.name}", said=record.getMessage()[:500], exc_info=record.exc_info
        )


class _Stderr:
    """A full disk or a closed pipe is ignored, so that logging cannot stop the work."""

    def info(self, line: str) -> None:
        if len(line) > MOST_CHARACTERS:
            line = f"{line[: MOST_CHARACTERS // 2]} [...] {line[-MOST_CHARACTERS // 2 :]}"
        with suppress(OSError):
            print(line, file=sys.stderr, flush=True)

    warning = error = exception = critical = info
