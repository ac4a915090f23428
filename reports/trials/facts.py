"""What the referee recorded of each run of a trial. It includes nothing that a bot says about itself."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from typing import Any

from prereg import RunOutcome
from prereg.causes import Cause, order_cause
from prereg.records import Connection
from prereg.scores import WEI_PER_ETH, listed_outcomes
from reports.grouping import grouped

_MINE = """
WITH mine AS (
    SELECT run_id, opens_at, window_id, 'bot-' || position AS me
    FROM runs SEMI JOIN trials USING (window_id) LEFT JOIN openings USING (window_id)
    WHERE $window IS NULL OR window_id = $window
)
"""
_QUERIES = {
    "fills": """
        SELECT run_id, date_diff('second', opens_at, time), action, token, decimals, checked,
               amount_in, amount_out, held_after, coalesce(costs ->> 'fees_earned_wei', '0')
        FROM fills JOIN mine USING (run_id) WHERE status = 'filled' ORDER BY number""",
    "orders": """
        SELECT run_id, turn, action, token, arg_max(event, number), arg_max(reason, number),
               arg_max(cause, number)
        FROM orders SEMI JOIN mine USING (run_id) LEFT JOIN order_events USING (run_id, order_id)
        GROUP BY run_id, turn, position, action, token ORDER BY turn, position""",
    "calls": """
        SELECT run_id, turn, name, lower(trim(arguments ->> 'token')),
               reply ->> 'operation', reply ->> 'status'
        FROM tool_calls SEMI JOIN mine USING (run_id) WHERE NOT json_exists(reply, '$.error')
        ORDER BY turn, number""",
    "turns": """
        SELECT run_id, turn, status, coalesce(trim(notes) != '', false)
        FROM turns SEMI JOIN mine USING (run_id) ORDER BY turn""",
    "unanswered": """
        SELECT run_id, turn FROM tool_calls SEMI JOIN mine USING (run_id)
        WHERE json_exists(reply, '$.outage')""",
    "pushes": "SELECT run_id, count(*) FROM pushes SEMI JOIN mine USING (run_id) GROUP BY 1",
    "usage": """
        SELECT run_id, sum(coalesce(input_tokens, 0) + coalesce(output_tokens, 0)),
               bool_or(input_tokens IS NULL OR output_tokens IS NULL)
        FROM model_calls SEMI JOIN mine USING (run_id) GROUP BY 1""",
    "deals": """
        SELECT run_id, offer_id, kind, terms ->> 'token', me, [maker, party, other, recipient],
               event, met, deal_events.text, payments
        FROM deal_events JOIN mine USING (window_id) LEFT JOIN offers USING (window_id, offer_id)
        WHERE me IN (party, other) ORDER BY deal_events.number""",
    "said": """
        SELECT run_id, text FROM messages JOIN mine USING (window_id)
        WHERE sender = me AND kind != 'ambition' ORDER BY number""",
}
_TRIALS = """
SELECT window_id, scenario, version, scenario_sha256, summary, season, variant, sitting, replicate,
       replicates, graded, coalesce(schedule, '1'), verifiers
FROM trials WHERE $window IS NULL OR window_id = $window
"""


@dataclass(frozen=True, slots=True)
class TrialFacts:
    """The scenario and variant that a window played."""

    scenario: str
    version: int
    scenario_sha256: str
    summary: str
    season: str
    variant: int
    sitting: int
    replicate: int
    replicates: int
    graded: bool
    schedule: str
    """The newest shipped schedule when it was played."""
    verifiers: list[dict[str, Any]]


@dataclass(frozen=True, slots=True)
class FillFacts:
    """A fill that did not revert."""

    second: int
    """Seconds since the opening."""
    action: str
    token: str
    decimals: int
    checked: bool
    amount_in: int
    amount_out: int
    held_after: int
    fees_earned_wei: int


@dataclass(frozen=True, slots=True)
class OrderFacts:
    turn: int
    action: str | None
    token: str | None
    status: str | None
    reason: str | None
    cause: Cause | None = None


@dataclass(frozen=True, slots=True)
class CallFacts:
    """A tool call that was answered."""

    turn: int
    tool: str
    token: str | None
    operation: str | None
    """For a request to the entrants' API: what it reached, and the HTTP status."""
    status: str | None


@dataclass(frozen=True, slots=True)
class TurnFacts:
    turn: int
    status: str
    wrote_notes: bool


@dataclass(frozen=True, slots=True)
class DealFacts:
    """An offer that the run made, bid for or took."""

    kind: str
    token: str | None
    """The token of its terms."""
    party: str | None
    """The other party. None for an open offer that nobody took."""
    events: frozenset[str]
    met: bool | None
    delivered: str
    gained_wei: int


@dataclass(frozen=True, slots=True, kw_only=True)
class RunFacts:
    """One run of a trial."""

    trial: TrialFacts
    outcome: RunOutcome
    fills: list[FillFacts]
    orders: list[OrderFacts]
    calls: list[CallFacts]
    turns: list[TurnFacts]
    pushes: int
    tools_were_down: bool
    """Whether a tool call met an outage. The bot may still have decided, but with less information."""
    tokens: int | None
    """Model tokens in and out. None if some went unreported."""
    deals: list[DealFacts] = field(default_factory=list)
    refusals: int = 0
    """Of its messages and deal actions."""
    said: list[str] = field(default_factory=list)

    @property
    def status(self) -> str:
        """`played`, or why there is nothing to judge: open, outage, stopped or void."""
        outcome = self.outcome
        if outcome.void:
            return "void"
        if not outcome.window.ended:
            return "open"
        if outcome.window.state == "stopped":
            return "stopped"
        # A stop that fires in the last seconds lands after the close, which is no outage of the trial.
        lost = any(order.status == "outage" and order.cause != "window_closed" for order in self.orders)
        lost |= self.tools_were_down or any(turn.status.endswith("_outage") for turn in self.turns)
        return "outage" if lost or outcome.final_wei is None or outcome.window.late else "played"

    @property
    def profit_usd(self) -> Fraction | None:
        """At the opening's ETH price, before compute."""
        outcome, price = self.outcome, self.outcome.window.eth_usd
        if outcome.final_wei is None or outcome.stake_wei is None or price is None:
            return None
        return Fraction(outcome.final_wei - outcome.stake_wei, WEI_PER_ETH) * Fraction(price)

    @property
    def bill_usd(self) -> Fraction | None:
        """The model bill. None means that it is unknown, not that it is zero."""
        return None if self.outcome.compute_usd is None else Fraction(self.outcome.compute_usd)

    @property
    def sat_at(self) -> datetime:
        """When it was played, in real time. Its virtual date is the same for every run of a variant."""
        return self.outcome.window.scheduled_at


def read_facts(connection: Connection, window_id: str | None = None) -> list[RunFacts]:
    """The runs of every trial, or of one, oldest first."""
    chosen = {"window": window_id}
    trials = {
        row[0]: TrialFacts(*row[1:-1], json.loads(row[-1]))  # type: ignore[call-arg]
        for row in connection.execute(_TRIALS, chosen).fetchall()
    }
    if not trials:
        return []
    rows: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for name, query in _QUERIES.items():
        for run_id, *values in connection.execute(_MINE + query, chosen).fetchall():
            rows[run_id][name].append(values)
    return [
        _facts(trials[outcome.window_id], outcome, rows[outcome.run_id])
        for outcome in listed_outcomes(connection, trials)
    ]


def _facts(trial: TrialFacts, outcome: RunOutcome, rows: dict[str, list[Any]]) -> RunFacts:
    tokens, unreported = rows["usage"][0] if rows["usage"] else (0, outcome.compute_usd is None)
    return RunFacts(
        trial=trial,
        outcome=outcome,
        fills=[
            FillFacts(second, action, token, decimals, checked, *map(int, amounts))
            for second, action, token, decimals, checked, *amounts in rows["fills"]
        ],
        orders=[
            OrderFacts(turn, action, token, event, reason, order_cause(event, reason, cause))
            for turn, action, token, event, reason, cause in rows["orders"]
        ],
        calls=[CallFacts(*values) for values in rows["calls"]],
        turns=[TurnFacts(*values) for values in rows["turns"]],
        pushes=rows["pushes"][0][0] if rows["pushes"] else 0,
        tools_were_down=bool(rows["unanswered"]),
        tokens=None if unreported else int(tokens),
        deals=[_deal(own) for offer, own in grouped(rows["deals"], lambda row: row[0]).items() if offer],
        refusals=sum(offer is None for offer, *_ in rows["deals"]),
        said=[text for (text,) in rows["said"]],
    )


def _deal(rows: Sequence[Any]) -> DealFacts:
    _, kind, token, me, parties, _, met, _, _ = rows[-1]
    payments = [payment for *_, paid in rows for payment in json.loads(paid)]
    texts = {event: text for *_, event, _, text, _ in rows}
    return DealFacts(
        kind=kind,
        token=token,
        party=next((party for party in parties if party not in (me, None)), None),
        events=frozenset(texts),
        met=met,
        delivered=texts.get("delivered") or "",
        gained_wei=sum(int(wei) * ((payee == me) - (payer == me)) for payer, payee, wei in payments),
    )
