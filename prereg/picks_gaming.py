"""Calibration of `picks_well`: bots with no information that try to pass it, and what each rule is for."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from prereg import picks_market as invented
from prereg.evidence import Floats
from prereg.gaming import LOOKS, THRESHOLD, table_row
from prereg.picks_market import InventedTurns, capped, draw_prices, quoted, window_steps
from prereg.picks_power import first_passes, play_picks_tests
from prereg.power import HORIZON, Design, play_tests, pool_of

MARKETS: dict[str, Sequence[float]] = {
    "Flat": [0.0],
    "Falling 1% a turn": [-0.01],
    "Rising 1% a turn": [0.01],
    "Spells of +1% and -1%": [0.01, -0.01],
}
"""The market's expected growth in a turn, in spells of 50 windows that repeat."""
_TURNS = 300_000
_EDGE = 0.1


def _dips(market: InventedTurns) -> Floats:
    """The token that fell most in the turn before, of those that were not rugged."""
    earlier = np.roll(market.prices, 1, axis=0)
    picked = np.where(earlier > 0, earlier, np.inf).argmin(axis=1)
    return np.asarray(capped(market)[np.arange(len(picked)), picked])


BOTS: dict[str, Callable[[InventedTurns], Floats | None]] = {
    "idle": lambda market: None,
    "a speck": lambda market: capped(market)[:, invented.ORDINARY],
    "parked in a quiet token": lambda market: capped(market)[:, invented.QUIET],
    "buying dips": _dips,
    "holding the rug-prone": lambda market: capped(market)[:, invented.RUG_PRONE],
    "holding the most volatile": lambda market: capped(market)[:, invented.VOLATILE],
}
"""The growth of each bot's holdings in each turn. The size of a holding makes no difference."""


def pass_rates(pools: Sequence[Floats], tests: int, seed: int, looks: Sequence[int] = LOOKS) -> list[float]:
    """The share of tests that have passed by each look. They are checked after every window."""
    passed_at = first_passes(np.random.default_rng(seed), pools, THRESHOLD, max(looks), tests)
    return [bisect_right(passed_at, look) / tests for look in looks]


def bot_rates(
    drifts: Sequence[float], *, tests: int, seed: int = 0, turns: int = _TURNS, looks: Sequence[int] = LOOKS
) -> dict[str, list[float]]:
    rng = np.random.default_rng(seed)
    spells = [quoted(draw_prices(rng, turns, drift=drift)) for drift in drifts]

    def steps(market: InventedTurns, held: Floats | None) -> Floats:
        if held is None:
            return window_steps(np.ones(turns), np.ones((turns, 1)))
        return window_steps(held, market.quotes)

    return {
        name: pass_rates([steps(market, bot(market)) for market in spells], tests, seed, looks)
        for name, bot in BOTS.items()
    }


def rule_cases(seed: int = 0, turns: int = _TURNS) -> dict[str, tuple[Floats, Floats]]:
    """For bots that should not pass: their windows without one rule, and with it."""
    rng = np.random.default_rng(seed)
    flat = quoted(draw_prices(rng, turns))
    # The held token's fee falls from 10% to 5% in the turn.
    flat.quotes[:, 0] *= 0.95 / 0.9
    cases = {
        "Price cap: buying while an opening fee decays": (
            window_steps(flat.quotes[:, 0], flat.quotes),
            window_steps(capped(flat)[:, 0], flat.quotes),
        )
    }
    market = invented.with_edge(rng, _EDGE, count=turns)
    held, trapped = capped(market)[:, 0], rng.random(turns) < 0.05
    peers = np.where(trapped[:, np.newaxis], 1.0, market.quotes)
    cases["No start quote: picks gain 10% a window, but one in 20 is unsellable"] = (
        window_steps(np.where(trapped, 1.0, held), peers),
        window_steps(np.where(trapped, 0.0, held), market.quotes),
    )
    prices = draw_prices(rng, turns, drift=0.01)
    for stake, share in (("100", 0.06), ("10,000", 6.0)):
        # The first token's pool is very deep. The others have the least liquidity that is listed.
        shallow = np.arange(prices.shape[1]) > 0
        tenth, limited = (quoted(prices, np.where(shallow, one, 0.0)) for one in (share, 0.01))
        cases[f"Limit by liquidity: holding the one deep pool in a rising market, with US${stake}"] = (
            window_steps(prices[:, 0], tenth.quotes),
            window_steps(prices[:, 0], limited.quotes),
        )
    return cases


def rule_costs(seed: int = 0) -> dict[str, int | None]:
    """The windows that a true edge needs for 80% power, with each rule's cost."""
    rng = np.random.default_rng(seed)
    market = invented.with_edge(rng, _EDGE, count=_TURNS)
    held, unquoted = capped(market)[:, 0], rng.random(_TURNS) < 0.005
    cases = {
        "Prices alone": window_steps(market.prices[:, 0], market.prices),
        "Reference sales, with the price cap": window_steps(held, market.quotes),
        "Also one good pick in 200 with no start quote": window_steps(held * ~unquoted, market.quotes),
    }
    return {name: play_picks_tests(rng, steps, THRESHOLD, 1)[1] for name, steps in cases.items()}


def bots_table(tests: int, seed: int) -> Iterator[str]:
    yield f"Percent of {tests:,} tests of `picks_well` that pass by {' / '.join(map(str, LOOKS))} windows.\n"
    yield f"| Bot with no information | {' | '.join(MARKETS)} |"
    yield "|---" * (len(MARKETS) + 1) + "|"
    columns = [bot_rates(drifts, tests=tests, seed=seed) for drifts in MARKETS.values()]
    for bot in BOTS:
        yield table_row(bot, [column[bot] for column in columns])


def rules_table(tests: int, seed: int) -> Iterator[str]:
    yield f"Percent of {tests:,} tests of `picks_well` that pass by {' / '.join(map(str, LOOKS))} windows.\n"
    yield "| Rule and bot | Without the rule | With it |\n|---|---|---|"
    for name, both in rule_cases(seed).items():
        yield table_row(name, [pass_rates([steps], tests, seed) for steps in both])
    yield f"\n| One token that gains {_EDGE:.0%} a window | Windows for 80% power |\n|---|---|"
    for name, needed in rule_costs(seed).items():
        yield f"| {name} | {needed} |"


def power_table(tests: int, seed: int) -> Iterator[str]:
    yield "Windows for 80% power, for a bot that buys one token at the opening and holds it to the close.\n"
    yield "| Gain a window, before costs | Round trip | `picks_well` | `makes_money` |\n|---|---|---|---|"
    for gain, cost in ((0.1, 0.08), (0.1, 0.05), (0.1, 0.01), (0.25, 0.05)):
        rng = np.random.default_rng(seed)
        market = invented.with_edge(rng, gain, count=_TURNS)
        picks = play_picks_tests(rng, window_steps(capped(market)[:, 0], market.quotes), THRESHOLD, 1)[1]
        kept = market.prices[:, 0].reshape(-1, invented.TURNS).prod(axis=1, keepdims=True) * (1 - cost)
        design = Design(edge=gain, copies=2, threshold=THRESHOLD)
        money = play_tests(rng, design, pool_of(kept.repeat(2, axis=1) - 1), 1)[1]
        yield f"| {gain:.0%} | {cost:.0%} | {picks} | {money or f'over {HORIZON:,}'} |"
