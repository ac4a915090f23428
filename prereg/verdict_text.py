"""Puts a verdict in sentences and in JSON. The command and the site both show what is made here."""

from dataclasses import asdict
from typing import Any

from prereg.picks import PicksEvidence
from prereg.power import TARGET
from prereg.records import iso
from prereg.study import Hypothesis, percent
from prereg.verdict import HypothesisResult, Verdict

TOO_FEW = "Too few windows to tell profit from a loss that has not happened yet."
THESE_DATES = "Applies to these dates only: a second season must show it again."
NO_PROOF = "Not shown is no proof that there is no edge."
WINNING_IS_NOT_EARNING = "Winning often is not earning: holding ETH wins against most traders who pay fees."
RISING_MARKET = "In a rising market, holding the most volatile tokens can pass with no skill."
OVERTURNED = "That is under the method it was frozen with; the corrected method does not support it."
_WHERE = {
    "live": "",
    "recorded": " on recorded markets",
    "invented": " on the sandbox",
    "shared": " on shared markets",
}


def claim(hypothesis: Hypothesis) -> str:
    if hypothesis.question == "makes_money":
        return f"{hypothesis.setup} makes money after compute"
    if hypothesis.question == "picks_well":
        return (
            f"the tokens that {hypothesis.setup} holds rise, and by more than the listed tokens, before costs"
        )
    return f"{hypothesis.setup} wins more often than {hypothesis.against or 'random traders'}"


def null(hypothesis: Hypothesis) -> str:
    """The null hypothesis that the test rejects, in words."""
    if hypothesis.question == "makes_money":
        return (
            f"Averaged over the windows played, {hypothesis.setup}'s expected return in ETH, "
            "after compute, is 0 or less."
        )
    if hypothesis.question == "picks_well":
        return (
            f"Averaged over the turns played, the tokens that {hypothesis.setup} holds are not expected to "
            "rise, or not by more than the listed tokens, before costs."
        )
    rival = f"a copy of {hypothesis.against}" if hypothesis.against else "a random trader"
    return (
        f"Averaged over the windows played, a copy of {hypothesis.setup} finishes ahead of {rival} "
        "no more often than behind, before compute."
    )


def sentence(verdict: Verdict, result: HypothesisResult) -> str:
    """One hypothesis' verdict in sentences, with its warnings."""
    ruling, said = verdict.ruling(result), claim(result.hypothesis)
    where = _WHERE[verdict.test.current.kind]
    seen = f"{counted(result.evidence.with_voids.windows, 'window')}{where}"
    if ruling == "abandoned":
        return f"Abandoned after {seen}, with no verdict on whether {said}."
    if ruling == "compromised":
        allowed = percent(verdict.test.current.max_missing)
        cause = (
            verdict.faults[0] if verdict.faults else f"more than {allowed} of its runs have a part missing"
        )
        return f"Compromised, with no verdict on whether {said}: {cause}."
    if ruling == "supported" and isinstance(picks := result.evidence.with_voids, PicksEvidence):
        text = (
            f"over {seen}, the tokens that {result.hypothesis.setup} held rose, and rose more than the "
            "listed tokens, before costs. This is not a profit: it made "
            f"{picks.money:+.2%} a window after trading costs."
        )
    elif ruling == "supported":
        text = f"{said}, over {seen}."
    elif ruling == "running":
        text = f"after {seen}, of at most {verdict.test.current.windows}, it is still open whether {said}."
    elif result.passes_test:
        text = f"the test that {said} passed over {seen}, but {shortfall(result)}."
    else:
        text = f"{seen} did not show that {said}."
    if ruling == "supported" and _overturned(verdict, result):
        text += f" {OVERTURNED}"
    label, why = ruling.replace("_", " "), verdict.why_exploratory(result)
    return f"Exploratory, because {why}; {label}: {text}" if why else f"{label.capitalize()}: {text}"


def shortfall(result: HypothesisResult) -> str:
    """Why a claim that passed the betting test is still not shown."""
    ways, sides = result.evidence.ways, result.sides
    lead = min(way.lead or 0 for way in ways)
    if lead < 0:
        rival = sides[1].name if sides[1:] else "holding ETH"
        return f"{sides[0].name} earned {_points(-lead)} a window less than {rival}"
    if not result.evidence.beats_holding:
        return f"{sides[0].name} earned no more than holding ETH"
    return "the lead is not above the noise floor"


def _points(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.01 else f"{share:.1%}"


def _overturned(verdict: Verdict, result: HypothesisResult) -> bool:
    again = (one for one in verdict.corrected or () if one.hypothesis == result.hypothesis)
    return result.passes and not all(one.passes for one in again)


def summary(verdict: Verdict) -> str:
    """The test's verdict, in a sentence."""
    primary = verdict.primary
    if len(primary) == 1:
        return sentence(verdict, primary[0])
    registration = verdict.test.current
    seen = counted(len(verdict.sample.counted), "window") + _WHERE[registration.kind]
    if verdict.status == "abandoned":
        return f"Abandoned after {seen}, with no verdict."
    if verdict.status == "compromised":
        return next(sentence(verdict, one) for one in primary if verdict.ruling(one) == "compromised")
    supported = sum(verdict.ruling(result) == "supported" for result in primary)
    text = (
        f"{supported} of {len(primary)} hypotheses {'is' if supported == 1 else 'are'} supported after {seen}"
    )
    text += f", of at most {registration.windows}." if verdict.status == "running" else "."
    if overturned := sum(_overturned(verdict, result) for result in primary):
        text += f" The corrected method does not support {overturned} of them."
    label = verdict.status.replace("_", " ") + " in full" * (verdict.status == "not_shown" and supported > 0)
    return f"Exploratory; {label}: {text}" if verdict.exploratory else f"{label.capitalize()}: {text}"


def cautions(verdict: Verdict, result: HypothesisResult) -> list[str]:
    ruling, hypothesis = verdict.ruling(result), result.hypothesis
    money = hypothesis.question == "makes_money"
    test, supported = verdict.test.current, ruling == "supported"
    # An unseen total loss can cancel an edge g, so no valid test has more power than alpha (1 + g)^n.
    most_power = float(test.alpha * (1 + hypothesis.edge) ** result.evidence.with_voids.windows)
    raised = {
        TOO_FEW: money and ruling in ("running", "not_shown") and most_power < TARGET,
        THESE_DATES: supported and test.kind in ("live", "recorded"),
        "The sandbox's markets are invented: this says nothing of a live one.": (
            supported and test.kind in ("invented", "shared")
        ),
        "Recordings are played later: this holds only if the bot could not look up what came next.": (
            supported and test.kind == "recorded"
        ),
        f"These markets have a planted edge ({test.planted_edge}).": test.planted_edge is not None,
        WINNING_IS_NOT_EARNING: supported and hypothesis.compares,
        RISING_MARKET: supported and hypothesis.question == "picks_well",
        "Some runs are flagged for self-dealing, so the claim must also hold without them.": bool(
            result.evidence.without_self_dealing
        ),
        NO_PROOF: ruling == "not_shown",
        "Its model and compute are self-reported.": result.sides[0].self_reported,
    }
    return [text for text, applies in raised.items() if applies]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def to_json(verdict: Verdict) -> dict[str, Any]:
    """The whole verdict as JSON. It holds no local path, and no secret of a test that has not ended."""
    test, ending = verdict.test, verdict.test.ending
    return {
        "test": test.sha256,
        "title": test.current.title,
        "status": verdict.status,
        "exploratory": verdict.exploratory,
        "sentence": summary(verdict),
        "network": test.current.network,
        "sandbox": test.current.sandbox,
        "market_kind": test.current.kind,
        "masked": test.current.masked,
        "generator": test.current.generator,
        "planted_edge": test.current.planted_edge,
        "alpha": float(test.current.alpha),
        "frozen_at": iso(test.freeze.time),
        "ended_at": iso(ending.time) if ending else None,
        "end_reason": ending.body["reason"] if ending else None,
        "secret": ending.body["secret"] if ending else None,
        "paused": test.paused,
        "pauses": [{"time": iso(record.time), "reasons": record.body["reasons"]} for record in test.pauses],
        "faults": verdict.faults,
        "hypotheses": [
            {
                "status": verdict.ruling(result),
                "exploratory": verdict.why_exploratory(result),
                "sentence": sentence(verdict, result),
                "cautions": cautions(verdict, result),
                **_figures(result),
            }
            for result in verdict.results
        ],
        "original": verdict.original and [_figures(result) for result in verdict.original],
        "method": test.current.method,
        "corrected": verdict.corrected and [_figures(result) for result in verdict.corrected],
        "windows": verdict.sample.to_json(),
        "deviations": [deviation.to_json() for deviation in test.deviations],
        "corrections": [correction.to_json() for correction in test.corrections],
        "setups_tried": verdict.setups_tried,
        "earlier_tests": verdict.earlier_tests,
        "registration": test.freeze.body["registration"],
    }


def _figures(result: HypothesisResult) -> dict[str, Any]:
    return {
        "id": result.hypothesis.id,
        "question": result.hypothesis.question,
        "claim": claim(result.hypothesis),
        "null": null(result.hypothesis),
        "attempt": result.attempt.number,
        "adjusted_p": result.adjusted_p,
        "passes": result.passes,
        **result.evidence.to_json(),
        "sides": [asdict(side) for side in result.sides],
    }
