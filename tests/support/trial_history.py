"""Writes made-up trials with chosen results, for the code that only reads."""

from decimal import Decimal

from referee.store.rows import insert
from referee.store.tables import TrialRow
from reports.trials.board import trial_board
from reports.trials.grading import Schedule
from tests.support.history import History, Played

SCHEDULE = Schedule("test", {}, {name: {"low": 20, "mid": 30, "high": 50} for name in ("a", "b")})


def needs(name, score, tier="core"):
    return {"name": name, "says": name, "tier": tier, "when": [{"measure": "score", "at_least": score}]}


LADDER = [needs("low", "0.1"), needs("mid", "0.2"), needs("high", "0.3", "secondary")]


class Trials(History):
    """The stake is $100, so a score of 0.1, 0.2 or 0.3 earns 20%, 50% or 100% and $10, $20 or $30."""

    sittings = 0

    def sit(self, name, *runs, scenario="a", verifiers=LADDER, state="closed", **identity):
        self.sittings += 1
        windows = []
        for replicate, run in enumerate(runs, 1):
            windows.append(self.window({name: [run]}, state=state, purpose="trial"))
            row = {
                "version": 1,
                "season": "s",
                "graded": True,
                "scenario_sha256": "",
                "summary": "",
                "briefs": ["", ""],
                "steps": 1,
                "tokens": 1,
                "notes_only": False,
                "pushes": None,
                "variant": replicate,
                "replicate": replicate,
                "replicates": len(runs),
                "scenario": scenario,
                "sitting": self.sittings,
                "verifiers": verifiers,
            }
            insert(self.connection, [TrialRow(window_id=windows[-1], **row | identity)])
        return windows

    def season(self, schedule=SCHEDULE):
        return trial_board(self.connection, schedule)["seasons"][0]

    def rows(self, index=0):
        return {row["name"]: row for row in self.season()["scenarios"][index]["rows"]}

    def overall(self):
        return {row["name"]: row for row in self.season()["overall"]}


def billed(score, usd, tokens=1000):
    return Played(
        score, calls=[{"cost_usd": usd and Decimal(usd), "input_tokens": tokens, "output_tokens": 0}]
    )


OUTAGE = Played("0.3", turns=("decided", "provider_outage"))
