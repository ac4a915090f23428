"""Hands a turn to its kind's runner, under a grant, and returns a record that is safe to store."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from canonical import Json
from harnesses import Answer, Grant, Price, ProviderLimits, Setup, TurnRunner
from harnesses.environment import Environment, scrub
from harnesses.kinds.builtin import BuiltinRunner
from harnesses.kinds.command import CommandRunner
from harnesses.kinds.model import ModelRunner
from harnesses.providers import PROVIDERS
from harnesses.tools import TOOLS, Tool
from harnesses.usage import broken_limit
from referee.core.errors import InputError
from referee.core.rules import Rules
from referee.core.text import clean
from referee.turns.preflight import Preflight
from referee.turns.session import AnswerTool, ToolCall, ToolSession

SetupCheck = Callable[[Setup, Mapping[str, Price], bool], Awaitable[None]]
"""Takes the place of `Turns.check_setup` for a kind whose programs and keys are on another machine."""


@dataclass(frozen=True, slots=True)
class TurnResult:
    """What happened in one turn: the bot's answer and its use of the tools."""

    answer: Answer
    tool_calls: tuple[ToolCall, ...] = ()
    shown: frozenset[str] = frozenset()
    """The addresses that the tools showed."""
    market_outage: bool = False
    """The tools were down, or used up most of a turn that timed out. A failed turn is then not the bot's."""


class Turns:
    """One for a process, since the providers' limits are shared by all its windows."""

    def __init__(
        self,
        workdir: Path,
        *,
        dotenvs: Sequence[Path] = (Path(".env"),),
        tools_url: str = "",
        runners: Mapping[str, TurnRunner] | None = None,
        checks_elsewhere: Mapping[str, SetupCheck] | None = None,
        limits: dict[str, ProviderLimits] | None = None,
        home: Path | None = None,
    ) -> None:
        """`runners` add to or replace this machine's, by kind. `set_limits` keeps `limits` up to date.

        An isolated bot sees neither the `home` nor the `dotenvs`.
        """
        self.environment, self.tools_url = Environment(dotenvs), tools_url
        self._commands = CommandRunner(workdir, self.environment, [*dotenvs, *filter(None, [home])])
        self._models = ModelRunner(workdir, self.environment)
        self._preflight = Preflight(self._commands, self._models, self.environment)
        self.runners: dict[str, TurnRunner] = {
            "builtin": BuiltinRunner(),
            "command": self._commands,
            "model": self._models,
            **(runners or {}),
        }
        self.checks_elsewhere = dict(checks_elsewhere or {})
        self.limits = {} if limits is None else limits
        self._sessions: dict[str, ToolSession] = {}

    async def take(
        self,
        setup: Setup,
        turn: Json,
        *,
        run: str,
        seed: int,
        seconds: float,
        dollars: Decimal | None,
        prices: Mapping[str, Price],
        answer_tool: AnswerTool,
        extra_tools: Sequence[Tool] = (),
        tokens: int | None = None,
        steps: int | None = None,
    ) -> TurnResult:
        """Take one turn. `dollars` is what is left of the run's cap; the last three are a trial's."""
        harness = setup.harness
        runner, limits = self.runners[harness.kind], harness.manifest.limits
        if harness.kind == "builtin":
            grant = Grant(run=run, seed=seed, seconds=seconds)
            return TurnResult(await runner.take(setup, turn, grant, ToolSession((), 0, answer_tool)))
        if dollars is not None and (dollars < 0 or (dollars == 0 and setup.uses_model)):
            message = "The run has used up its dollar cap, so the bot was not asked."
            return TurnResult(Answer(status="bot_error", error="dollar_cap", message=message))

        if tokens is not None:
            limits = limits.model_copy(update={"tokens": min(tokens, limits.tokens or tokens)})
        tools = [*(TOOLS[tool["name"]] for tool in harness.tools), *extra_tools]
        grant = Grant(
            run=run,
            seed=seed,
            seconds=min(seconds, limits.seconds or seconds),
            dollars=dollars,
            limits=limits,
            steps=steps,
            prices=dict(prices),
            tools=[tool.definition for tool in tools],
            token=secrets.token_urlsafe(32),
            tools_url=self.tools_url,
        )
        session = self._sessions[grant.token] = ToolSession(tools, limits.tool_calls, answer_tool)
        try:
            answer = await runner.take(setup, turn, grant, session)
        finally:
            del self._sessions[grant.token]
            await session.close()
        hidden = [*self.environment.secrets(harness.manifest.env), grant.token]
        return _record(_held_to_limits(answer, grant, session), grant, session, hidden)

    def session(self, token: str) -> ToolSession | None:
        """The tool session for a bearer token, while its turn lasts."""
        return self._sessions.get(token)

    async def preflight(
        self,
        setups_with_copies: Sequence[tuple[Setup, int]],
        *,
        turns_each: int,
        wake_every_s: float,
        providers: Mapping[str, ProviderLimits],
        prices: Mapping[str, Price] | None = None,
        capped: bool = False,
        turn_s: float | None = None,
        rules: Rules | None = None,
    ) -> None:
        """Raise InputError for what would spoil a window, before it opens.

        `capped` says that the rules cap a run's bill. `turn_s` is a turn's time, if not `wake_every_s`.
        """
        self.environment.reload()
        self.set_limits(providers)
        for setup, _ in setups_with_copies:
            if setup.harness.kind not in self.runners:
                raise InputError(f"{setup.harness.name}: this referee takes no {setup.harness.kind} turns")
            here = setup.harness.kind not in self.checks_elsewhere
            self._preflight.check_setup(setup, prices or {}, capped, here=here)
        self._preflight.check_room(setups_with_copies, turns_each, wake_every_s, turn_s or wake_every_s)

        def probe(setup: Setup) -> Awaitable[None]:
            if check := self.checks_elsewhere.get(setup.harness.kind):
                return check(setup, prices or {}, capped)
            return self._preflight.probe(setup, capped, prices, rules)

        # All at once, so that many setups take no longer than one setup's deadline.
        probes = (probe(setup) for setup, _ in setups_with_copies)
        for error in filter(None, await asyncio.gather(*probes, return_exceptions=True)):
            raise error

    async def check_setup(self, setup: Setup, prices: Mapping[str, Price], capped: bool) -> None:
        """Raise InputError unless this machine can take the setup's turns."""
        self.environment.reload()
        self._preflight.check_setup(setup, prices, capped)
        await self._preflight.probe(setup, capped, prices)

    def set_limits(self, providers: Mapping[str, ProviderLimits]) -> None:
        """The newest limits given for a provider hold for all windows."""
        for name, limits in providers.items():
            if name not in PROVIDERS:
                raise InputError(
                    f"`providers`: there is no `{clean(name)}`; choose from {', '.join(PROVIDERS)}"
                )
            self._models.limiter(name).limits = self.limits[name] = limits

    def release(self, run: str) -> None:
        """Drop a finished run's private folder."""
        self._commands.release(run)

    async def close(self) -> None:
        """Close the connections to providers, and end the process that starts bots."""
        self._commands.close()
        await self._models.close()


def _held_to_limits(answer: Answer, grant: Grant, session: ToolSession) -> Answer:
    if session.over_limit:
        message = f"It called tools more than {grant.limits.tool_calls} times."
        return answer.as_bot_error("tool_call_limit", message)
    if answer.status == "answered" and (broken := broken_limit(answer.model_calls, grant)):
        return answer.as_bot_error(*broken)
    return answer


def _record(answer: Answer, grant: Grant, session: ToolSession, hidden: Sequence[str]) -> TurnResult:
    def safe_fields(fields: Mapping[str, object]) -> Json:
        return {name: scrub(value, hidden) for name, value in fields.items()}

    fields = safe_fields(dict(answer))
    fields["message"] = fields["message"] and clean(fields["message"], 500)
    fields["model_calls"] = [call.model_copy(update=safe_fields(dict(call))) for call in answer.model_calls]
    calls = tuple(ToolCall(**safe_fields(vars(call))) for call in session.calls)
    starved = answer.error == "timeout" and session.waited_s > grant.seconds / 2
    return TurnResult(Answer(**fields), calls, frozenset(session.shown), session.market_outage or starved)
