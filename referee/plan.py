"""The plan that a window file resolves to, with its harnesses and markets read."""

import json
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from canonical import Json
from chain.profiles import Profile
from chain.sandbox import MarketScript
from harnesses import HarnessError, Setup
from referee import files
from referee.core.errors import InputError, as_input_error
from referee.core.orders import ACTIONS
from referee.core.rules import Rules
from referee.core.text import clean
from referee.core.trial import TrialTerms
from referee.core.units import format_duration
from referee.matrix import check_size, combinations, held_out_of, label, vary
from referee.networks import SANDBOX, load_profile, locate_profile
from referee.recordings import PrivateMarket, RecordingFile, read_markets
from referee.turns import load_harness
from referee.turns.loading import up_to_date
from referee.window_file import MAX_RUNS, Bot, Repeat, WindowFile, WindowPart, WindowTerms

MAX_SWEEP_RUNS = 100_000
RANDOM_TRADER = "random"
ENTRANTS_MIN_AGE, ENTRANTS_MIN_LIQUIDITY_ETH = timedelta(days=1), Decimal(2)


class PlanEntry(WindowPart):
    """A setup and how many runs it gets."""

    name: str
    setup: Setup
    copies: int = 1
    matrix: Json | None = None
    """Its values, if a matrix made it."""


class Plan(WindowTerms):
    """All that is needed to schedule a window, with nothing left to read but the network's profile."""

    entries: list[PlanEntry]
    market: MarketScript | None = None
    """A private sandbox's script. With none, and no `markets`, the seed makes the market."""
    markets: list[RecordingFile | MarketScript] = Field(default=[])
    """One for each window of the series, or one for all of them."""
    purpose: Literal["window", "exam", "trial"] = "window"
    registration: str | None = None
    trial: TrialTerms | None = None
    held_out: int = 0
    """The series' last windows, which only the `chosen` entry plays."""
    chosen: str | None = None

    @property
    def turn_s(self) -> float:
        """Real time for a trading turn. On the wall clock, the next wake ends it too."""
        rules = self.rules
        return (rules.turn_time if self.virtual else min(rules.turn_time, rules.wake_every)).total_seconds()

    @property
    def stores_proofs(self) -> bool:
        """Mined fills need none, because they are checked by mining them again."""
        usually = self.network != SANDBOX and self.purpose == "window"
        return self.rules.fills != "mined" and (usually if self.proofs is None else self.proofs)

    @property
    def run_count(self) -> int:
        """With every seat for entrants taken."""
        runs = self.random_traders + sum(entry.copies for entry in self.entries)
        return runs + (self.entrants.seats if self.entrants else 0)

    @property
    def shared(self) -> bool:
        """Whether a run meets others, who move its prices or make deals with it."""
        return self.rules.fills == "mined" and self.run_count + len(self.characters) > 1

    def up_to_date(self) -> "Plan":
        """A stored plan with its setups as this version plays them, and so under their present hashes."""
        entries = [one.model_copy(update={"setup": up_to_date(one.setup)}) for one in self.entries]
        return self.model_copy(update={"entries": entries})

    @property
    def recordings(self) -> list[RecordingFile]:
        return [market for market in self.markets if isinstance(market, RecordingFile)]

    @property
    def seeded(self) -> bool:
        """Whether the seed makes the market. Otherwise `generator` has no effect."""
        return self.network == SANDBOX and not (self.market or self.markets)

    @property
    def is_sweep(self) -> bool:
        """A series with an end, which has a matrix or else several markets on the virtual clock."""
        if self.purpose != "window" or self.registration or self.entrants or not self.repeat.times:
            return False
        return any(entry.matrix for entry in self.entries) or (self.virtual and self.repeat.times > 1)

    @property
    def windows(self) -> int | None:
        """How many windows every entry plays. None is without end."""
        return self.repeat.times and self.repeat.times - self.held_out

    def entries_of(self, repeat: int) -> list[PlanEntry]:
        held_out = self.windows is not None and repeat >= self.windows
        return [entry for entry in self.entries if not held_out or entry.name == self.chosen]

    def market_of(self, repeat: int) -> PrivateMarket | None:
        """The market of one window of the series, counting from 0."""
        return self.markets[repeat % len(self.markets)] if self.markets else self.market

    @classmethod
    def from_json(cls, data: object) -> Self:
        """The inverse of `model_dump(mode="json")`, in which a harness's files are base64."""
        return cls.model_validate_json(json.dumps(data))

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if not 0 < (runs := self.run_count) <= MAX_RUNS:
            raise ValueError(f"a window has 1 to {MAX_RUNS:,} runs, not {runs:,}; see `bots` and `copies`")
        if self.network != SANDBOX and (self.market or self.markets or self.clock == "virtual"):
            raise ValueError("`market`, `markets` and `clock: virtual` need `network: sandbox`; remove them")
        if self.rules.fills == "mined" and self.network != SANDBOX:
            raise ValueError("`fills: mined` needs `network: sandbox`; nothing is sent to any other chain")
        if self.rules.fills == "mined" and not self.virtual:
            raise ValueError("`fills: mined` plays on the virtual clock; remove `clock`")
        if self.characters and not self.rules.deals:
            raise ValueError("`characters` talk and make deals; add `rules: {deals: true}`")
        if len({one.name for one in self.characters}) < len(self.characters):
            raise ValueError("two `characters` have one name; rename one")
        if self.repeat.every is not None and self.repeat.every < self.rules.duration:
            raise ValueError("the windows would overlap; make `repeat.every` at least `duration`")
        total = runs * (self.repeat.times or 1)
        if total > MAX_SWEEP_RUNS and (self.held_out or any(entry.matrix for entry in self.entries)):
            raise ValueError(
                f"a sweep has at most {MAX_SWEEP_RUNS:,} runs, not {total:,}; "
                "use fewer values, `copies` or markets"
            )
        if self.held_out and not (self.is_sweep and self.virtual and (self.seeded or self.markets[1:])):
            raise ValueError(
                "`hold_out` needs seeded markets or `markets`, the virtual clock and no `entrants`"
            )
        if self.planted_edge and not self.seeded:
            raise ValueError("`planted_edge` is for a sandbox market that the seed makes; remove it")
        if self.planted_edge and self.generator == 1:
            raise ValueError("`planted_edge` needs `generator: 2`; add that")
        return self

    @model_validator(mode="after")
    def _fits_its_recordings(self) -> Self:
        if self.mask and not 0 < len(self.recordings) == len(self.markets):
            raise ValueError("`mask` is for recordings, and this market is not one; remove it")
        if self.recordings and not self.virtual:
            raise ValueError("a recording plays on the virtual clock; remove `clock`")
        if self.recordings and self.repeat.every is not None:
            raise ValueError("recordings are played back to back; remove `repeat.every`")
        for recording in self.recordings:
            if self.rules.duration > recording.length:
                raise ValueError(
                    f"`duration` is {format_duration(self.rules.duration)}, and {recording.path} lasts "
                    f"{format_duration(recording.length)}; shorten the window, or record a longer stretch"
                )
        if self.recordings and self.start and not self.mask and self.start != self.recordings[0].opens_at:
            raise ValueError(
                f"`start` is {self.start:%Y-%m-%d %H:%M:%S} UTC, and {self.recordings[0].path} opens at "
                f"{self.recordings[0].opens_at:%Y-%m-%d %H:%M:%S} UTC; remove `start`, or add `mask: true`"
            )
        return self


def read_plan(path: Path) -> Plan:
    """Read a window file, with the harnesses and the market that it names."""
    return plan_from(files.read_yaml(path), str(path), path.parent)


def plan_from(keys: object, source: str, base: Path = Path()) -> Plan:
    """Check a window file's keys and resolve them."""
    return resolve(files.validate(keys, WindowFile, source), base, source)


def resolve(file: WindowFile, base: Path, source: str) -> Plan:
    """Paths are relative to `base`; errors name `source`."""
    with as_input_error(InputError, about=source):
        found = {
            "network": locate_profile(file.network, base),
            "entries": _entries(file.bots, base),
            **_markets(file, base),
        }
        if file.entrants and file.network != SANDBOX:
            found["rules"] = _rules_for_entrants(file.rules, load_profile(str(found["network"])))
        if file.hold_out:
            found["held_out"] = held_out_of(file.hold_out, found.get("repeat", file.repeat).times)
    return files.validate({key: getattr(file, key) for key in WindowTerms.model_fields} | found, Plan, source)


def _rules_for_entrants(rules: Rules, profile: Profile) -> Rules:
    """An entrant can launch a token and lift its price, so live tokens are by default older and deeper."""
    if profile.sandbox:
        return rules
    own = rules.tokens
    defaults: dict[str, object] = {"min_liquidity_eth": ENTRANTS_MIN_LIQUIDITY_ETH}
    age = min(ENTRANTS_MIN_AGE, timedelta(seconds=profile.history.launches_s))
    if own.max_age is None or own.max_age > age:
        defaults["min_age"] = age
    unset = {key: value for key, value in defaults.items() if key not in own.model_fields_set}
    return rules.model_copy(update={"tokens": own.model_copy(update=unset)})


def _markets(file: WindowFile, base: Path) -> dict[str, Any]:
    """The plan's markets, with the number of windows and the duration that they imply."""
    if file.market and file.markets:
        raise InputError("`market` and `markets` are both given; keep one")
    markets = read_markets([file.market] if file.market else file.markets, base)
    if file.market and len(markets) > 1:
        raise InputError(
            f"`market`: {file.market} holds {len(markets)} markets; write `markets` to play each"
        )
    if file.market and isinstance(markets[0], MarketScript):
        return {"market": markets[0]}
    found: dict[str, Any] = {"markets": markets}
    if file.markets:
        times = file.repeat.times if "repeat" in file.model_fields_set else None
        if times is not None and times > len(markets):
            raise InputError(f"`repeat`: {times} windows need as many `markets`, got {len(markets)}")
        found = {
            "markets": markets[:times],
            "repeat": Repeat(times=times or len(markets), every=file.repeat.every),
        }
    if markets and isinstance(markets[0], RecordingFile) and "duration" not in file.rules.model_fields_set:
        found["rules"] = file.rules.model_dump(mode="json") | {"duration": format_duration(markets[0].length)}
    return found


def _entries(bots: list[Bot], base: Path) -> list[PlanEntry]:
    check_size(bot.matrix for bot in bots)
    made = [
        (f"`bots[{index}]`", bot, values, _setup(bot, values, base, f"`bots[{index}]`"))
        for index, bot in enumerate(bots)
        for values in combinations(bot.matrix)
    ]
    entries: dict[str, PlanEntry] = {}
    lines = Counter({key: setup.harness.name for key, _, _, setup in made}.values())
    for key, bot, values, setup in made:
        differs = label(bot.matrix, values)
        if setup.id in entries:
            raise InputError(
                f"{key}{f' with {clean(differs)}' * bool(differs)} is the same setup as an earlier one; "
                + ("keep one of them" if differs else "raise its `copies` instead")
            )
        shared = lines[setup.harness.name] > 1 and "model" not in bot.matrix
        stem = bot.name or f"{setup.harness.name} {setup.model or '' if shared else ''}"
        alone = differs and not bot.name and sum(bool(other.matrix) for other in bots) == 1
        name = clean(differs if alone else f"{stem} {differs}")
        if any(entry.name == name for entry in entries.values()):
            if bot.name and not differs:
                raise InputError(f"{key[:-1]}.name` is taken by an earlier bot; choose another")
            name = f"{name} {setup.id[:6]}"
        entries[setup.id] = PlanEntry(name=name, setup=setup, copies=bot.copies, matrix=values or None)
    return list(entries.values())


def _setup(bot: Bot, values: Json, base: Path, key: str) -> Setup:
    with as_input_error(InputError, HarnessError, about=key):
        setup = Setup(harness=load_harness(bot.harness, base), model=bot.model, settings=bot.settings)
        setup = up_to_date(vary(setup, values, base))
        _ = setup.id
    if setup.harness.kind == "builtin" and (setup.model or setup.settings):
        raise InputError(f"{key}: `{setup.harness.name}` uses no model; remove `model` and `settings`")
    if unknown := set(setup.harness.manifest.actions or ()) - ACTIONS.keys():
        raise InputError(
            f"{key}: there is no action `{clean(min(unknown))}`; choose from {', '.join(ACTIONS)}"
        )
    return setup
