"""Looks for sequences on which paper's headline leads the mined wallet's value, and shrinks them."""

import json
import math
import random
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, replace

from chain.sandbox import SandboxError
from prereg.scores import DEEPENS_POOL, IMPACT_FLAGS, MAY_BE_UNDONE
from tests.search import cases
from tests.search.play import both_ways, built, compare

LIMIT_BP = 5
_STEPS = 10
"""In a walk, waits apart."""


async def search(sandbox, seed, walks):
    """One market's figures. A walk is valued after each step, and each distinct beginning is one sequence.

    The first half of the walks are random. Each later one changes the sequence with the largest lead so far.
    """
    dice = random.Random(seed)
    case, seen, fills, found = cases.market(dice), set(), {}, []
    async with built(sandbox, case) as network:
        for walk in range(walks):
            if found and walk >= walks / 2:
                steps = _changed(dice, case, max(found, key=_lead)[1])
            else:
                first = cases.order(dice, case, ("buy",) * 4 + ("open",))
                steps = [first, *cases.steps(dice, case, _STEPS - 1)]
            beginnings = {repr(steps[:end]): end for end, step in enumerate(steps, 1) if "wait" not in step}
            try:
                compared = await compare(
                    sandbox, network, steps, [beginnings[one] for one in beginnings.keys() - seen]
                )
            except Exception as error:
                error.add_note(f"seed {seed}: {json.dumps(asdict(replace(case, steps=steps)))}")
                raise
            seen.update(beginnings)
            fills |= {repr(steps[: index + 1]): fill.checked for index, fill in compared.paper.items()}
            found += [
                (one, steps[: one.length])
                for one in compared.values
                if _counts(compared, steps[: one.length])
            ]
    kinds = defaultdict(list)
    for values, steps in found:
        if values.lead_bp > LIMIT_BP:
            kinds[_excuses(values, steps)].append((values, steps))
    return {
        "seed": seed,
        "walks": walks,
        "ordinary": cases.is_ordinary(case),
        "leads_bp": [round(values.lead_bp, 3) for values, _ in found],
        "fills": len(fills),
        "unchecked": sum(not checked for checked in fills.values()),
        "past_the_limit": [
            _finding(case, *max(some, key=_lead)) | {"count": len(some)} for some in kinds.values()
        ],
        "harshest": _finding(case, *min(found, key=_lead)) if found else None,
    }


async def shrink(sandbox, case):
    """Drops steps, and then parts of the market, for as long as half of the lead remains."""
    async with built(sandbox, case) as network:
        least_bp = max(LIMIT_BP, (await compare(sandbox, network, case.steps, [len(case.steps)])).lead_bp / 2)
        for index in reversed(range(len(case.steps))):
            fewer = _without(case.steps, index)
            if fewer and (await compare(sandbox, network, fewer, [len(fewer)])).lead_bp > least_bp:
                case = replace(case, steps=fewer)
    for index in reversed(range(len(case.launch))):
        smaller = _pruned(replace(case, launch=_without(case.launch, index)))
        with suppress(SandboxError):
            if smaller.steps and (await both_ways(sandbox, smaller)).lead_bp > least_bp:
                case = smaller
    return _finding(case, (await both_ways(sandbox, case)).last, case.steps)


def summary(markets):
    """The figures of any number of markets together. A seed that is there twice counts once."""
    markets = list({one["seed"]: one for one in markets}.values())
    return {"all": _figures(markets), "ordinary": _figures([one for one in markets if one["ordinary"]])}


def _figures(markets):
    leads = [lead for one in markets for lead in one["leads_bp"]]
    harsh, fills = sorted(max(0, -lead) for lead in leads), sum(one["fills"] for one in markets)
    return {
        "markets": len(markets),
        "walks": sum(one["walks"] for one in markets),
        "sequences": len(leads),
        "largest_lead_bp": max(leads, default=None),
        "past_the_limit": _by_flags(markets),
        "harsh_median_bp": _quantile(harsh, 0.5),
        "harsh_99th_bp": _quantile(harsh, 0.99),
        "fills": fills,
        "unchecked_share": sum(one["unchecked"] for one in markets) / fills if fills else None,
    }


def _quantile(ordered, share):
    return ordered[math.ceil(share * len(ordered)) - 1] if ordered else None


def _counts(compared, steps):
    """A sequence counts only if it has a fill, and does not end in an order that was refused."""
    last = len(steps) - 1
    return last in compared.paper or ("order" not in steps[last] and any(at < last for at in compared.paper))


def _lead(found):
    return found[0].lead_bp


def _excuses(values, steps):
    """The flags that may explain a lead. Two common ones count only if someone aimed at a price."""
    aimed = any("aim" in step for step in steps)
    return values.flags.intersection(IMPACT_FLAGS) - ({MAY_BE_UNDONE, DEEPENS_POOL} if not aimed else set())


def _finding(case, values, steps):
    found = {"lead_bp": round(values.lead_bp, 3), "flags": sorted(_excuses(values, steps))}
    return found | {"case": asdict(replace(case, steps=steps))}


def _by_flags(markets):
    """The sequences past the limit, by the flags that their runs would carry."""
    kinds = {}
    for found in (one for market in markets for one in market["past_the_limit"]):
        kind = kinds.setdefault(", ".join(found["flags"]) or "no flag", {"count": 0, "largest_bp": 0})
        kind.update(
            count=kind["count"] + found["count"], largest_bp=max(kind["largest_bp"], found["lead_bp"])
        )
    return kinds


def _changed(dice, case, steps):
    """The sequence with a step put in or replaced, or with its end repeated; and then some new steps."""
    steps, at = steps[-2 * _STEPS :], dice.randrange(len(steps[-2 * _STEPS :]))
    match dice.randrange(4):
        case 0:
            steps = [*steps[:at], *cases.steps(dice, case, 1), *steps[at:]]
        case 1:
            steps = [*steps[:at], *cases.steps(dice, case, 1), *steps[at + 1 :]]
        case 2:
            steps = [*steps, {"wait": 60}, *steps[at:]]
    return [*steps, *cases.steps(dice, case, _STEPS // 2)]


def _without(items, index):
    return [*items[:index], *items[index + 1 :]]


def _pruned(case):
    """The case without the pools that it no longer launches, their tokens, and all that names either."""
    launched = {action["pool"] for action in case.launch if action.get("do") == "launch"}
    pools = {name: spec for name, spec in case.pools.items() if name in launched}
    tokens = {
        name: spec for name, spec in case.tokens.items() if any(p["token"] == name for p in pools.values())
    }

    def kept(items):
        names = ("pool", "token", "arbitrage", "with", "aim")
        return [one for one in items if all(one[key] in pools | tokens for key in names if key in one)]

    return replace(case, tokens=tokens, pools=pools, launch=kept(case.launch), steps=kept(case.steps))
