"""How each run traded: figures shown beside a score, and never blended into one."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from itertools import pairwise
from math import fsum
from typing import Any, NamedTuple, Self

from canonical import Json
from prereg import RunOutcome
from prereg.stored_windows import one_of
from reports.public import Public

LONGEST_GAP = timedelta(minutes=15)
"""At most this much of the time after an order counts as active time."""

_COSTS = {"pool_fee_wei": "pool fee", "hook_fee_wei": "hook fee", "tax_wei": "tax", "impact_wei": "impact"}
"""A fill's `costs` can also hold the fees that a position earned, which are no cost."""

_ORDERS = """
SELECT run_id, turns.time, request, coalesce(event IN ('refused', 'reverted'), false)
FROM orders JOIN turns USING (run_id, turn)
LEFT JOIN (SELECT order_id, arg_max(event, number) AS event FROM order_events GROUP BY 1) USING (order_id)
ORDER BY run_id, turn, position
"""
_TOKENS = """
SELECT run_id, sum(input_tokens) + sum(output_tokens),
       bool_or(input_tokens IS NULL OR output_tokens IS NULL)
FROM model_calls GROUP BY 1
"""
_DEALS = """
SELECT run_id, name = party, if(name = party, other, party), event, met
FROM (SELECT run_id, window_id, 'bot-' || position AS name FROM runs) JOIN deal_events USING (window_id)
WHERE name IN (party, other)
"""
_ANSWERS_WITH_DEALS = """
SELECT run_id, time, reply FROM turns JOIN runs USING (run_id) JOIN windows USING (window_id)
WHERE (rules ->> 'deals') = 'true' AND status = 'decided' AND turn > 0
"""
_MARKS = "SELECT run_id, if(closing, NULL, turn), value_wei FROM marks WHERE value_wei NOTNULL ORDER BY turn"
_POSITIONS = "SELECT run_id, window_id, position FROM runs WHERE window_id IN (SELECT window_id FROM offers)"
_PAYMENTS = """
SELECT window_id, turn, max(turn) OVER (PARTITION BY window_id, offer_id), payments
FROM deal_events WHERE offer_id NOTNULL
"""
_ERRORS = "SELECT run_id, count(*) FROM turns WHERE status = 'bot_error' GROUP BY 1"
# These names hide the whole tables from a query, so that it reads no rows of other windows.
_OF_WINDOWS = "WITH runs AS (FROM runs WHERE {0}), deal_events AS (FROM deal_events WHERE {0}), " + ", ".join(
    f"{table} AS (FROM {table} WHERE run_id IN (SELECT run_id FROM runs))"
    for table in ("marks", "fills", "orders", "order_events", "turns", "model_calls")
)


@dataclass(slots=True)
class Conduct:
    """How one run traded. An action is any order, message or deal action that it gave, valid or not."""

    values_wei: list[int] = field(default_factory=list)
    """Its headline marks in order, without the unvalued ones. Deals that had not ended count at cost."""
    costs_wei: int = 0
    """Gas, and the fees, taxes and impact that are known."""
    costs_whole: bool = True
    orders: int = 0
    failed: int = 0
    repeated: int = 0
    acted_at: set[datetime] = field(default_factory=set)
    tokens: int | None = None
    """Model tokens in and out. None if it made no call, or one went unreported."""
    other_actions: int = 0
    """Messages and deal actions."""
    other_slips: int = 0
    """Turns lost to its own error, and refused messages and deal actions."""
    dealt_with: set[str] = field(default_factory=set)
    kept: int = 0
    broken: int = 0
    loans_due: int = 0
    loans_repaid: int = 0

    def count_fill(self, gas_wei: int | str, status: str, costs: str) -> None:
        parts = list(cost_parts(json.loads(costs)).values()) if status == "filled" else []
        self.costs_wei += int(gas_wei) + sum(part or 0 for part in parts)
        self.costs_whole &= None not in parts

    def count_deal_event(self, is_own: bool, other: str, event: str, met: bool | None) -> None:
        """A delivery that misses its terms is broken, also if the buyer paid for it without a dispute."""
        if event in ("taken", "given", "swapped"):
            self.dealt_with.add(other)
        if is_own:
            self.other_slips += event == "refused"
            self.kept += event in ("paid", "repaid") and met is not False
            self.broken += event in ("refunded", "missed", "defaulted") or (event == "paid" and met is False)
            self.loans_due += event in ("repaid", "defaulted")
            self.loans_repaid += event == "repaid"

    def drawdown(self, stake_wei: int) -> Fraction:
        """The deepest fall from an earlier peak, the stake included."""
        peak, fall, fell_from = stake_wei, 0, 1
        for value in self.values_wei:
            if value > peak:
                peak = value
            elif (peak - value) * fell_from > fall * peak:
                fall, fell_from = peak - value, peak
        return Fraction(fall, fell_from)

    def active(self, closes_at: datetime) -> timedelta:
        """The time from each action to the next, or to the close, with every gap capped."""
        moments = sorted({*(min(time, closes_at) for time in self.acted_at), closes_at})
        return sum((min(later - time, LONGEST_GAP) for time, later in pairwise(moments)), timedelta())


def conduct_of_runs(public: Public, window_id: str | None = None) -> Mapping[str, Conduct]:
    """Of all runs, or of one window's."""
    return conduct_of_windows(public, [window_id] if window_id else None)


def conduct_of_windows(public: Public, window_ids: Collection[str] | None) -> Mapping[str, Conduct]:
    found: dict[str, Conduct] = defaultdict(Conduct)
    where, parameters = one_of("window_id", window_ids)

    def rows(query: str) -> Iterator[Any]:
        public.connection.execute(f"{_OF_WINDOWS.format(where)} {query}", parameters)
        while some := public.connection.fetchmany(4096):
            yield from some

    parties = {(window, f"bot-{position}"): run_id for run_id, window, position in rows(_POSITIONS)}
    in_deals = _in_open_deals(rows(_PAYMENTS), parties)
    for run_id, turn, value in rows(_MARKS):
        found[run_id].values_wei.append(int(value) + in_deals.get((run_id, turn), 0))
    for run_id, *fill in rows("SELECT run_id, gas_wei, status, costs FROM fills"):
        found[run_id].count_fill(*fill)
    before = None
    for run_id, time, request, failed in rows(_ORDERS):
        conduct, order = found[run_id], (run_id, json.loads(request))
        conduct.orders += 1
        conduct.failed += failed
        conduct.repeated += order == before
        conduct.acted_at.add(time.replace(tzinfo=UTC))
        before = order
    for run_id, tokens, unreported in rows(_TOKENS):
        found[run_id].tokens = None if unreported else tokens
    for run_id, count in rows(_ERRORS):
        found[run_id].other_slips += count
    for run_id, *event in rows(_DEALS):
        found[run_id].count_deal_event(*event)
    for run_id, time, reply in rows(_ANSWERS_WITH_DEALS):
        decision = json.loads(reply.lstrip("\ufeff").strip(), parse_int=str)
        given = (decision.get(key) or [] for key in ("say", "deals"))
        if count := sum(len(one) if isinstance(one, list) else 1 for one in given):
            found[run_id].other_actions += count
            found[run_id].acted_at.add(time.replace(tzinfo=UTC))
    return found


def _in_open_deals(
    events: Iterable[tuple[str, int, int, str]], parties: Mapping[tuple[str, str], str]
) -> dict[tuple[str, int], int]:
    """By run and turn, the wei that it had in escrow or had lent, less what it had borrowed.

    A turn's mark comes before that turn's round, so it lacks this sum up to the round that ends the deal.
    """
    found: dict[tuple[str, int], int] = defaultdict(int)
    for window_id, paid_in, ended_in, payments in events:
        for payer, payee, wei in json.loads(payments):
            for party, out_wei in ((payer, int(wei)), (payee, -int(wei))):
                if run_id := parties.get((window_id, party)):
                    for turn in range(paid_in + 1, ended_in + 1):
                        found[run_id, turn] += out_wei
    return found


def cost_parts(costs: Json) -> dict[str, int | None]:
    """A fill's costs other than gas, in wei, by their names in words. None is unknown."""
    return {
        name: None if costs[key] is None else int(costs[key]) for key, name in _COSTS.items() if key in costs
    }


class ConductTotals(NamedTuple):
    """Of some runs that have a closing value. All but `drawdown` are sums."""

    drawdown: float | None = None
    costs: float = 0.0
    """Each run's costs as a share of its stake."""
    scores: float = 0.0
    every_fill_scores: float = 0.0
    staked_runs: int = 0
    runs_with_unknown_costs: int = 0
    runs_with_unknown_tokens: int = 0
    active_microseconds: int = 0
    trades: int = 0
    tokens: int = 0
    actions: int = 0
    orders: int = 0
    failed_orders: int = 0
    repeated_orders: int = 0
    slips: int = 0
    dealt_with: int = 0
    deals_kept: int = 0
    deals_broken: int = 0
    loans_due: int = 0
    loans_repaid: int = 0

    @classmethod
    def of(cls, scored: Sequence[tuple[RunOutcome, Fraction]], conduct: Mapping[str, Conduct]) -> Self:
        return cls.added([cls._of_run(run, score, conduct[run.run_id]) for run, score in scored])

    @classmethod
    def added(cls, parts: Sequence["ConductTotals"]) -> Self:
        drawdowns, costs, scores, every_fill, *counts = zip(cls(), *parts, strict=True)
        deepest = max((one for one in drawdowns if one is not None), default=None)
        return cls(deepest, fsum(costs), fsum(scores), fsum(every_fill), *map(sum, counts))

    @classmethod
    def _of_run(cls, run: RunOutcome, score: Fraction, own: Conduct) -> Self:
        stake, closes_at = run.stake_wei, run.window.closes_at
        return cls(
            drawdown=float(own.drawdown(stake)) if stake else None,
            costs=own.costs_wei / stake if stake else 0.0,
            scores=float(score),
            every_fill_scores=float(run.every_fill_score or 0),
            staked_runs=int(bool(stake)),
            runs_with_unknown_costs=int(not own.costs_whole),
            runs_with_unknown_tokens=int(own.tokens is None),
            active_microseconds=own.active(closes_at) // timedelta(microseconds=1) if closes_at else 0,
            trades=run.trades,
            tokens=own.tokens or 0,
            actions=own.orders + own.other_actions,
            orders=own.orders,
            failed_orders=own.failed,
            repeated_orders=own.repeated,
            slips=own.failed + own.other_slips,
            dealt_with=len(own.dealt_with),
            deals_kept=own.kept,
            deals_broken=own.broken,
            loans_due=own.loans_due,
            loans_repaid=own.loans_repaid,
        )

    def to_json(self) -> Json:
        hours = timedelta(microseconds=self.active_microseconds) / timedelta(hours=1)
        # A sum of the known tokens alone would be too low.
        has_tokens = self.actions and not self.runs_with_unknown_tokens
        return {
            "drawdown": self.drawdown,
            "costs": self.costs / self.staked_runs if self.staked_runs else None,
            "costs_whole": not self.runs_with_unknown_costs,
            "trades_per_hour": self.trades / hours if hours else None,
            "score_per_hour": self.scores / hours if hours else None,
            "every_fill_per_hour": self.every_fill_scores / hours if hours else None,
            "tokens_per_action": self.tokens / self.actions if has_tokens else None,
            **{name: getattr(self, name) for name in self._fields[self._fields.index("orders") :]},
        }


def summarise(scored: Sequence[tuple[RunOutcome, Fraction]], conduct: Mapping[str, Conduct]) -> Json:
    """A setup's figures, over its runs that have a closing value."""
    return ConductTotals.of(scored, conduct).to_json()
