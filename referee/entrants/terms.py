"""The terms on which a referee takes entrants: who may bind a key, and the stated limits."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from referee.core.decisions import MAX_DEPTH

Admission = Literal["invited", "open"]


class EntrantLimits(BaseModel):
    """Enforced, told to entrants and documented from this one model."""

    model_config = ConfigDict(frozen=True)

    body_bytes: int = Field(default=131_072, description="A request's body.")
    nesting: int = Field(default=MAX_DEPTH, description="Levels of JSON in a body.")
    body_s: float = Field(default=10, description="Seconds for a body to arrive.")
    requests_per_s: float = Field(default=5, description="For a bound key; for anyone else, by address.")
    burst: int = Field(default=100, description="Requests that may come at once before that rate applies.")
    in_flight: int = Field(default=8, description="One key's requests awaiting an answer.")
    wait_s: int = Field(default=30, description="The longest wait for a turn in one request.")
    keys_per_day: int = Field(default=100, description="Keys bound without an invitation, in all.")
    declarations_per_day: int = Field(default=10, description="Harnesses declared by one key.")
    exams_per_key_per_day: int = Field(default=3, description="One key's sittings, however they end.")
    exams_per_day: int = Field(default=48, description="All entrants' sittings.")
    exams_at_once: int = Field(default=2, description="All entrants' sittings in play.")
