"""Registered tests over made-up windows, for the code that only reads."""

from typing import Any

from prereg import verdict_text
from prereg.registration import METHOD, Registration, commitment, document_sha256, window_seed
from prereg.verdict import verdicts
from referee.core.rules import Rules
from tests.support.history import History, harness_sha256, setup_id

MONEY = {"id": "money", "question": "makes_money", "setup": "bot", "edge": "100%"}
WINS = {"id": "wins", "question": "beats_random", "setup": "bot"}
RANDOM = ["-0.1", "-0.05"]


def entry(name: str, **changed: Any) -> dict[str, Any]:
    return {
        "setup_id": setup_id(name),
        "harness": name,
        "harness_sha256": harness_sha256(name),
        "prompt_hashes": {},
        "file_hashes": {},
        "model": None,
        "settings": {},
        "copies": 2,
    } | changed


def registration(**changed: Any) -> Registration:
    """Two copies of `bot` and two random traders, for ten windows."""
    usual = {
        "title": "A test",
        "hypotheses": [MONEY],
        "windows": 10,
        "network": "robinhood",
        "chain_id": 1,
        "virtual": False,
        "sandbox": False,
        "profile_sha256": None,
        "rules": Rules().model_dump(mode="json"),
        "rules_sha256": Rules().sha256,
        "setups": {"bot": entry("bot")},
        "random_traders": 2,
        "random_setup_id": setup_id("random"),
        "every_s": 3600,
        "seed_commitment": "",
    }
    return Registration.model_validate(usual | changed)


class Frozen:
    """A test frozen into a history."""

    def __init__(self, history: History, **changed: Any) -> None:
        self.history, self.played = history, 0
        self.secret = f"secret {len(verdicts(history.connection))}"
        self.terms = {"method": METHOD} | changed | {"seed_commitment": commitment(self.secret)}
        document = registration(**self.terms).to_json()
        self.sha256 = document_sha256(document)
        history.record("freeze", self.sha256, registration=document)

    def play(self, *scores: Any, others: dict[str, Any] | None = None, **window: Any) -> str:
        """A window for each score, or pair of copies. Returns the last one's id."""
        for score in scores:
            runs = {"bot": score if isinstance(score, list) else [score] * 2, "random": RANDOM} | (
                others or {}
            )
            columns = {"registration": self.sha256, "seed": window_seed(self.secret, self.played)} | window
            window_id = self.history.window(runs, **columns)
            self.played += 1
        return window_id

    def deviate(self, affects: str | None = None, **changed: Any) -> None:
        self.terms |= changed
        document = registration(**self.terms).to_json() if changed else None
        body = {"author": "A", "reason": "why", "windows_seen": self.played, "affects": affects}
        self.history.record("deviation", self.sha256, registration=document, **body)

    def end(self, kind: str = "test_ended") -> None:
        self.history.record(kind, self.sha256, reason="enough", secret=self.secret)

    def verdict(self) -> dict[str, Any]:
        found = verdicts(self.history.connection)
        return next(verdict_text.to_json(one) for one in found if one.test.sha256 == self.sha256)
