"""Writes made-up windows with chosen results into a real store, for the code that only reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from referee.core.hashing import digest
from referee.core.rules import Rules
from referee.store import connect
from referee.store import tables as t
from referee.store.records import append_records
from referee.store.rows import Row, insert

STAKE = 4 * 10**16
ETH_USD = Decimal(2500)
START = datetime(2026, 3, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Played:
    """One run. `score` is a decimal string; None is a book that could not be valued."""

    score: str | None = "0"
    cash: str | None = None
    """The share of the stake left in cash beside one holding. None is a book of cash alone."""
    fills: Sequence[str] = ("filled",)
    turns: Sequence[str] = ("decided",)
    calls: Sequence[Mapping[str, Any]] = ()
    """Fields of each model call, in turn 1 unless they say otherwise."""
    events: Sequence[str] = ()
    marked: bool = True
    flags: Sequence[str] = ()
    """Those of each fill."""
    self_dealing: bool = False


def setup_id(name: str) -> str:
    return digest(["setup", name])


def harness_sha256(name: str) -> str:
    return digest(["harness", name])


class History:
    """An in-memory store. Runs named `random` are the random traders; others are command bots."""

    def __init__(self) -> None:
        self.connection = connect()
        self._windows = 0

    def record(self, kind: str, subject: str, **body: Any) -> None:
        append_records(self.connection, [(kind, subject, body)])

    def setup(self, name: str, *, kind: str = "command", model: str | None = None) -> None:
        """Declare a setup before its first window, to give it a kind or a model."""
        insert(self.connection, _setup_rows(name, kind, model), if_absent=True)

    def window(
        self,
        runs: Mapping[str, Sequence[Played | str]],
        *,
        state: str = "closed",
        opens_at: datetime | None = None,
        rules: Rules | None = None,
        late: bool = False,
        no_control: bool = False,
        **columns: Any,
    ) -> str:
        """Add a window, an hour after the last. `columns` replace those of its `windows` row."""
        self._windows += 1
        window_id, rules = f"w{self._windows}", rules or Rules()
        opens_at = opens_at or START + timedelta(hours=self._windows)
        closes_at = opens_at + rules.duration
        row: dict[str, Any] = {
            **dict.fromkeys(("registration", "market", "referee_commit", "referee_dirty")),
            "window_id": window_id,
            "series_id": window_id,
            "repeat": 0,
            "purpose": "window",
            "network": "robinhood",
            "sandbox": False,
            "profile": {},
            "clock": "wall",
            "seed": self._windows,
            "rules": rules.model_dump(mode="json"),
            "rules_sha256": rules.sha256,
            "rules_text": "",
            "scheduled_at": START,
            "planned_at": opens_at,
            "referee_version": "0",
        }
        rows: list[Row] = [t.WindowRow(**row | columns)]
        opened = state not in ("scheduled", "skipped")
        if opened:
            rows.append(
                t.OpeningRow(
                    window_id=window_id,
                    opens_at=opens_at,
                    closes_at=closes_at,
                    block=1,
                    block_hash="0x",
                    eth_usd=ETH_USD,
                    stake_wei=STAKE,
                )
            )
        if state not in ("scheduled", "running"):
            ending: dict[str, Any] = {"state": state, "late": late, "no_control": no_control}
            rows.append(t.ClosingRow(window_id=window_id, time=closes_at, **ending))
        entered = [(name, copy, run) for name, copies in runs.items() for copy, run in enumerate(copies, 1)]
        for position, (name, copy, run) in enumerate(entered):
            run_id = f"{window_id}-{name}-{copy}"
            rows.append(
                t.RunRow(
                    run_id=run_id,
                    window_id=window_id,
                    position=position,
                    name=name,
                    role="random" if name == "random" else "bot",
                    copy=copy,
                    setup_id=setup_id(name),
                    harness_sha256=harness_sha256(name),
                    wallet="0x",
                )
            )
            if opened:
                played = Played(run) if isinstance(run, str) else run
                rows += _run_rows(run_id, played, closes_at, closed=state != "running")
                if played.self_dealing:
                    about = {"window_id": window_id, "number": position, "order_id": f"{run_id}-1"}
                    rows.append(_filled(t.IncidentRow, kind="self_dealing", **about))
        kinds = {name: "builtin" if name == "random" else "command" for name in runs}
        insert(self.connection, [r for n in runs for r in _setup_rows(n, kinds[n], None)], if_absent=True)
        insert(self.connection, rows)
        self.record("window_scheduled", window_id)
        return window_id


def _setup_rows(name: str, kind: str, model: str | None) -> list[Row]:
    sha256 = harness_sha256(name)
    return [
        t.HarnessRow(
            harness_sha256=sha256, name=name, kind=kind, revision=1, manifest={}, tools=[], prompt_hashes={}
        ),
        t.SetupRow(
            setup_id=setup_id(name),
            harness_sha256=sha256,
            model=model,
            settings={},
            self_run=kind == "remote",
        ),
    ]


def _filled(kind: type[Row], /, **given: Any) -> Row:
    """A row whose other columns are null or blank."""
    blanks = {"VARCHAR": "", "JSON": {}, "BOOLEAN": False, "TIMESTAMP": START}
    return kind(**{c.name: None if c.nullable else blanks.get(c.sql_type, 0) for c in kind.columns} | given)


def _run_rows(run_id: str, run: Played, time: datetime, *, closed: bool) -> list[Row]:
    rows = [_filled(t.TurnRow, run_id=run_id, turn=n, status=one) for n, one in enumerate(run.turns, 1)]
    for n, status in enumerate(run.fills, 1):
        rows.append(
            _filled(
                t.FillRow,
                run_id=run_id,
                order_id=f"{run_id}-{n}",
                number=n,
                status=status,
                flags=list(run.flags),
            )
        )
    for n, event in enumerate(run.events, 1):
        rows.append(_filled(t.OrderEventRow, run_id=run_id, order_id=f"{run_id}-{n}", number=n, event=event))
    for n, call in enumerate(run.calls, 1):
        rows.append(_filled(t.ModelCallRow, **{"run_id": run_id, "turn": 1, "number": n, **call}))
    if closed and run.marked:
        value = None if run.score is None else int(STAKE * (1 + Decimal(run.score)))
        rows.append(
            _filled(
                t.MarkRow,
                run_id=run_id,
                turn=len(run.turns) + 1,
                closing=True,
                time=time,
                cash_wei=(value or 0) if run.cash is None else int(STAKE * Decimal(run.cash)),
                value_wei=value,
                every_fill_wei=value,
                holdings=[] if run.cash is None else [{"token": "0x", "amount": "1"}],
            )
        )
    return rows
