"""Finds what would spoil a window before it opens: a missing program, a wrong key, tight limits."""

import json
import math
from collections import Counter
from collections.abc import Mapping, Sequence

import structlog

from harnesses import HarnessError, Price, Setup
from harnesses.environment import Environment, scrub
from harnesses.kinds.command import CommandRunner
from harnesses.kinds.model import ModelRunner, UnreachableError
from harnesses.kinds.model.limiter import DAY_S, MINUTE_S
from harnesses.kinds.model.settings import ModelSettings
from harnesses.pricing import has_price
from harnesses.providers import find_endpoint, split_model
from referee import files
from referee.core.decisions import decision_schema
from referee.core.errors import InputError
from referee.core.orders import allowed_actions
from referee.core.rules import Rules
from referee.core.text import clean

log = structlog.get_logger()


class ProviderDownError(InputError):
    """Nothing answers at a provider's address: it is wrong, or the provider is down."""


class Preflight:
    """The checks, cheapest first. Only `probe` spends anything."""

    def __init__(self, commands: CommandRunner, models: ModelRunner, environment: Environment) -> None:
        self._commands, self._models, self._environment = commands, models, environment

    def check_setup(
        self, setup: Setup, prices: Mapping[str, Price], capped: bool, *, here: bool = True
    ) -> None:
        """Programs and keys are looked for only if the setup's turns are taken `here`."""
        harness, manifest = setup.harness, setup.harness.manifest
        try:
            self._check_secrets(setup)
            if harness.kind == "builtin" and (setup.model or setup.settings):
                raise HarnessError("a built-in bot has no model; remove `model` and `settings`")
            if not setup.model and (harness.kind == "model" or manifest.needs_model):
                raise HarnessError("needs a model; add one, such as `model: anthropic:claude-haiku-4-5`")
            if setup.settings and manifest.takes_settings is False:
                raise HarnessError("this harness passes no `settings` to its model; remove them")
            if harness.kind == "command" and here:
                self._commands.check(harness)
            if harness.kind == "model" and setup.model:
                files.validate(setup.settings, ModelSettings, f"{harness.name}: settings")
                if here:
                    find_endpoint(setup.model, self._environment)
                if _limits_dollars(setup, capped) and not has_price(setup.model, prices):
                    raise HarnessError(
                        f"{setup.model} has no known price, so a dollar limit cannot be kept; "
                        "give it one under `prices`, or remove the limit"
                    )
        except HarnessError as error:
            raise InputError(self._about(setup, error)) from None

    def check_room(
        self, setups_with_copies: Sequence[tuple[Setup, int]], turns: int, wake_every_s: float, turn_s: float
    ) -> None:
        """Count the fewest calls that make sense: one a turn, and two where there are tools to call."""
        each_round: Counter[str] = Counter()
        for setup, copies in setups_with_copies:
            if setup.harness.kind == "model" and setup.model:
                each_round[split_model(setup.model)[0].name] += copies * (2 if setup.harness.tools else 1)
        for provider, calls in each_round.items():
            limiter = self._models.limiter(provider)
            a_minute, a_day = limiter.limits.calls_per_minute, limiter.limits.calls_per_day
            if a_minute and calls > a_minute * math.ceil(turn_s / MINUTE_S):
                raise InputError(
                    f"{provider}: one round of turns needs at least {calls} calls in {turn_s:g} s, and "
                    f"`calls_per_minute` is {a_minute}; use fewer copies, or give the turns more time"
                )
            needed = calls * min(turns, math.ceil(DAY_S / wake_every_s))
            if a_day and needed > (left := max(0, a_day - limiter.calls_today())):
                raise InputError(
                    f"{provider}: the window needs at least {needed} calls in a day, and {left} of "
                    f"`calls_per_day` ({a_day}) are left; use fewer copies or fewer turns"
                )

    async def probe(
        self,
        setup: Setup,
        capped: bool,
        prices: Mapping[str, Price] | None = None,
        rules: Rules | None = None,
    ) -> None:
        if setup.harness.kind != "model":
            return
        rules = rules or Rules()
        actions = allowed_actions(rules, setup.harness.manifest.actions)
        schema = decision_schema(
            "trade", actions, rules.max_orders, ask_forecasts=rules.ask_forecasts, deals=rules.deals
        )
        try:
            trouble = await self._models.probe(
                setup, needs_usage=_limits_dollars(setup, capped), schema=schema, prices=prices
            )
        except HarnessError as error:
            raise InputError(self._about(setup, error)) from None
        except UnreachableError as error:
            raise ProviderDownError(self._about(setup, error)) from None
        if trouble:
            log.warning("the model could not be checked", why=self._about(setup, trouble))

    def _check_secrets(self, setup: Setup) -> None:
        """A setup is stored and published whole, so it is refused, not scrubbed."""
        manifest = setup.harness.manifest
        written = setup.harness.files | {
            "harness.yaml": json.dumps(manifest.to_json()).encode(),
            "`settings`": json.dumps([setup.model, setup.settings]).encode(),
        }
        # A dummy key such as `not-needed` may appear in a README. Real keys are longer.
        keys = [
            key.encode(errors="replace") for key in self._environment.secrets(manifest.env) if len(key) >= 16
        ]
        for place, content in written.items():
            if any(key in content for key in keys):
                raise HarnessError(f"{place} holds one of your keys, and would be published; move it to .env")

    def _about(self, setup: Setup, problem: object) -> str:
        name = " with ".join(filter(None, [setup.harness.name, setup.model]))
        return clean(scrub(f"{name}: {problem}", self._environment.secrets()), 700)


def _limits_dollars(setup: Setup, capped: bool) -> bool:
    return capped or setup.harness.manifest.limits.dollars is not None
