"""The terms of a trial's window: the limits that the turn loop applies, and what is stored about it."""

from typing import Any

from canonical.model import Canonical


class TrialTerms(Canonical):
    """The columns of `trials`, where each is described. A bot is shown its brief and nothing else of it."""

    scenario: str
    version: int
    scenario_sha256: str
    summary: str
    season: str
    variant: int
    sitting: int = 1
    replicate: int = 1
    replicates: int = 1
    briefs: list[str]
    steps: int
    tokens: int
    notes_only: bool
    pushes: int | None
    graded: bool
    verifiers: list[dict[str, Any]]
    rent: dict[str, str] | None = None
    schedule: str | None = None
