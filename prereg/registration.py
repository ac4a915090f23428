"""The frozen document: a study with everything that its result depends on, and the seeds it commits to."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, Self

import rfc8785
from pydantic import Field, model_validator

from canonical.model import Canonical
from prereg.markets import MarketKind, market_kind
from prereg.snapshots import LEAST_PEERS
from prereg.study import Hypothesis, Study

METHOD = "betting(0.1,0.3,0.6,1)+holm+floor/2"
FIRST_METHOD = "betting(0.1,0.3,0.6,1)+holm+floor/1"
"""It used the highest e-value, and did not compare with holding ETH. Tests frozen under it keep it."""

_PART_OF_KEY = {
    **dict.fromkeys(("title", "authors", "data_seen"), "description"),
    # The betting test is valid under any stopping rule, so changing these leaves a result confirmatory.
    **dict.fromkeys(("windows", "stop", "start", "end", "every_s"), "sample"),
    **dict.fromkeys(("hypotheses", "alpha", "retries"), "hypothesis"),
    **dict.fromkeys(("setups", "random_traders", "random_setup_id"), "setup"),
    **dict.fromkeys(("void_reasons", "max_missing", "max_skipped"), "exclusion"),
}
MATERIAL = ("hypothesis", "setup", "outcome", "exclusion")
"""A change to one of these parts makes a result exploratory."""


class RegisteredSetup(Canonical):
    """One of a test's bots."""

    setup_id: str
    harness: str
    harness_sha256: str
    prompt_hashes: dict[str, str]
    file_hashes: dict[str, str]
    """`harness_sha256` covers these too. They are listed so that a pause can name the changed file."""
    model: str | None
    settings: dict[str, Any]
    copies: int


class RecordingSchedule(Canonical):
    """The stretches of a real market that a test will play, fixed before they are recorded."""

    chain_id: int
    start: datetime
    every_s: int

    def opening(self, index: int) -> datetime:
        """When the recording for a test's window begins, counting the windows that open from 0."""
        return self.start + index * timedelta(seconds=self.every_s)


class Registration(Study, Canonical):
    """Its canonical JSON is what is hashed and published."""

    format: Literal[1] = 1
    method: str = FIRST_METHOD
    """A registration file is resolved to `METHOD`, unless it was frozen under another."""
    network: str
    chain_id: int | None
    sandbox: bool
    profile_sha256: str | None
    """Like `chain_id`, None on a private sandbox."""
    virtual: bool
    """Whether windows play back to back on the virtual clock, without waiting for `start` or `every_s`."""
    markets: list[str] = Field(default_factory=list)
    """The digest of each window's script or recording. Empty if seeds or a schedule give the markets."""
    rules: dict[str, Any]
    rules_sha256: str
    prices: dict[str, dict[str, Any]] = Field(default_factory=dict)
    setups: dict[str, RegisteredSetup]
    random_traders: int
    random_setup_id: str
    start: datetime | None = None
    end: datetime | None = None
    every_s: int
    seed_commitment: str
    market_kind: MarketKind | None = None
    """None if the market is live or invented, which `sandbox` already says. Use `kind` to read it."""
    masked: bool = False
    recordings: RecordingSchedule | None = None
    generator: int = 1
    """The version of the generator that makes markets from seeds. It is 1 if no generator is used."""
    planted_edge: str | None = None

    # A null here is a value, not a line left blank.
    @model_validator(mode="before")
    @classmethod
    def _blank_is_absent(cls, data: Any) -> Any:
        return data

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        for hypothesis in self.hypotheses:
            if problem := next(self._problems(hypothesis), None):
                raise ValueError(f"hypothesis `{hypothesis.id}`: {problem}")
        if len(set(self.markets)) < len(self.markets):
            raise ValueError(
                "`markets`: two scripts are the same market, which counts once; make each differ"
            )
        if self.markets and len(self.markets) < self.windows:
            raise ValueError(
                f"`markets`: {self.windows} windows need as many markets, got {len(self.markets)}"
            )
        return self

    def _problems(self, hypothesis: Hypothesis) -> Iterator[str]:
        for name in filter(None, (hypothesis.setup, hypothesis.against)):
            if name not in self.setups:
                yield f"no bot is named `{name}`; choose from {', '.join(f'`{n}`' for n in self.setups)}"
            elif self.setups[name].copies < 2 and hypothesis.question != "picks_well":
                yield f"the noise floor is unknown with one copy; give `{name}` `copies: 3`"
        if hypothesis.question == "beats_random" and self.random_traders < 2:
            yield "it needs random traders; set `random_traders: 20`"
        if hypothesis.question == "picks_well" and self.rules.get("fills") == "mined":
            yield "with `fills: mined` a bot moves the prices of its own picks; use paper fills"
        if hypothesis.question == "picks_well" and self.rules["tokens"]["count"] < LEAST_PEERS:
            yield f"picks are compared with {LEAST_PEERS} listed tokens or more; raise `rules.tokens.count`"
        model = self.setups[hypothesis.setup].model
        if hypothesis.question == "makes_money" and model is not None:
            if model not in self.prices:
                yield (
                    f'a money claim needs a frozen price; add `prices: {{"{model}": '
                    "{input_usd_per_mtok: 1, output_usd_per_mtok: 4}}` with the paid list price"
                )
            if self.rules.get("compute_cap_usd") is None:
                yield "a money claim needs a cap on each run's bill; add `rules: {compute_cap_usd: 1}`"

    @property
    def kind(self) -> MarketKind:
        return market_kind(self.market_kind, sandbox=self.sandbox)

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def claim(self, hypothesis: Hypothesis) -> tuple[object, ...]:
        """A key that is equal for the same claim. It omits names and rules, which are easy to vary."""
        sides = (self.setups[name].setup_id for name in (hypothesis.setup, hypothesis.against) if name)
        # A test on listed recordings is exploratory, so it is not an attempt at a scheduled test's claim.
        rehearsal = self.kind == "recorded" and self.recordings is None
        return (self.chain_id, self.kind, rehearsal, self.planted_edge, hypothesis.question, *sides)


@dataclass(frozen=True, slots=True)
class RegistrationChange:
    """One difference between two registrations."""

    part: str
    """description, sample, or one of `MATERIAL`."""
    key: str
    before: Any
    after: Any

    def __str__(self) -> str:
        if self.before is None or self.after is None:
            verb, value = ("added", self.after) if self.before is None else ("removed", self.before)
            return f"{self.key} was {verb} ({_short(value)})"
        return f"{self.key} changed from {_short(self.before)} to {_short(self.after)}"


def changes(before: Registration, after: Registration) -> list[RegistrationChange]:
    old, new = before.to_json(), after.to_json()
    for document in (old, new):
        document["hypotheses"] = {one.pop("id"): one for one in document["hypotheses"]}
    found = [
        RegistrationChange(_PART_OF_KEY.get(key, "outcome"), *difference)
        for key in old | new
        for difference in _differences(key, old.get(key), new.get(key))
    ]
    return [one for one in found if not _follows(one, found)]


def document_sha256(document: dict[str, Any]) -> str:
    """SHA-256 of the RFC 8785 form: the hash to publish."""
    return hashlib.sha256(rfc8785.dumps(document)).hexdigest()


def commitment(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def window_seed(secret: str, index: int) -> int:
    """The seed of a test's window, counting from 0. Later seeds cannot be derived from it."""
    return int(hashlib.sha256(f"{secret}:{index}".encode()).hexdigest()[:16], 16) >> 1


def _differences(key: str, before: Any, after: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in sorted(before.keys() | after.keys()):
            yield from _differences(f"{key}.{name}", before.get(name), after.get(name))
    elif key == "markets" and before and after and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from _differences(f"{key}[{index}]", *pair)
    elif before != after:
        yield key, before, after


def _follows(change: RegistrationChange, found: list[RegistrationChange]) -> bool:
    """Whether this change is to a digest that differs only because of the other listed changes."""
    if change.key == "rules_sha256":
        return any(other.key.startswith("rules.") for other in found)
    owner = change.key.removesuffix("setup_id")
    return owner != change.key and any(other.key.startswith(owner) for other in found if other is not change)


def _short(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) == 64 and not text.strip("0123456789abcdef"):
        return text[:12]
    return text if len(text) <= 80 else f"{text[:79]}…"
