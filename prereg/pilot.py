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
from prereg.power import HORIZON, Design, Pool, play_tests, pool_of
from prereg.registration import Registration
from prereg.scores import RunOutcome
from prereg.sizing import Sizing, expense
from prereg.stored_windows import Window, independent

FEWEST, MOST = 5, 300
"""A pilot has at least this many windows, and uses at most this many of the newest."""
_RESAMPLES, _TESTS_EACH = 40, 100
_ENDS = (0.1, 0.9)

_Draw = Callable[[NDArray[np.int64]], Pool]
"""Makes a pool of some of the pilot's windows, by their numbers."""


@dataclass(frozen=True, slots=True)
class _Played:
    """One window's returns by copy. A money claim has no other side."""

    own: Floats
    other: Floats | None


def pilot(sizing: Sizing, runs: Sequence[RunOutcome]) -> dict[str, Any]:
    """The power if the future is like the pilot, and if only its spread is and the edge is as registered."""
    played = _played(sizing, runs)[-MOST:]
    if len(played) < FEWEST:
        return {"windows": len(played), "fewest": FEWEST, "lead": None, "power": []}
    seen = _pool(played)
    lead = mean_interval(seen.leads.tolist())
    draws: dict[str, _Draw] = {
        "as_played": seen.pick,
        "with_edge": partial(_with_edge, played, sizing.design),
    }
    return {
        "windows": len(played),
        "fewest": FEWEST,
        "lead": lead and lead.to_json(),
        "power": [{"returns": name, **_power(sizing, draw, len(played))} for name, draw in draws.items()],
    }


def _played(sizing: Sizing, runs: Sequence[RunOutcome]) -> list[_Played]:
    registration, hypothesis = sizing.registration, sizing.hypothesis
    money, setup = hypothesis.question == "makes_money", registration.setups[hypothesis.setup].setup_id
    rival = hypothesis.against and registration.setups[hypothesis.against].setup_id
    own: dict[Window, list[float]] = defaultdict(list)
    other: dict[Window, list[float]] = defaultdict(list)
    for run in runs:
        if run.void or run.self_dealing or not _is_like(run.window, registration):
            continue
        if run.role == "bot" and run.setup_id == setup:
            own[run.window].append(max(least_score(run, after_compute=money), -sizing.design.loss))
        elif (run.setup_id == rival if rival else run.role == "random") and true_score(run) is not None:
            other[run.window].append(least_score(run, after_compute=False))
    return [
        _Played(np.array([own[window]]), None if money else np.array([other[window]]))
        for window in independent(own)
        if money or other[window]
    ]


def _is_like(window: Window, registration: Registration) -> bool:
    """Whether it closed on the test's kind of market, and had its duration and stake."""
    market = window.network, window.market_kind, window.generator, window.planted_edge
    return (
        (window.purpose, window.state) == ("window", "closed")
        and market
        == (registration.network, registration.kind, registration.generator, registration.planted_edge)
        and all(window.rules[key] == registration.rules[key] for key in ("duration", "stake_usd"))
    )


def _pool(played: Sequence[_Played]) -> Pool:
    pools = [pool_of(one.own, one.other) for one in played]
    return Pool(*np.array([[p.scores[0], p.leads[0], p.variances[0], p.returns[0]] for p in pools]).T)


def _with_edge(played: Sequence[_Played], design: Design, windows: NDArray[np.int64]) -> Pool:
    """The claimant's final values are scaled so that its mean is the edge above the rival's, or above 0."""
    drawn = [played[at] for at in windows]
    rival = np.mean([0.0 if one.other is None else one.other.mean() for one in drawn])
    left = design.loss + np.mean([one.own.mean() for one in drawn])
    scale = (design.loss + max(rival, 0.0) + design.edge) / left if left > 0 else 1.0
    return _pool([_Played((design.loss + one.own) * scale - design.loss, one.other) for one in drawn])


def _power(sizing: Sizing, draw: _Draw, windows: int) -> dict[str, Any]:
    """The ranges hold the middle 80% of the answers from pilots that are resampled from this one."""
    rng, planned = np.random.default_rng(0), sizing.registration.windows
    chance, needed = play_tests(rng, sizing.design, draw(np.arange(windows)), planned)
    again = [
        play_tests(rng, sizing.design, draw(rng.integers(windows, size=windows)), planned, _TESTS_EACH)
        for _ in range(_RESAMPLES)
    ]
    chances = np.quantile([one for one, _ in again], _ENDS).tolist()
    needs = np.quantile([one or HORIZON + 1 for _, one in again], _ENDS, method="nearest").tolist()
    return {
        "chance": chance,
        "chance_range": chances,
        "windows_needed": needed,
        "windows_range": [None if one > HORIZON else one for one in needs],
        **expense(sizing.registration, needed),
    }
