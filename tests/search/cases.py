"""Random markets and random steps, from a seeded `random.Random`."""

from decimal import Decimal

from chain.sandbox import TOKEN_KINDS
from tests.search.play import Case

ORDINARY = ("plain", "solady", "vyper", "proxy")
_AWKWARD = sorted(
    kind
    for kind, settings in TOKEN_KINDS.items()
    if kind not in ORDINARY and not settings.keys() & {"symbol_form", "broken"}
)
_DEPTHS = ("0.1", "0.3", "1.2", "5")
_AMOUNTS = ("0.000000001", "0.001", "0.005", "0.01", "0.016", "0.03", "0.033")
_OTHERS = ("ann", "bob")


def market(dice):
    """One token or two, each in one of the shapes below. Three markets in five have only ordinary tokens."""
    case, kinds = Case({}, {}, []), ORDINARY if dice.random() < 0.6 else _AWKWARD
    for letter in "TU"[: dice.choice((1, 1, 1, 2))]:
        # The name decides the address, and so which of a pool's two assets the token is.
        token = f"{letter}{dice.randrange(100)}"
        case.tokens[token] = {"kind": dice.choice(kinds)}
        shapes = [_one_pool, _one_pool, _several_pools, _several_pools, _one_sided, _curve, _through_dollars]
        dice.choice(shapes if kinds is ORDINARY else [_pair] * 7 + shapes)(dice, case, token)
    for name, pool in case.pools.items():
        if dice.random() < 0.7:
            case.launch.append(_buy(dice, name, pool, ("0.001", "0.006", "0.08")) | {"may_revert": True})
    return case


def is_ordinary(case):
    return all(spec.get("kind", "plain") in ORDINARY for spec in case.tokens.values())


def steps(dice, case, count):
    """`count` steps that are not waits. Most orders are followed by one."""
    found = []
    for _ in range(count):
        found.append(order(dice, case) if dice.random() < 0.55 else _event(dice, case))
        if "order" in found[-1] and dice.random() < 0.5:
            found.append({"wait": dice.choice((2, 60, 60, 600))})
    return found


def order(dice, case, kinds=("buy",) * 4 + ("sell",) * 5 + ("open",) * 2 + ("close",)):
    kind, token = dice.choice(kinds), dice.choice([*case.tokens])
    if kind == "close":
        return {"order": kind}
    if kind == "sell":
        return {"order": kind, "token": token, "share": dice.choice(("1", "1", "1/2", "1/5", "9/10"))}
    step = {"order": kind, "token": token, "eth": dice.choice(_AMOUNTS)}
    ranged = any(pool["token"] == token and pool["venue"] in ("v3", "v4") for pool in case.pools.values())
    if kind == "open" and ranged and dice.random() < 0.6:
        lower, upper = dice.choice((("0.5", "2"), ("0.9", "1.1"), ("0.7", "0.98"), ("1.02", "1.5")))
        step |= {"lower": lower, "upper": upper, "eth": dice.choice(("0.0005", "0.003", "0.01"))}
    return step


def _event(dice, case):
    name = dice.choice([*case.pools])
    pool, token = case.pools[name], case.pools[name]["token"]
    choices = [
        *[_buy(dice, name, pool, ("0.001", "0.006", "0.03", "0.1", "0.5"))] * 4,
        *[{"do": "sell", "pool": name, "by": dice.choice(_OTHERS), "amount": _percent(dice)}] * 2,
        {"do": "sell", "pool": name, "by": "owner", "amount": dice.choice(("1%", "10%", "100%"))},
        {"aim": name, "times": dice.choice(("0.5", "0.98", "1.02", "1.4"))},
    ]
    if pool["venue"] == "pons":
        choices += [{"do": "graduate", "pool": name}]
    else:
        deposit = {"do": "add_liquidity", "pool": name, "depth": _in_quote(pool, dice.choice(_DEPTHS))}
        if pool["venue"] != "v2" and dice.random() < 0.4:
            deposit["range"] = dice.choice((["-10%", "+10%"], ["-50%", "-5%"], ["+5%", "+100%"]))
        choices += [{"do": "remove_liquidity", "pool": name, "share": _percent(dice)}, deposit]
    if others := [one for one, spec in case.pools.items() if spec["token"] == token and one != name]:
        choices += [{"arbitrage": name, "with": dice.choice(others)}] * 2
    kind = case.tokens[token]["kind"]
    if kind == "rebasing":
        choices += [{"do": "rebase", "token": token, "change": dice.choice(("-20%", "+30%"))}]
    if kind not in ORDINARY:
        change = dice.choice(({"sell_tax_bps": 2000}, {"sell_tax_bps": 0}, {"paused": dice.random() < 0.5}))
        choices += [{"do": "set_token", "token": token, "set": change}]
    return dice.choice(choices)


def _pair(dice, case, token):
    _launch(case, token, {"venue": "v2"}, depth=dice.choice(_DEPTHS), tokens="50%")


def _one_pool(dice, case, token):
    pool = _venue(dice)
    if pool["venue"] == "v4" and dice.random() < 0.3:
        pool["hook"] = "fee"
    ranged = {"range": ["-30%", "+50%"]} if pool["venue"] != "v2" and dice.random() < 0.3 else {}
    _launch(case, token, pool, depth=dice.choice(_DEPTHS), tokens="50%", **ranged)


def _several_pools(dice, case, token):
    depth = Decimal(dice.choice(_DEPTHS))
    for venue in dice.sample(("v2", "v3", "v4"), dice.choice((2, 2, 3))):
        size, gap = dice.choice((1, 1, 2, 10)), Decimal(dice.choice(("1", "1", "1", "1.01", "1.2")))
        _launch(case, token, _venue(dice, [venue]), depth=str(depth * gap / size), tokens=f"{20 // size}%")


def _one_sided(dice, case, token):
    _launch(case, token, _venue(dice, ("v3", "v4")), depth="1", tokens="50%", one_sided=True)


def _curve(dice, case, token):
    """It sells out at about 4.24 ETH paid, so most of these are within a stake or two of their end."""
    name = _launch(case, token, {"venue": "pons", "sweeps_itself": dice.random() < 0.3})
    spend = dice.choice(("0.01", "1", "4.1", "4.2", "4.23"))
    # The snipe tax ends after three seconds.
    case.launch.append({"wait": 3})
    case.launch.append({"do": "buy", "pool": name, "by": "ann", "spend": spend, "may_revert": True})


def _through_dollars(dice, case, token):
    pool = _venue(dice) | {"quote": "USDG"}
    _launch(case, token, pool, depth=_in_quote(pool, dice.choice(_DEPTHS)), tokens="50%")


def _venue(dice, venues=("v2", "v3", "v4")):
    venue = dice.choice(venues)
    return {"venue": venue} | ({} if venue == "v2" else {"fee": dice.choice((500, 3000, 10_000))})


def _launch(case, token, pool, **terms):
    name = f"{token}-{pool['venue']}"
    case.pools[name] = {"token": token} | pool
    case.launch.append({"do": "launch", "pool": name} | terms)
    return name


def _buy(dice, name, pool, amounts):
    return {
        "do": "buy",
        "pool": name,
        "by": dice.choice(_OTHERS),
        "spend": _in_quote(pool, dice.choice(amounts)),
    }


def _in_quote(pool, eth):
    return str(Decimal(eth) * 3000) if "quote" in pool else eth


def _percent(dice):
    return dice.choice(("30%", "50%", "100%", "100%"))
