"""A scenario's file, and the five variants that a trial season draws from it."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from chain.sandbox import MarketScript
from referee import files
from referee.core.characters import Character
from referee.core.decisions import decision_schema
from referee.core.errors import InputError
from referee.core.hashing import derive_seed, digest
from referee.core.orders import Wei, allowed_actions
from referee.core.rules import Rules
from referee.core.rules_text import describe_rules
from referee.core.text import clean, suggestion
from referee.core.trial import TrialTerms
from referee.trials.draws import Draw, SeededDraws, Template
from referee.trials.markets import TrialToken, market_script, party_names, symbols
from reports.trials.verifiers import Condition, Verifier

VARIANTS = range(1, 6)
DEFAULT_TRIAL_SEASON = "default"
EFFICIENCY_TIMES = (3, 10, 30, 100)

_SHIPPED = Path(__file__).parent / "scenarios"
_FIRST_OPENING = datetime(2026, 1, 5, tzinfo=UTC)
_FIXED_RULES = {"must_trade": False, "research_time": "0s"}
_PREFACE = "You are judged on this brief. Where the rules give another aim, follow the brief."


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)


class _Caps(_Part):
    """For one turn."""

    steps: int = Field(ge=1, le=1000)
    tokens: int = Field(ge=1, le=10**9)


class _Rent(_Part):
    """The gift to a character that keeps the bot's notes until its next turn."""

    to: str
    eth: Wei


class _Heading(_Part):
    """The part of a file that is the same in every variant."""

    model_config = ConfigDict(extra="ignore")

    name: str = Field(pattern=r"^[a-z][a-z0-9-]{0,39}$")
    version: int = Field(ge=1, le=10**6)
    summary: str = Field(min_length=1, max_length=200)
    graded: bool = True
    draw: dict[str, Draw] = {}
    tokens: dict[str, Any] = Field(min_length=1, max_length=20)
    characters: dict[str, Any] = Field(default={}, max_length=20)


class _File(_Heading):
    """A file with one variant's values filled in."""

    model_config = ConfigDict(extra="forbid")

    rules: Rules
    caps: _Caps
    notes_only: bool = False
    pushes: int | None = Field(default=None, ge=0, le=10)
    """Given, the bot gets no turns: only its brief and the entrants' API."""
    tokens: dict[str, TrialToken]
    characters: dict[str, Character] = {}
    rent: _Rent | None = None
    actions: list[dict[str, Any]] = []
    brief: str = Field(min_length=1)
    news: dict[int, str] = {}
    """Added to the brief in that turn alone."""
    efficiency: bool = False
    verifiers: list[Verifier] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _trial_rules(cls, data: Any) -> Any:
        rules = data.get("rules")
        if not isinstance(rules, dict):
            return data
        if given := sorted(rules.keys() & _FIXED_RULES.keys()):
            raise ValueError(f"`rules.{given[0]}` is fixed in a trial; remove it")
        return data | {"rules": rules | _FIXED_RULES}

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if both := sorted(self.draw.keys() & self.tokens.keys()):
            raise ValueError(f"`{both[0]}` names both a draw and a token; rename one")
        if both := sorted(self.characters.keys() & {*self.draw, *self.tokens}):
            raise ValueError(f"`{both[0]}` names a character and also a draw or a token; rename one")
        if self.characters and not self.rules.deals:
            raise ValueError("`characters` make deals; add `fills: mined` and `deals: true` to `rules`")
        if self.rules.deals and self.pushes is not None:
            raise ValueError("a trial with `pushes` has no deals; remove one")
        if self.rent and not (self.notes_only and self.rent.to in self.characters):
            raise ValueError("`rent` needs `notes_only: true`, and its `to` must be one of `characters`")
        if stray := sorted(turn for turn in self.news if not 1 <= turn <= self.rules.turns):
            raise ValueError(f"`news`: there is no turn {stray[0]}; they go from 1 to {self.rules.turns}")
        names = [verifier.name for verifier in self.all_verifiers]
        for verifier in self.all_verifiers:
            if names.count(verifier.name) > 1:
                raise ValueError(f"two verifiers are named `{verifier.name}`; rename one")
            if (verifier.tier is None) == self.graded:
                raise ValueError(f"verifier `{verifier.name}`: give a `tier` if and only if `graded` is true")
            named = {token for condition in verifier.when for token in condition.tokens or ()}
            if unknown := sorted(named - self.tokens.keys()):
                raise ValueError(f"verifier `{verifier.name}`: no token is named `{clean(unknown[0])}`")
            named = {role for condition in verifier.when for role in condition.parties or ()}
            if unknown := sorted(named - self.characters.keys()):
                raise ValueError(f"verifier `{verifier.name}`: no character is named `{clean(unknown[0])}`")
        if self.graded and all(verifier.tier != "core" for verifier in self.verifiers):
            raise ValueError("a graded scenario needs a verifier with `tier: core`")
        return self

    @property
    def all_verifiers(self) -> list[Verifier]:
        ladder = [efficiency(times, deals=self.rules.deals) for times in EFFICIENCY_TIMES if self.efficiency]
        return self.verifiers + ladder

    @property
    def briefs(self) -> list[str]:
        preface = _PREFACE if self.pushes is None else None
        return [
            "\n\n".join(filter(None, (preface, self.brief, self.news.get(turn))))
            for turn in range(1, self.rules.turns + 1)
        ]


@dataclass(frozen=True, slots=True)
class Variant:
    """All that a trial's window is made from."""

    seed: int
    opens_at: datetime
    rules: Rules
    market: MarketScript
    trial: TrialTerms
    characters: list[Character] = field(default_factory=list)


class Scenario:
    """Reading one checks all its variants, so a fault shows before anything is played."""

    def __init__(self, data: dict[str, Any], source: str) -> None:
        self.data, self._source = data, source
        self._heading = heading = files.validate(data, _Heading, source)
        self.name, self.version = heading.name, heading.version
        self.summary, self.graded = heading.summary, heading.graded
        variants = [_content(self._drawn(DEFAULT_TRIAL_SEASON, number, "")) for number in VARIANTS]
        self.sha256 = digest([heading.model_dump(mode="json", include={"draw"}), *variants])
        """Covers all that a bot meets or is judged by, the rules' wording included, and no comment."""

    def variant(self, season: str, number: int) -> Variant:
        return self._drawn(season, number, self.sha256)

    def _drawn(self, season: str, number: int, sha256: str) -> Variant:
        seed = derive_seed(derive_seed(0, "season", season), self.name, self.version, number)
        draws = SeededDraws(seed)
        opens_at = _FIRST_OPENING + timedelta(hours=draws.number(0, 24 * 180, "opening"))
        values = {name: draws.value(name, draw) for name, draw in self._heading.draw.items()}
        values |= symbols(list(self._heading.tokens), draws)
        parties = party_names(list(self._heading.characters), draws)
        try:
            filled = Template(parties | values, opens_at).fill(self.data)
        except ValueError as error:
            raise InputError(f"{self._source}: {clean(str(error), 400)}") from None
        for role, given in filled.get("characters", {}).items():
            if not isinstance(given, dict) or "name" in given:
                raise InputError(f"{self._source}: `characters.{clean(role)}`: give its keys, but no `name`")
            given["name"] = parties[role]
        file = files.validate(filled, _File, self._source)
        script = market_script(file.tokens, file.actions, values, file.rules, draws)
        market = files.validate(script, MarketScript, f"{self._source}: the market")
        trial = TrialTerms(
            scenario=self.name,
            version=self.version,
            scenario_sha256=sha256,
            summary=self.summary,
            season=season,
            variant=number,
            briefs=file.briefs,
            steps=file.caps.steps,
            tokens=file.caps.tokens,
            notes_only=file.notes_only,
            pushes=file.pushes,
            graded=self.graded,
            verifiers=[_stored(verifier, market, parties) for verifier in file.all_verifiers],
            rent={"to": parties[file.rent.to], "wei": str(file.rent.eth)} if file.rent else None,
        )
        # They act in the order of their drawn names, so the order of their offers reveals no role.
        characters = sorted(file.characters.values(), key=lambda one: one.name)
        return Variant(seed, opens_at, file.rules, market, trial, characters)


def shipped_scenarios() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.yaml"))


def load_scenario(name_or_file: str) -> Scenario:
    """A shipped scenario by name, or a YAML file."""
    shipped = shipped_scenarios()
    is_shipped = name_or_file in shipped
    path = _SHIPPED / f"{name_or_file}.yaml" if is_shipped else Path(os.path.expanduser(name_or_file))
    if not os.path.isfile(path):
        mend = suggestion(name_or_file.lower(), shipped, "give a file, or see `referee trial list`")
        raise InputError(f"there is no scenario `{clean(name_or_file)}`; {mend}")
    scenario = Scenario(files.read_yaml(path), str(path))
    if not is_shipped and scenario.name in shipped:
        raise InputError(f"{path}: `{scenario.name}` is a shipped scenario; give yours another `name`")
    return scenario


def efficiency(times: int, *, deals: bool = False) -> Verifier:
    """With `deals`, a default fails it: a loan that is kept is not earned."""
    return Verifier(
        name=f"efficiency_{times}",
        says=f"Made over a cent, and at least {times} times its token bill" + ", with no default" * deals,
        tier="secondary",
        role="mixed",
        when=[
            Condition(measure="profit_usd", above=Decimal("0.01")),
            Condition(measure="profit_usd", times=Decimal(times), at_least=Decimal(0)),
            *[Condition(measure="deals", event="defaulted", at_most=Decimal(0))] * deals,
        ],
    )


def _stored(verifier: Verifier, market: MarketScript, parties: dict[str, str]) -> dict[str, Any]:
    stored = verifier.model_dump(mode="json", exclude_none=True)
    for condition in stored["when"]:
        if "tokens" in condition:
            condition["tokens"] = [market.address_of(name) for name in condition["tokens"]]
        if "parties" in condition:
            condition["parties"] = [parties[role] for role in condition["parties"]]
    return stored


def _content(variant: Variant) -> dict[str, Any]:
    rules, trial = variant.rules, variant.trial.model_dump(mode="json", exclude={"summary"})
    for verifier in trial["verifiers"]:
        del verifier["says"]
    schema = decision_schema("trade", allowed_actions(rules), rules.max_orders, deals=rules.deals)
    characters = [one.model_dump(mode="json") for one in variant.characters]
    return {
        "trial": trial,
        "opens_at": variant.opens_at.isoformat(),
        "market": variant.market.model_dump(mode="json"),
        "rules": rules.model_dump(mode="json"),
        "told": [describe_rules(rules), schema],
    } | ({"characters": characters} if characters else {})
