"""Sizes a test from the returns of windows that its setups have already played."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prereg.claims import least_score, true_score
from prereg.evidence import Floats
from prereg.means import mean_interval
from prereg.picks_power import play_picks_tests, steps_of
from prereg.power import HORIZON, Design, SampledWindows, play_tests, pool_of
from prereg.records import Connection
from prereg.registration import Registration
from prereg.scores import RunOutcome
from prereg.sizing import Sizing, expense
from prereg.snapshots import read_snapshots
from prereg.stored_windows import Window, independent

FEWEST, MOST = 5, 300
"""A pilot has at least this many windows, and uses at most this many of the newest."""
_TESTS, _RESAMPLES, _TESTS_EACH = 1000, 40, 100
_ENDS = (0.1, 0.9)

_Numbers = NDArray[np.int64]
_Play = Callable[[np.random.Generator, _Numbers, int], tuple[float, int | None]]
"""Plays this many tests on the pilot's windows with these numbers. Gives the power and windows needed."""


@dataclass(frozen=True, slots=True)
class _Played:
    """One window's returns by copy. A money claim has no other side."""

    own: Floats
    other: Floats | None


def pilot(sizing: Sizing, connection: Connection, runs: Sequence[RunOutcome]) -> dict[str, Any]:
    """The power if the future is like the pilot. Except for picks, also if the edge is as registered."""
    like = [r for r in runs if not (r.void or r.self_dealing) and _is_like(r.window, sizing.registration)]
    picks = sizing.hypothesis.question == "picks_well"
    leads, plays = _of_picks(sizing, connection, like) if picks else _of_returns(sizing, like)
    if len(leads) < FEWEST:
        return {"windows": len(leads), "fewest": FEWEST, "lead": None, "power": []}
    lead = mean_interval(leads)
    return {
        "windows": len(leads),
        "fewest": FEWEST,
        "lead": lead.to_json() if lead else None,
        "power": [{"returns": name, **_power(sizing, play, len(leads))} for name, play in plays.items()],
    }


def _of_picks(
    sizing: Sizing, connection: Connection, runs: Sequence[RunOutcome]
) -> tuple[list[float], dict[str, _Play]]:
    """Each window's lead over the listed tokens, summed over its turns, and how to play tests on them."""
    setup = sizing.registration.setups[sizing.hypothesis.setup].setup_id
    copies: dict[Window, list[RunOutcome]] = defaultdict(list)
    for run in (run for run in runs if run.role == "bot" and run.setup_id == setup):
        copies[run.window].append(run)
    newest = [copies[window] for window in independent(copies)[-MOST:]]
    snapshots = read_snapshots(connection, (run for own in newest for run in own))
    windows = [snapshots.intervals(own) for own in newest if snapshots.of(own)]
    steps, threshold, planned = steps_of(windows), sizing.design.threshold, sizing.registration.windows
    return [sum(one.lead for one in window) for window in windows], {
        "as_played": lambda rng, drawn, tests: play_picks_tests(rng, steps[drawn], threshold, planned, tests)
    }


def _of_returns(sizing: Sizing, runs: Sequence[RunOutcome]) -> tuple[list[float], dict[str, _Play]]:
    """Each window's lead over the other side or over holding ETH, and how to play tests on them."""
    if not (played := _played(sizing, runs)[-MOST:]):
        return [], {}
    seen, design, planned = _pool(played), sizing.design, sizing.registration.windows

    def player(pool: Callable[[_Numbers], SampledWindows]) -> _Play:
        return lambda rng, drawn, tests: play_tests(rng, design, pool(drawn), planned, tests)

    scaled = partial(_with_edge, played, design)
    return seen.leads.tolist(), {"as_played": player(seen.pick), "with_edge": player(scaled)}


def _played(sizing: Sizing, runs: Sequence[RunOutcome]) -> list[_Played]:
    registration, hypothesis = sizing.registration, sizing.hypothesis
    money, setup = hypothesis.question == "makes_money", registration.setups[hypothesis.setup].setup_id
    rival = hypothesis.against and registration.setups[hypothesis.against].setup_id
    own: dict[Window, list[float]] = defaultdict(list)
    other: dict[Window, list[float]] = defaultdict(list)
    for run in runs:
        if run.role == "bot" and run.setup_id == setup:
            own[run.window].append(max(least_score(run, after_compute=money), -sizing.design.loss))
        elif (run.setup_id == rival if rival else run.role == "random") and true_score(run) is not None:
            other[run.window].append(least_score(run, after_compute=False))
    return [
        _Played(np.array([own[window]]), None if money else np.array([other[window]]))
        for window in independent(own)
        if money or other[window]
    ]


def _is_like(window: Window, test: Registration) -> bool:
    """Whether it closed on the test's kind of market, and had its duration, turns and stake."""
    market = window.network, window.market_kind, window.generator, window.planted_edge
    return (
        (window.purpose, window.state) == ("window", "closed")
        and market == (test.network, test.kind, test.generator, test.planted_edge)
        and all(window.rules[key] == test.rules[key] for key in ("duration", "wake_every", "stake_usd"))
    )


def _pool(played: Sequence[_Played]) -> SampledWindows:
    return SampledWindows(*np.concatenate([pool_of(one.own, one.other) for one in played], axis=1))


def _with_edge(played: Sequence[_Played], design: Design, windows: _Numbers) -> SampledWindows:
    """The claimant's final values are scaled so that its mean is the edge above the rival's, or above 0."""
    drawn = [played[at] for at in windows]
    rival = np.mean([0.0 if one.other is None else one.other.mean() for one in drawn])
    left = design.loss + np.mean([one.own.mean() for one in drawn])
    scale = (design.loss + max(rival, 0.0) + design.edge) / left if left > 0 else 1.0
    return _pool([_Played((design.loss + one.own) * scale - design.loss, one.other) for one in drawn])


def _power(sizing: Sizing, play: _Play, windows: int) -> dict[str, Any]:
    """The ranges hold the middle 80% of the answers from pilots that are resampled from this one."""
    rng = np.random.default_rng(0)
    chance, needed = play(rng, np.arange(windows), _TESTS)
    again = [play(rng, rng.integers(windows, size=windows), _TESTS_EACH) for _ in range(_RESAMPLES)]
    chances = np.quantile([one for one, _ in again], _ENDS).tolist()
    needs = np.quantile([one or HORIZON + 1 for _, one in again], _ENDS, method="nearest").tolist()
    return {
        "chance": chance,
        "chance_range": chances,
        "windows_needed": needed,
        "windows_range": [None if one > HORIZON else one for one in needs],
        **expense(sizing.registration, needed),
    }
