"""What a registration will cost, and its chance of finding the edge that it names."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

from prereg.claims import largest_loss
from prereg.evidence import fewest_windows
from prereg.picks_market import TURNS, edge_in_a_turn
from prereg.picks_power import HOLDINGS, simulate_picks
from prereg.power import Design, simulate
from prereg.registration import Registration
from prereg.scores import decimal_text
from prereg.shapes import SHAPES
from prereg.study import Hypothesis, percent
from prereg.verdict import ClaimAttempt, Verdict, attempt
from prereg.verdict_text import claim

_DAY_S = 86_400


@dataclass(frozen=True, slots=True)
class Sizing:
    """The windows that one hypothesis needs, assuming the strictest threshold of Holm's correction."""

    registration: Registration
    hypothesis: Hypothesis
    attempt: ClaimAttempt
    design: Design

    @property
    def fewest_windows(self) -> int:
        """The windows needed with no noise at all: the edge is made in every window, or every pair is won."""
        return fewest_windows(
            1.0 if self.design.rivals else self.design.edge, self.design.threshold, self.design.loss
        )

    @property
    def refusal(self) -> str | None:
        planned, fewest = self.registration.windows, self.fewest_windows
        if planned >= fewest or self.hypothesis.exploratory:
            return None
        best = (
            "winning every pair" if self.design.rivals else f"making {percent(self.hypothesis.edge)} in each"
        )
        return (
            f"hypothesis `{self.hypothesis.id}` cannot pass with `windows: {planned}`, even by {best}; "
            f"raise `windows` to {fewest:,} at the very least"
        )

    def powers(self) -> list[dict[str, Any]]:
        return [asdict(simulate(self.design, shape, self.registration.windows)) for shape in SHAPES]

    def to_json(self) -> dict[str, Any]:
        """Runs the simulations."""
        return {
            "id": self.hypothesis.id,
            "claim": claim(self.hypothesis),
            "edge": self.design.edge,
            "attempt": self.attempt.number,
            "exploratory": self.hypothesis.exploratory or not self.attempt.allowed,
            "threshold": self.design.threshold,
            "fewest_windows": self.fewest_windows,
            "power": [one | expense(self.registration, one["windows_needed"]) for one in self.powers()],
        }


@dataclass(frozen=True, slots=True)
class PicksSizing(Sizing):
    """For `picks_well`, whose edge is what the tokens held gain in a window, spread over its turns."""

    turns: int

    @property
    def fewest_windows(self) -> int:
        edge = edge_in_a_turn(self.design.edge, self.turns)
        return -(-fewest_windows(edge, self.design.threshold) // self.turns)

    def powers(self) -> list[dict[str, Any]]:
        edge, threshold, planned = self.design.edge, self.design.threshold, self.registration.windows
        found = {
            name: simulate_picks(edge, self.turns, n, threshold, planned) for name, n in HOLDINGS.items()
        }
        return [{"shape": name, "chance": one[0], "windows_needed": one[1]} for name, one in found.items()]


def sizings(registration: Registration, earlier: Sequence[Verdict], *, turns: int = TURNS) -> list[Sizing]:
    """`turns` is the number of turns in one of its windows."""
    found = []
    for hypothesis in registration.hypotheses:
        tried = attempt(registration, hypothesis, earlier)
        family = registration.hypotheses if hypothesis.exploratory else registration.primary
        money, against = hypothesis.question == "makes_money", hypothesis.against
        rivals = registration.setups[against].copies if against else registration.random_traders
        design = Design(
            edge=float(hypothesis.edge),
            copies=registration.setups[hypothesis.setup].copies,
            threshold=len(family) * tried.penalty / float(registration.alpha),
            loss=largest_loss(registration.rules) if money else 1.0,
            rivals=rivals if hypothesis.compares else 0,
            random_rivals=against is None,
        )
        terms = registration, hypothesis, tried, design
        found.append(PicksSizing(*terms, turns) if hypothesis.question == "picks_well" else Sizing(*terms))
    return found


def expense(registration: Registration, windows: int | None) -> dict[str, Any]:
    """The days that this many windows take, and their model bill if every run spends its cap."""
    if windows is None:
        return {"days": None, "most_usd": None}
    paying = sum(entry.copies for entry in registration.setups.values() if entry.model)
    cap = registration.rules.get("compute_cap_usd") if paying else 0
    return {
        "days": round(windows * registration.every_s / _DAY_S, 2),
        "most_usd": None if cap is None else decimal_text(windows * paying * Decimal(cap)),
    }
