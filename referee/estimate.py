"""Estimates what a plan's model calls will cost, and how long its close takes. It asks no model or node."""

import math
import re
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from typing import TypedDict

from canonical import Json
from harnesses import Grant, Harness, ModelCall
from harnesses.kinds.model.prompt import compact, write_prompt
from harnesses.kinds.model.structured import decision_schema_for
from harnesses.pricing import priced
from referee.core.hashing import derive_address
from referee.core.orders import allowed_actions
from referee.core.rules import Rules
from referee.core.units import format_duration
from referee.networks import SANDBOX, read_profile
from referee.plan import Plan, PlanEntry
from referee.window.views import offer

CALLS_WITH_TOOLS, TOOL_REPLY_TOKENS, ANSWER_TOKENS = 3, 1000, 300
"""What is assumed of a turn: its calls if it has tools, what each round of tools adds, and each answer."""

HOLDINGS, STATE_KEPT_S = 5, 240
"""What is assumed of a close: each run's holdings, and how long the node keeps a block's state."""

_TOKEN = re.compile(r"[A-Za-z]{1,8}|[0-9]|[^\w ]{1,3}|[^\s]")


class SetupCost(TypedDict):
    """One setup's runs in one window. `usd` is None if the cost is unknown, and `unknown` then says why."""

    name: str
    model: str
    turns: int
    input_tokens: int | None
    """Of a turn's first request."""
    usd: str | None
    unknown: str | None


class CostEstimate(TypedDict):
    """`usd` is for one window, and None if any setup's cost is unknown. No `windows` means without end."""

    setups: list[SetupCost]
    usd: str | None
    windows: int | None


def estimate_cost(plan: Plan) -> CostEstimate:
    setups = [_setup_cost(plan, entry) for entry in plan.entries if entry.setup.model]
    costs = [Decimal(one["usd"]) for one in setups if one["usd"] is not None]
    usd = f"{sum(costs, Decimal(0)):f}" if len(costs) == len(setups) else None
    return CostEstimate(setups=setups, usd=usd, windows=plan.windows)


def describe_cost(estimate: CostEstimate) -> Iterator[str]:
    """Nothing for a window without models."""
    for one in estimate["setups"]:
        cost = f"about {_dollars(Decimal(one['usd']))}" if one["usd"] else f"unknown ({one['unknown']})"
        size = f", each opening with about {one['input_tokens']:,} tokens" if one["input_tokens"] else ""
        yield f"Likely cost of {one['name']}: {cost}, for {one['turns']:,} turns of {one['model']}{size}."
    if estimate["setups"] and estimate["usd"]:
        usd, windows = Decimal(estimate["usd"]), estimate["windows"]
        series = f", and {_dollars(usd * windows)} for {windows:,}" if windows and windows > 1 else ""
        yield (
            f"That is about {_dollars(usd)} a window{series}{'' if windows else ', without end'}. "
            "Long reasoning or many tool calls cost several times as much."
        )


def warn_of_close(plan: Plan) -> Iterator[str]:
    """A warning, if the node may lose the closing block's state before its rate lets every book be valued."""
    if plan.network == SANDBOX:
        return
    rpc = read_profile(plan.network).rpc
    # Each holding is sold with the run's own impact, and again in the unmoved pools.
    calls = plan.run_count * HOLDINGS * (1 + plan.rules.own_impact)
    if (seconds := calls / (rpc.requests_per_s or math.inf)) > STATE_KEPT_S:
        batched, single = (
            format_duration(timedelta(seconds=math.ceil(seconds / size))) for size in (rpc.batch_size, 1)
        )
        yield (
            f"Warning: closing {plan.run_count:,} runs of {HOLDINGS} holdings takes {calls:,} calls at one "
            f"block. At {rpc.requests_per_s:g} requests a second that is {batched}, or {single} if the node "
            "counts each call of a batch. A node may keep a block's state for only a few minutes, and books "
            "that are not valued by then are unvalued. Use fewer runs, a faster node or an archive node."
        )


def sample_turn(rules: Rules, harness: Harness) -> Json:
    """A trading turn of a usual size: a full list of made-up tokens, and one holding."""
    actions = allowed_actions(rules, harness.manifest.actions)
    tokens = [
        {
            "address": derive_address(0, place),
            "untrusted": {"symbol": "TOKEN", "name": "Sample Token"},
            "decimals": 18,
            "age_s": 12345,
            "age_is_minimum": False,
            "liquidity_eth": "3.1415926",
            "price_eth": "0.0000000027182818",
            "change_5m": "-0.012345",
            "change_1h": "0.123456",
            "volume_eth_1h": "1.4142135",
            "trades_1h": 42,
            "venues": ["v3"],
        }
        for place in range(rules.tokens.count)
    ]
    eth, token = "0.012345678901234567", tokens[0]["address"]
    bought = {"token": token, "amount": "4541234.123456789012345678"}
    holding = bought | {"value_eth": eth, "untrusted": {"symbol": "TOKEN"}, "cost_eth": eth}
    book = {"eth": eth, "spendable_eth": eth, "gas_reserve_eth": eth, "positions": [], "standing_orders": []}
    result = {"order": "t1-1", "turn": 1, "action": "buy", "status": "filled", "reason": None, "eth": eth}
    return {
        "phase": "trade",
        "turn": 2,
        "turns_left": 4,
        "time": "2027-01-01T12:10:00Z",
        "block": 1234567,
        **offer(rules, 2, actions, tokens),
        "plan": "Buy what rises, and sell it when it falls.",
        "notes": "note " * ((harness.manifest.memory or 100) // 5),
        "results": [result | bought | {"block": 1234500, "gas_eth": eth, "checked": True}],
        "book": book | {"holdings": [holding | {"entry_price_eth": "0.0000000027182818"}]},
    }


def _setup_cost(plan: Plan, entry: PlanEntry) -> SetupCost:
    harness, model, rules = entry.setup.harness, entry.setup.model or "", plan.rules
    turns = rules.turns + bool(rules.research_time)
    cost = SetupCost(
        name=entry.name, model=model, turns=turns * entry.copies, input_tokens=None, usd=None, unknown=None
    )
    if harness.kind != "model":
        return cost | {"unknown": "its own program calls the model"}
    limits = harness.manifest.limits
    cost["input_tokens"] = opening = _opening_tokens(plan, harness)
    answer = min(ANSWER_TOKENS, limits.output_tokens or ANSWER_TOKENS)
    turn_usd = Decimal(0)
    for earlier in range(min(CALLS_WITH_TOOLS, limits.tool_calls + 1) if harness.tools else 1):
        read = opening + earlier * (answer + TOOL_REPLY_TOKENS)
        call = priced(ModelCall(model_asked=model, input_tokens=read, output_tokens=answer), plan.prices)
        if call.cost_usd is None:
            return cost | {"unknown": "the model has no price; give it one under `prices`"}
        turn_usd += call.cost_usd
    run_usd = turn_usd * turns
    if rules.compute_cap_usd is not None:
        run_usd = min(run_usd, rules.compute_cap_usd + turn_usd)  # The call that passes the cap is paid.
    return cost | {"usd": f"{run_usd * entry.copies:f}"}


def _opening_tokens(plan: Plan, harness: Harness) -> int:
    """A rough count, with a token for each digit, short word and run of signs."""
    turn = sample_turn(plan.rules, harness)
    grant = Grant(run="", seed=0, seconds=plan.turn_s, limits=harness.manifest.limits, tools=harness.tools)
    texts = list(write_prompt(harness, turn, grant))
    if harness.tools or harness.manifest.structured_output:
        texts.append(compact([harness.tools, decision_schema_for(harness.manifest, turn)]))
    return sum(len(_TOKEN.findall(text)) for text in texts)


def _dollars(usd: Decimal) -> str:
    return f"${usd:,.2f}" if usd >= Decimal("0.1") or not usd else f"${Decimal(f'{usd:.2g}'):f}"
