"""Reads windows, and says which of them count as separate evidence."""

import hashlib
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Any, Literal, TypeAlias

from prereg.markets import MARKET_KINDS, MarketKind, PlayedRecording, market_kind
from prereg.records import Connection, void_reasons

WindowState: TypeAlias = Literal["scheduled", "running", "closed", "stopped", "skipped"]

_WINDOWS = """
SELECT window_id, series_id, "repeat", purpose, registration, network, sandbox,
       sandbox AND profile IS NULL AS private, clock, seed, market, rules, rules_sha256, scheduled_at,
       planned_at, referee_version, referee_commit, opens_at, closes_at, eth_usd, stake_wei, state, reason,
       coalesce(late, false) AS late, coalesce(no_control, false) AS no_control, record,
       market_kind, coalesce(masked, false) AS masked, recording,
       coalesce(generator, 1) AS generator, planted_edge
FROM windows
LEFT JOIN (SELECT window_id, opens_at, closes_at, eth_usd, stake_wei FROM openings) USING (window_id)
LEFT JOIN (SELECT window_id, state, reason, late, no_control FROM closings) USING (window_id)
LEFT JOIN (
    SELECT subject AS window_id, min(number) AS record FROM records WHERE kind = 'window_scheduled' GROUP BY 1
) USING (window_id)
WHERE {}
ORDER BY record NULLS LAST, scheduled_at, planned_at, window_id
"""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Window:
    """One window, with its opening and its end where it has them."""

    window_id: str
    series_id: str
    repeat: int
    purpose: str
    registration: str | None
    network: str
    sandbox: bool
    private: bool
    """Whether it ran on a private sandbox, whose times cannot be compared with other windows' times."""
    clock: str
    seed: int | None = field(repr=False)
    """Secret until the close."""
    market_sha256: str | None
    """Names a private sandbox's script or recording; None if the seed made the market."""
    rules: dict[str, Any] = field(repr=False)
    rules_sha256: str
    record: int | None
    """The number of the record that scheduled it."""
    scheduled_at: datetime
    planned_at: datetime
    referee_version: str
    referee_commit: str | None
    opens_at: datetime | None
    closes_at: datetime | None
    eth_usd: Decimal | None
    stake_wei: int | None
    state: WindowState
    reason: str | None
    """Why it was stopped or skipped."""
    late: bool
    no_control: bool
    void_reason: str | None
    market_kind: MarketKind = "invented"
    masked: bool = False
    """Bots saw a recording under other names, addresses and dates."""
    recording: PlayedRecording | None = None
    """None if no recording was played, and in the public data of an open window."""
    generator: int = 1
    """The version of the generator that made the market from the seed. It is 1 if none was used."""
    planted_edge: str | None = None

    @property
    def market_key(self) -> tuple[int, str, bool, int, str, int]:
        """Windows are compared only if this key is equal. Live networks sort first."""
        kind = MARKET_KINDS.index(self.market_kind)
        # Saved logs name their own network, so two chains can share a name.
        chain_id = self.recording.chain_id if self.recording and self.market_kind == "recorded" else 0
        return kind, self.network, self.masked, self.generator, self.planted_edge or "", chain_id

    @property
    def opened(self) -> bool:
        return self.opens_at is not None

    @property
    def ended(self) -> bool:
        return self.state not in ("scheduled", "running")


def windows(connection: Connection, *, window_id: str | None = None) -> list[Window]:
    """Every window, or one, in the order in which they were scheduled."""
    return listed_windows(connection, None if window_id is None else [window_id])


def one_of(column: str, values: Collection[str] | None) -> tuple[str, dict[str, str]]:
    """A condition in SQL with its parameters. It always holds if `values` is None."""
    if values is None:
        return "true", {}
    # The range lets DuckDB skip most of a large table unread.
    listed = f"""{column} IN (SELECT unnest(from_json($listed, '["VARCHAR"]')))"""
    ends = {"least": min(values, default=""), "greatest": max(values, default="")}
    return f"{column} BETWEEN $least AND $greatest AND {listed}", ends | {"listed": json.dumps(list(values))}


def listed_windows(connection: Connection, ids: Collection[str] | None) -> list[Window]:
    voids, parse_rules = void_reasons(connection, "window"), cache(json.loads)
    where, parameters = one_of("window_id", ids)
    cursor = connection.execute(_WINDOWS.format(where), parameters)
    names = [column[0] for column in cursor.description]
    found = []
    for values in cursor.fetchall():
        row: dict[str, Any] = {
            name: value.replace(tzinfo=UTC) if isinstance(value, datetime) else value
            for name, value in zip(names, values, strict=True)
        }
        market = row.pop("market")
        recording = PlayedRecording.from_json(json.loads(row["recording"])) if row["recording"] else None
        row |= {
            "rules": parse_rules(row["rules"]),
            "market_sha256": recording.sha256 if recording else market and market_digest(json.loads(market)),
            "market_kind": market_kind(row["market_kind"], sandbox=row["sandbox"]),
            "recording": recording,
            "stake_wei": None if row["stake_wei"] is None else int(row["stake_wei"]),
            "state": row["state"] or ("running" if row["opens_at"] else "scheduled"),
            "void_reason": voids.get(row["window_id"]),
        }
        found.append(Window(**row))
    return found


def market_digest(script: dict[str, Any]) -> str:
    """A script's hash. It leaves out `seed`, which picks only addresses and does not change the market."""
    played = {key: value for key, value in script.items() if key != "seed"}
    return hashlib.sha256(json.dumps(played, sort_keys=True).encode()).hexdigest()


def independent(candidates: Iterable[Window]) -> list[Window]:
    """The opened windows that count as evidence, in the order in which they count.

    Of windows that overlap on one network, the first to open counts. Of windows on private sandboxes with
    one seed or one script, or on recordings of overlapping times, the first scheduled counts. Results play no
    part: a window that is void, stopped or still open keeps its place, or ending it would be a way to pick
    the better of two.
    """
    opened = list({window.window_id: window for window in candidates if window.opened}.values())
    opened.sort(key=lambda window: (window.record is None, window.record, window.scheduled_at))
    counted = []
    busy_until: dict[tuple[str, bool], datetime] = {}
    for window in sorted((w for w in opened if not w.private), key=lambda w: w.opens_at or w.planned_at):
        assert window.opens_at and window.closes_at
        market = window.network, window.sandbox
        if window.opens_at >= busy_until.get(market, window.opens_at):
            busy_until[market] = window.closes_at
            counted.append(window)
    played: set[int | str] = set()
    stretches: list[tuple[int, datetime, datetime]] = []
    for window in (w for w in opened if w.private):
        if recording := window.recording:
            assert window.opens_at and window.closes_at
            chain_id, first = recording.chain_id, recording.opens_at
            last = first + (window.closes_at - window.opens_at)
            if not any(chain_id == other and first < end and start < last for other, start, end in stretches):
                counted.append(window)
            stretches.append((chain_id, first, last))
            continue
        names = {name for name in (window.seed, window.market_sha256) if name is not None}
        if played.isdisjoint(names):
            counted.append(window)
        played |= names
    return counted
