"""How each run traded: figures shown beside a score, and never blended into one."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from itertools import pairwise
from statistics import fmean
from typing import Any

from canonical import Json
from prereg import RunOutcome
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
_ONE_WINDOW = "WITH runs AS (FROM runs WHERE window_id = $1), " + ", ".join(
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
    found: dict[str, Conduct] = defaultdict(Conduct)

    def rows(query: str) -> Iterator[Any]:
        public.connection.execute(*((_ONE_WINDOW + query, [window_id]) if window_id else (query,)))
        while some := public.connection.fetchmany(4096):
            yield from some

    parties = {(window, f"bot-{position}"): run_id for run_id, window, position in rows(_POSITIONS)}
    in_deals = _in_open_deals(rows(_PAYMENTS), parties)
    for run_id, turn, value in rows(_MARKS):
        found[run_id].values_wei.append(int(value) + in_deals.get((run_id, turn), 0))
    for run_id, gas_wei, status, costs in rows("SELECT run_id, gas_wei, status, costs FROM fills"):
        parts = list(cost_parts(json.loads(costs)).values()) if status == "filled" else []
        found[run_id].costs_wei += int(gas_wei) + sum(part or 0 for part in parts)
        found[run_id].costs_whole &= None not in parts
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


def summarise(scored: Sequence[tuple[RunOutcome, Fraction]], conduct: Mapping[str, Conduct]) -> Json:
    """A setup's figures, over its runs that have a closing value."""
    runs, own = [run for run, _ in scored], [conduct[run.run_id] for run, _ in scored]
    staked = [(one, run.stake_wei) for run, one in zip(runs, own, strict=True) if run.stake_wei]
    spans = (conduct[run.run_id].active(run.window.closes_at) for run in runs if run.window.closes_at)
    hours, orders = sum(spans, timedelta()) / timedelta(hours=1), sum(one.orders for one in own)
    tokens, actions = _total(one.tokens for one in own), orders + sum(one.other_actions for one in own)
    return {
        "drawdown": max((float(one.drawdown(stake)) for one, stake in staked), default=None),
        "costs": fmean(one.costs_wei / stake for one, stake in staked) if staked else None,
        "costs_whole": all(one.costs_whole for one in own),
        "trades_per_hour": sum(run.trades for run in runs) / hours if hours else None,
        "score_per_hour": sum(float(score) for _, score in scored) / hours if hours else None,
        "every_fill_per_hour": sum(float(run.every_fill_score or 0) for run in runs) / hours
        if hours
        else None,
        "tokens_per_action": tokens / actions if actions and tokens is not None else None,
        "orders": orders,
        "failed_orders": sum(one.failed for one in own),
        "repeated_orders": sum(one.repeated for one in own),
        "slips": sum(one.failed + one.other_slips for one in own),
        "dealt_with": sum(len(one.dealt_with) for one in own),
        "deals_kept": sum(one.kept for one in own),
        "deals_broken": sum(one.broken for one in own),
        "loans_due": sum(one.loans_due for one in own),
        "loans_repaid": sum(one.loans_repaid for one in own),
    }


def _total(counts: Iterable[int | None]) -> int | None:
    """The sum, or None if any value is unknown. A sum of the known values alone would be too low."""
    listed = list(counts)
    return None if None in listed else sum(count or 0 for count in listed)
