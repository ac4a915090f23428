"""The one definition of a run's score and status."""

from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal, TypeAlias

from prereg.markets import SELF_DEALING, UNKNOWN_BEHAVIOUR
from prereg.records import Connection, aliases, void_reasons
from prereg.stored_windows import Window, listed_windows, one_of

Status: TypeAlias = Literal[
    "scheduled", "running", "finished", "disqualified", "not_sat", "stopped", "skipped", "unvalued", "void"
]

WEI_PER_ETH = 10**18
MAY_BE_UNDONE = "impact_may_be_undone"
DEEPENS_POOL = "position_deepens_pool"
IMPACT_FLAGS = ("impact_may_spread", "tax_may_be_sold", "larger_than_pool", MAY_BE_UNDONE, DEEPENS_POOL)
"""Each names a reaction to a run's trades that paper leaves out. All but the last come from its fills."""
_UNDOABLE_BP = 2
"""Of the stake. The amount is an estimate, so this leaves room below the 5 bp that paper may lead by."""
_PLACES = 18

_RUNS = """
WITH {}, chosen AS (SELECT * FROM runs WHERE {}), closed AS (
    SELECT run_id, cash_wei, value_wei, every_fill_wei, unmoved_wei, json_array_length(holdings) AS holdings,
           list_sum(json_extract_string(marks.holdings, '$[*].undoable_wei')::HUGEINT[]) AS undoable_held
    FROM marks SEMI JOIN chosen USING (run_id) WHERE closing
), filled AS (
    SELECT run_id, count(*) FILTER (status = 'filled') AS trades,
           sum((costs ->> 'undoable_wei')::HUGEINT) AS undoable_filled,
           bool_or(json_contains(flags, to_json($unknown))) AS unknown_behaviour,
           list_distinct(flatten(list(from_json(flags, '["VARCHAR"]')))) AS fill_flags
    FROM fills SEMI JOIN chosen USING (run_id) GROUP BY 1
), lost AS (
    SELECT run_id, count(DISTINCT order_id) AS outage_orders
    FROM order_events SEMI JOIN chosen USING (run_id) WHERE event = 'outage' GROUP BY 1
), taken AS (
    SELECT run_id, count(*) AS turns, count(*) FILTER (ends_with(status, '_outage')) AS outage_turns,
           count(*) FILTER (status = 'bot_error') AS error_turns
    FROM turns SEMI JOIN chosen USING (run_id) WHERE turn > 0 GROUP BY 1
), called AS (
    SELECT run_id, count(*) AS calls, sum(cost_usd) AS priced_usd, bool_or(self_reported) AS self_reported,
           count(*) FILTER (cost_usd IS NULL) AS unpriced_calls,
           list(DISTINCT model_served) FILTER (model_served IS NOT NULL) AS served
    FROM model_calls SEMI JOIN chosen USING (run_id) GROUP BY 1
), silent AS (
    SELECT run_id, count(*) AS silent_turns
    FROM turns SEMI JOIN chosen USING (run_id) ANTI JOIN model_calls USING (run_id, turn)
    WHERE status IN ('decided', 'bot_error') AND error IS DISTINCT FROM 'dollar_cap' GROUP BY 1
), moved AS (
    SELECT run_id, bool_or(kind = 'block_changed') AS block_changed,
           bool_or(kind = $unknown) AS found_unknown, bool_or(kind = $self_dealing) AS self_dealing
    FROM incidents JOIN fills USING (order_id) GROUP BY 1
)
SELECT run_id, window_id, position, chosen.name, role, "copy", setup_id, chosen.harness_sha256,
       harnesses.kind, model, self_run, closed.* EXCLUDE (run_id), trades, unknown_behaviour, outage_orders,
       taken.* EXCLUDE (run_id), called.* EXCLUDE (run_id), silent_turns, moved.* EXCLUDE (run_id),
       fill_flags, undoable_filled
FROM chosen
LEFT JOIN setups USING (setup_id)
LEFT JOIN harnesses ON harnesses.harness_sha256 = chosen.harness_sha256
LEFT JOIN closed USING (run_id) LEFT JOIN filled USING (run_id) LEFT JOIN lost USING (run_id)
LEFT JOIN taken USING (run_id) LEFT JOIN called USING (run_id) LEFT JOIN silent USING (run_id)
LEFT JOIN moved USING (run_id)
ORDER BY position
"""
# These names hide the whole tables from that query. The range lets DuckDB skip most of each unread.
_IN_RANGE = ", ".join(
    f"{table} AS NOT MATERIALIZED (FROM {table} WHERE run_id BETWEEN $first AND $last)"
    for table in ("marks", "fills", "order_events", "turns", "model_calls")
)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunOutcome:
    """One run's result so far. Its network, rules, purpose and times are in `window`."""

    run_id: str
    window: Window
    position: int
    name: str
    role: str
    copy: int
    setup_id: str
    harness_sha256: str
    model: str | None
    alias: str | None
    """The model's newest name, if a record renamed it."""
    served_models: tuple[str, ...]
    self_reported: bool
    """Whether the usage was reported by the bot instead of being measured by the referee."""
    final_wei: int | None
    """The closing value without unchecked amounts. None while the window is open, or if it is unvalued."""
    every_fill_wei: int | None
    unmoved_wei: int | None
    cash_wei: int | None
    """Checked cash at the close: what the book is worth for certain. None without a closing mark."""
    holdings: int
    """How many holdings the closing mark had to price."""
    compute_usd: Decimal | None
    """The model bill so far. None means that it is unknown, not that it is zero."""
    priced_usd: Decimal
    """The part of the bill that is known."""
    trades: int
    """The number of filled orders. A reverted order is not counted."""
    turns: int
    """Trading turns that have ended. The counts below leave out the research turn too."""
    outage_turns: int
    error_turns: int
    outage_orders: int
    block_changed: bool
    void_reason: str | None
    """Why the run, or its window, is void."""
    unknown_behaviour: bool = False
    """It traded a token whose taxes or sale the recording does not know."""
    self_dealing: bool = False
    """It has a gain that rests on one counterparty, or on depth that was there only briefly."""
    impact_flags: tuple[str, ...] = ()
    """Those of `IMPACT_FLAGS` that it has."""
    undoable_wei: int = 0
    """What its fills and closing mark gain from own impact that was carried across other people's swaps."""

    _score: Fraction | None = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        # A board reads each run's score many times, and a fraction is slow to make.
        object.__setattr__(self, "_score", self.score_of(self.final_wei))

    @property
    def window_id(self) -> str:
        return self.window.window_id

    @property
    def stake_wei(self) -> int | None:
        return self.window.stake_wei

    @property
    def void(self) -> bool:
        return self.void_reason is not None

    @property
    def status(self) -> Status:
        return "void" if self.void else self.unvoided_status

    @property
    def unvoided_status(self) -> Status:
        """The status that it would have without a void."""
        if self.window.state != "closed":
            return self.window.state
        if self.final_wei is None:
            return "unvalued"
        if self.trades:
            return "finished"
        # Lost turns make a run `not_sat` only if they are at least half of its turns.
        if self.outage_orders or (self.outage_turns and 2 * self.outage_turns >= self.turns):
            return "not_sat"
        return "disqualified" if self.window.rules.get("must_trade", True) else "finished"

    @property
    def ranked(self) -> bool:
        """Whether the run is ranked on boards. Unranked runs still count in means and evidence."""
        return self.status == "finished" and not self.window.late

    @property
    def flags(self) -> tuple[str, ...]:
        raised = {
            "late": self.window.late,
            "no_control": self.window.no_control,
            "stopped": self.window.state == "stopped",
            "void": self.void,
            "block_changed": self.block_changed,
            UNKNOWN_BEHAVIOUR: self.unknown_behaviour,
            SELF_DEALING: self.self_dealing,
        }
        return (*(flag for flag, up in raised.items() if up), *self.impact_flags)

    @property
    def compute_wei(self) -> int | None:
        return None if self.compute_usd is None else self.usd_to_wei(self.compute_usd)

    @property
    def after_compute_wei(self) -> int | None:
        cost = self.compute_wei
        return None if self.final_wei is None or cost is None else self.final_wei - cost

    @property
    def score(self) -> Fraction | None:
        """Final value / stake - 1, in ETH. Holding ETH scores exactly 0."""
        return self._score

    @property
    def every_fill_score(self) -> Fraction | None:
        return self._score if self.every_fill_wei == self.final_wei else self.score_of(self.every_fill_wei)

    @property
    def after_compute_score(self) -> Fraction | None:
        return self._score if self.compute_usd == 0 else self.score_of(self.after_compute_wei)

    def score_of(self, value_wei: int | None) -> Fraction | None:
        """The score that this run would have with that final value."""
        stake = self.stake_wei
        return None if value_wei is None or not stake else Fraction(value_wei - stake, stake)

    def usd_to_wei(self, dollars: Decimal) -> int | None:
        """A cost at the window's opening price, rounded up. None before the opening."""
        if not (price := self.window.eth_usd):
            return None
        (cost, cost_scale), (eth, eth_scale) = dollars.as_integer_ratio(), price.as_integer_ratio()
        return -(-cost * eth_scale * WEI_PER_ETH // (cost_scale * eth))

    def to_json(self) -> dict[str, Any]:
        """The run as commands print it. Amounts and scores are decimal strings."""
        wei = ("stake_wei", "final_wei", "every_fill_wei", "unmoved_wei", "compute_wei", "after_compute_wei")
        scores = ("score", "every_fill_score", "after_compute_score")
        return {
            "run": self.run_id,
            "window": self.window_id,
            "name": self.name,
            "role": self.role,
            "copy": self.copy,
            "harness_sha256": self.harness_sha256,
            "status": self.status,
            **{key: None if (amount := getattr(self, key)) is None else str(amount) for key in wei},
            **{key: decimal_text(getattr(self, key)) for key in (*scores, "compute_usd")},
            "ranked": self.ranked,
            "flags": list(self.flags),
            "undoable_wei": str(self.undoable_wei),
            "void_reason": self.void_reason,
            "trades": self.trades,
            "outage_turns": self.outage_turns,
            "error_turns": self.error_turns,
            "position": self.position,
            "setup_id": self.setup_id,
            "model": self.model,
            "alias": self.alias,
            "served_models": list(self.served_models),
            "self_reported": self.self_reported,
            "network": self.window.network,
            "sandbox": self.window.sandbox,
            "market_kind": self.window.market_kind,
            "masked": self.window.masked,
            "generator": self.window.generator,
            "planted_edge": self.window.planted_edge,
            "rules_sha256": self.window.rules_sha256,
            "purpose": self.window.purpose,
        }


def outcomes(
    connection: Connection, *, window_id: str | None = None, run_id: str | None = None
) -> list[RunOutcome]:
    """The results of all runs, of one window's runs or of one run, ordered by window and position."""
    return listed_outcomes(connection, None if window_id is None else [window_id], run_id)


def listed_outcomes(
    connection: Connection, window_ids: Collection[str] | None, run_id: str | None = None
) -> list[RunOutcome]:
    kinds = {"unknown": UNKNOWN_BEHAVIOUR, "self_dealing": SELF_DEALING}
    where, parameters = one_of("window_id", window_ids)
    if run_id is not None:
        where, parameters = f"{where} AND run_id = $run", parameters | {"run": run_id}
    query = f"SELECT min(run_id), max(run_id) FROM runs WHERE {where}"
    ((first, last),) = connection.execute(query, parameters).fetchall()
    parameters |= {"first": first, "last": last, **kinds}
    cursor = connection.execute(_RUNS.format(_IN_RANGE, where), parameters)
    names = [column[0] for column in cursor.description]
    rows = [dict(zip(names, values, strict=True)) for values in cursor.fetchall()]
    if not rows:
        return []
    known = listed_windows(connection, [rows[0]["window_id"]] if run_id else window_ids)
    by_id = {window.window_id: window for window in known}
    order = {window.window_id: place for place, window in enumerate(known)}
    voids, renamed = void_reasons(connection, "run"), aliases(connection)
    rows.sort(key=lambda row: order[row["window_id"]])
    return [_outcome(row, by_id[row["window_id"]], voids, renamed) for row in rows]


def undoable_flags(undoable_wei: int, stake_wei: int) -> list[str]:
    """The flag of a run that gains so much from impact which others might have undone, if it has one."""
    return [MAY_BE_UNDONE] * (undoable_wei * 10_000 > _UNDOABLE_BP * stake_wei)


def decimal_text(number: Fraction | Decimal | int | None) -> str | None:
    """A number to 18 places, with no exponent and no trailing zeros."""
    if number is None:
        return None
    top, bottom = number.as_integer_ratio()
    units = round(Fraction(top * 10**_PLACES, bottom))
    whole, rest = divmod(abs(units), 10**_PLACES)
    return f"{'-' if units < 0 else ''}{whole}.{rest:0{_PLACES}d}".rstrip("0").rstrip(".")


def _outcome(
    row: dict[str, Any], window: Window, voids: dict[str, str], renamed: dict[str, str]
) -> RunOutcome:
    def closing(column: str) -> int | None:
        return int(row[column]) if window.ended and row[column] is not None else None

    priced_usd = row["priced_usd"] or Decimal(0)
    undoable_wei = (row["undoable_filled"] or 0) + (row["undoable_held"] or 0)
    flags = [*(row["fill_flags"] or ()), *undoable_flags(undoable_wei, window.stake_wei or 0)]
    return RunOutcome(
        run_id=row["run_id"],
        window=window,
        position=row["position"],
        name=row["name"],
        role=row["role"],
        copy=row["copy"],
        setup_id=row["setup_id"],
        harness_sha256=row["harness_sha256"],
        model=row["model"],
        alias=renamed.get(row["model"]),
        served_models=tuple(sorted(row["served"] or ())),
        self_reported=bool(row["self_reported"] or row["self_run"]),
        final_wei=closing("value_wei"),
        every_fill_wei=closing("every_fill_wei"),
        unmoved_wei=closing("unmoved_wei"),
        cash_wei=closing("cash_wei"),
        holdings=row["holdings"] or 0,
        compute_usd=priced_usd if _is_priced(row) else None,
        priced_usd=priced_usd,
        trades=row["trades"] or 0,
        turns=row["turns"] or 0,
        outage_turns=row["outage_turns"] or 0,
        error_turns=row["error_turns"] or 0,
        outage_orders=row["outage_orders"] or 0,
        impact_flags=tuple(flag for flag in IMPACT_FLAGS if flag in flags),
        undoable_wei=undoable_wei,
        unknown_behaviour=bool(row["unknown_behaviour"] or row["found_unknown"]),
        self_dealing=bool(row["self_dealing"]),
        block_changed=bool(row["block_changed"]),
        void_reason=voids.get(row["run_id"], window.void_reason),
    )


def _is_priced(row: dict[str, Any]) -> bool:
    if row["unpriced_calls"]:
        return False
    if row["kind"] == "builtin":
        return True
    if row["model"] is None and not row["calls"]:
        # An operator's bot that names no model is trusted to use none. An entrant's bot is not.
        return not row["self_run"]
    # The referee makes a model harness's calls itself. Any other bot may spend in a turn and not say so.
    return bool(row["calls"]) and (row["kind"] == "model" or not row["silent_turns"])
