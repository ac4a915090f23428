"""Reads stored snapshots, and turns them into the intervals over which picks and forecasts are scored."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import zip_longest
from statistics import fmean
from typing import Any, NamedTuple

from prereg.records import Connection
from prereg.scores import RunOutcome

LEAST_PEERS = 5
"""An interval with fewer peers than this scores 0."""

_CHOSEN = "run_id IN (SELECT unnest(from_json(?, '[\"VARCHAR\"]')))"


class SnapshotQuote(NamedTuple):
    amount: int
    proceeds_wei: int
    price_wei: float
    listed: bool = False


class Held(NamedTuple):
    amount: int
    cost_wei: int


_Holding = tuple[str, str, Held]
"""A run's id, a token, and what its book says of that token."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One setup's books and quotes at one block."""

    turn: int
    books: Mapping[str, Mapping[str, Held]]
    """By run and token."""
    starts: Mapping[str, SnapshotQuote]
    ends: Mapping[str, SnapshotQuote]
    stuck: frozenset[str] = frozenset()
    closing: bool = False

    @property
    def peers(self) -> list[str]:
        return [token for token, quote in self.starts.items() if quote.listed and quote.proceeds_wei]


@dataclass(frozen=True, slots=True)
class Interval:
    """The scores of what some runs held from one good snapshot to the next."""

    rise: float = 0.0
    lead: float = 0.0
    held_wei: float = 0.0
    """The sum of the weights."""


@dataclass(frozen=True, slots=True)
class StoredSnapshots:
    """The good snapshots of each run's setup in the run's window, in order, and each run's forecasts."""

    by_run: Mapping[str, Sequence[Snapshot]] = field(default_factory=dict)
    forecasts: Mapping[str, Mapping[int, Mapping[str, float]]] = field(default_factory=dict)
    """By run, turn and token."""

    def intervals(self, copies: Sequence[RunOutcome]) -> list[Interval]:
        """For one run, or for copies of one setup in one window, whose holdings are then added together."""
        return list(intervals(self.of(copies), [run.run_id for run in copies]))

    def of(self, copies: Sequence[RunOutcome]) -> Sequence[Snapshot]:
        return self.by_run.get(copies[0].run_id, ())

    def closed(self, copies: Sequence[RunOutcome]) -> bool:
        """Whether a good snapshot at the closing block ended their last interval."""
        return any(snapshot.closing for snapshot in self.of(copies))


def mean_lead(snapshots: StoredSnapshots, copies: Sequence[RunOutcome]) -> float | None:
    """How much more the copies' holdings grew than the listed tokens, in a turn. None with no snapshot."""
    found = snapshots.intervals(copies)
    return fmean(one.lead for one in found) if found else None


def read_snapshots(connection: Connection, runs: Iterable[RunOutcome]) -> StoredSnapshots:
    """The snapshots of these runs in windows that have ended. Give all of a setup's copies."""
    setups = {
        run.run_id: (run.window_id, run.role, run.name, run.setup_id) for run in runs if run.window.ended
    }
    if not setups:
        return StoredSnapshots()

    def rows(columns: str, table: str, where: str = "true") -> Iterator[tuple[Any, ...]]:
        query = f"SELECT run_id, turn, {columns} FROM {table} WHERE {where} AND {_CHOSEN} ORDER BY turn"
        connection.execute(query, [json.dumps(list(setups))])
        while some := connection.fetchmany(2048):
            yield from some

    @cache  # A book is the same at most turns, and a long history fits in memory only if they share it.
    def book(holdings: str) -> dict[str, Held]:
        return {one["token"]: Held(int(one["amount"]), int(one["cost_wei"])) for one in json.loads(holdings)}

    books: dict[object, dict[str, dict[str, Held]]] = defaultdict(dict)
    closing = {}
    for run_id, turn, holdings, at_close in rows("holdings, closing", "snapshots"):
        closing[setups[run_id], turn] = at_close
        books[setups[run_id], turn][run_id] = book(holdings)
    good = defaultdict(list)
    for run_id, turn, starts, ends, stuck in rows("starts, ends, stuck", "snapshot_quotes"):
        key, unsellable = (setups[run_id], turn), frozenset(json.loads(stuck))
        snapshot = Snapshot(turn, books[key], _quotes(starts), _quotes(ends), unsellable, closing[key])
        good[setups[run_id]].append(snapshot)
    forecasts: dict[str, dict[int, dict[str, float]]] = defaultdict(dict)
    for run_id, turn, given in rows("forecasts", "turns", "forecasts IS NOT NULL"):
        forecasts[run_id][turn] = json.loads(given)
    return StoredSnapshots({run: good[setup] for run, setup in setups.items() if setup in good}, forecasts)


def _quotes(text: str) -> dict[str, SnapshotQuote]:
    return {
        one["token"]: SnapshotQuote(
            int(one["amount"]), int(one["proceeds_wei"]), float(one["price_wei"]), one.get("listed", False)
        )
        for one in json.loads(text)
    }


def interval_scores(
    weights: Sequence[float], growths: Sequence[float], peers: Sequence[float]
) -> tuple[float, float]:
    """The rise and the lead of holdings with these weights and growths, given the peers' growths."""
    if not (total := sum(weights)) or len(peers) < LEAST_PEERS:
        return 0.0, 0.0
    growth = sum(weight * one for weight, one in zip(weights, growths, strict=True)) / total
    return growth - 1, max(growth - fmean(peers), -1.0)


def intervals(snapshots: Sequence[Snapshot], run_ids: Sequence[str]) -> Iterator[Interval]:
    """From each snapshot to the next. An interval that has no end scores -1 if anything was held."""
    before: Mapping[str, Mapping[str, Held]] = {}
    rebased: dict[_Holding, float] = {}
    for start, end in zip_longest(snapshots, snapshots[1:]):
        sellable, worthless_wei = _weights(start, before, run_ids, rebased)
        rebased = _rebased(start, end, rebased) if end else {}
        held_wei, peers, before = sum(sellable.values()) + worthless_wei, start.peers, start.books
        if start.closing:
            return
        if not held_wei or len(peers) < LEAST_PEERS:
            yield Interval()
        elif end is None:
            yield Interval(-1.0, -1.0, held_wei)
        else:
            scores = interval_scores(
                [*sellable.values(), worthless_wei],
                [*(_held_growth(start, end, token) for token in sellable), 0.0],
                [end.ends[token].proceeds_wei / start.starts[token].proceeds_wei for token in peers],
            )
            yield Interval(*scores, held_wei)


def _weights(
    start: Snapshot,
    before: Mapping[str, Mapping[str, Held]],
    run_ids: Sequence[str],
    rebased: Mapping[_Holding, float],
) -> tuple[dict[str, float], int]:
    """The weight of each holding that has a quote, and the cost of new holdings that have none."""
    amounts, worthless_wei = defaultdict[str, float](float), 0
    for run_id in run_ids:
        for token, held in start.books.get(run_id, {}).items():
            bought = held.amount > before.get(run_id, {}).get(token, Held(0, 0)).amount
            quoted = token in start.starts and start.starts[token].proceeds_wei
            # A token may refuse a sale just after a buy, so a new holding is judged at the interval's end.
            if quoted and (bought or token not in start.stuck):
                amounts[token] += held.amount * rebased.get((run_id, token, held), 1)
            elif bought:
                worthless_wei += held.cost_wei
    quotes = start.starts
    return {t: n * quotes[t].proceeds_wei / quotes[t].amount for t, n in amounts.items()}, worthless_wei


def _rebased(start: Snapshot, end: Snapshot, so_far: Mapping[_Holding, float]) -> dict[_Holding, float]:
    """What each holding's balance is, at the end, as a multiple of the amount in its book.

    A book learns of a rebase only at the holding's next fill.
    """
    return {
        (run_id, token, held): so_far.get((run_id, token, held), 1) * _balance_growth(start, end, token)
        for run_id, book in start.books.items()
        for token, held in book.items()
    }


def _balance_growth(start: Snapshot, end: Snapshot, token: str) -> float:
    return end.ends[token].amount / start.starts[token].amount if token in end.ends else 1.0


def _held_growth(start: Snapshot, end: Snapshot, token: str) -> float:
    """At most the balance's growth at the pool's price. Otherwise a fee that decays would pass for a rise."""
    first, last = start.starts[token], end.ends[token]
    if token in end.stuck:
        return 0.0
    cap = last.price_wei / first.price_wei if first.price_wei else 1.0
    return min(last.proceeds_wei / first.proceeds_wei, cap * _balance_growth(start, end, token))
