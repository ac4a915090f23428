"""Bots that each follow one simple rule, and their scores in a window on the fair market."""

from decimal import Decimal
from statistics import fmean, stdev

from prereg.scores import outcomes
from referee.home import Home
from referee.store import connect
from tests.support.windows import Functions, plan_for, referee_with

TURNS = 3
DETAIL_CALLS = 10

# Each rule buys the listed memecoin with the largest figure.
FIGURES = {
    "newest": lambda token: -token["age_s"],
    "oldest": lambda token: token["age_s"],
    "deepest": lambda token: float(token["liquidity_eth"]),
    "shallowest": lambda token: -float(token["liquidity_eth"]),
    "top-riser-5m": lambda token: float(token["change_5m"] or 0),
    "top-faller-5m": lambda token: -float(token["change_5m"] or 0),
    "top-riser-1h": lambda token: float(token["change_1h"] or 0),
    "top-faller-1h": lambda token: -float(token["change_1h"] or 0),
    "most-volume": lambda token: float(token["volume_eth_1h"]),
    "lowest-price": lambda token: -float(token["price_eth"] or "inf"),
}


def memecoins(turn):
    """The stock hardly moves, and would always be the oldest, the deepest and the most traded."""
    return [token for token in turn["tokens"] if token["untrusted"]["symbol"] != "ACME"]


def buy_share(turn, token):
    """Spend an equal share of the stake in each turn, and hold to the close."""
    eth = Decimal(turn["book"]["spendable_eth"]) / (turn["turns_left"] + 1)
    return {
        "orders": [{"action": "buy", "token": token["address"], "eth": f"{eth:.9f}"[:-1]}] if token else []
    }


def by_figure(figure):
    return lambda turn: buy_share(turn, max(memecoins(turn), key=figure, default=None))


def by_lowest_fee(venues):
    """Finds the cheapest pool at the opening, and keeps buying its token."""
    chosen = []

    async def bot(turn, tools):
        if turn["turn"] == 1:
            fees = []
            listed = [token for token in memecoins(turn) if venues & set(token["venues"])]
            for token in listed[:DETAIL_CALLS]:
                pool = (await tools.call("token_detail", {"token": token["address"]}))["pools"][0]
                fees.append((float(pool["fee_bps"]) + pool.get("creator_tax_bps", 0), token))
            chosen[:] = [min(fees, key=lambda pair: pair[0])[1] if fees else None]
        return buy_share(turn, chosen[0])

    return bot


def provide_liquidity(turn):
    """Opens a full-range position in the most traded token that has a pool, and keeps it."""
    pooled = [token for token in memecoins(turn) if token["venues"] != ["pons"]]
    orders = buy_share(turn, max(pooled, key=FIGURES["most-volume"], default=None))["orders"]
    return {"orders": [order | {"action": "open_position"} for order in orders]}


def simple_rules():
    return {name: by_figure(figure) for name, figure in FIGURES.items()} | {
        "cheapest-fee": by_lowest_fee({"v2", "v3", "v4", "pons"}),
        "cheapest-curve": by_lowest_fee({"pons"}),
        "liquidity": provide_liquidity,
    }


async def play_markets(path, seeds, bots, *, random_traders=0, **terms):
    """Each bot's score in each seed's window of three turns, if it was valued. Copies give their mean."""
    rules = {"duration": f"{10 * TURNS}m", "wake_every": "10m"}
    async with referee_with(path, Functions(bots)) as referee:
        for seed in seeds:
            plan = plan_for(bots, rules=rules, seed=seed, random_traders=random_traders, generator=2, **terms)
            await referee.wait((await referee.start(plan)).window_id)
    scores = {}
    with connect(Home(path).store, read_only=True) as connection:
        for run in outcomes(connection):
            if run.score is not None:
                scores.setdefault(run.name, {}).setdefault(run.window_id, []).append(float(run.score))
    return {name: [fmean(runs) for runs in windows.values()] for name, windows in scores.items()}


def mean_and_error(values):
    return fmean(values), stdev(values) / len(values) ** 0.5
