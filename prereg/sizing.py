"""What a registration will cost, and its chance of finding the edge that it names."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from typing import Any

from prereg.claims import largest_loss
from prereg.evidence import fewest_windows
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

    def to_json(self) -> dict[str, Any]:
        """Runs the simulations."""
        powers = [simulate(self.design, shape, self.registration.windows) for shape in SHAPES]
        return {
            "id": self.hypothesis.id,
            "claim": claim(self.hypothesis),
            "edge": self.design.edge,
            "attempt": self.attempt.number,
            "exploratory": self.hypothesis.exploratory or not self.attempt.allowed,
            "threshold": self.design.threshold,
            "fewest_windows": self.fewest_windows,
            "power": [asdict(one) | expense(self.registration, one.windows_needed) for one in powers],
        }


def sizings(registration: Registration, earlier: Sequence[Verdict]) -> list[Sizing]:
    found = []
    for hypothesis in registration.hypotheses:
        tried = attempt(registration, hypothesis, earlier)
        family = registration.hypotheses if hypothesis.exploratory else registration.primary
        money, against = hypothesis.question == "makes_money", hypothesis.against
        design = Design(
            edge=float(hypothesis.edge),
            copies=registration.setups[hypothesis.setup].copies,
            threshold=len(family) * tried.penalty / float(registration.alpha),
            loss=largest_loss(registration.rules) if money else 1.0,
            rivals=0
            if money
            else registration.setups[against].copies
            if against
            else registration.random_traders,
            random_rivals=against is None,
        )
        found.append(Sizing(registration, hypothesis, tried, design))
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
