"""A market as data: tokens, pools and timed actions."""

import difflib
from collections.abc import Collection
from decimal import Decimal
from typing import Any, Self

from pydantic import Field, field_serializer, model_validator

from canonical.model import Canonical
from chain.sandbox import actions
from chain.sandbox.actions import Action
from chain.sandbox.addresses import token_address
from chain.sandbox.quantities import Amount, ScriptPart, Seconds
from chain.sandbox.specs import PoolSpec, TokenSpec
from chain.values import Address
from chain.venues.venue import VENUE_TYPES

STABLE = "USDG"
STABLE_POOL = "eth-usd"
LEAD_S = 1260
"""How long before the opening a window needs its chain: the research turn and a minute."""

_ASSETS = ("ETH", "WETH", STABLE)
_MOST_ACTIONS = 200_000
_STEADY_HEARTBEATS = 4096


class MarketScript(ScriptPart, Canonical):
    """Every market also has USDG, a stable coin, and `eth-usd`, its deep V3 pool against WETH."""

    seed: int = 0
    """Decides the addresses of tokens and actors."""
    eth_usd: Amount = Field(default=Decimal(3000), ge=1, le=10**6)
    block_every: Seconds = Field(default=10, ge=1)
    """A block is mined at each multiple of this, and in each second that has an action."""
    blocks_from: Seconds = -LEAD_S
    """Before this, only actions make blocks, so a long history costs nothing."""
    tokens: dict[str, TokenSpec] = Field(default_factory=dict)
    pools: dict[str, PoolSpec] = Field(default_factory=dict)
    actions: tuple[Action, ...] = ()

    def address_of(self, token: str) -> Address:
        """Where one of the script's tokens will be."""
        return token_address(self.seed, token, self.tokens[token])

    def timeline(self) -> list[tuple[int, int]]:
        """Each occurrence of an action as (second, position in `actions`), in the order of play."""
        return sorted((at, position) for position, action in enumerate(self.actions) for at in action.times)

    def heartbeat_after(self, second: int) -> int:
        """The next second that has a block even without an action."""
        earliest = max(second + 1, self.blocks_from)
        # Each state that anvil keeps holds a copy of every block hash, so a long market must slow down:
        # after the steady heartbeats, their spacing doubles whenever the market's age does.
        doublings = (max(earliest, 0) // (self.block_every * _STEADY_HEARTBEATS)).bit_length()
        return earliest + -earliest % (self.block_every << doublings)

    @field_serializer("actions")
    def _as_written(self, played: tuple[Action, ...]) -> list[dict[str, Any]]:
        # With its defaults filled in, `set_token` would reset the settings that it leaves alone.
        return [{"do": one.do} | one.model_dump(mode="json", exclude_unset=True) for one in played]

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if taken := sorted(self.tokens.keys() & _ASSETS | self.pools.keys() & {STABLE_POOL}):
            raise ValueError(f"every market already has `{taken[0]}`; choose another name")
        for name, pool in self.pools.items():
            problem = _unknown("token", pool.token, [*self.tokens, STABLE])
            if problem := problem or _unknown("token", pool.quote, [*self.tokens, *_ASSETS]):
                raise ValueError(f"pools.{name}: {problem}")
        if sum(len(action.times) for action in self.actions) > _MOST_ACTIONS:
            raise ValueError(f"more than {_MOST_ACTIONS:,} actions, with repeats; use a longer `every`")
        venues = {STABLE_POOL: "v3"}
        for _, position in self.timeline():
            if problem := self._problem(self.actions[position], venues):
                raise ValueError(f"actions[{position}]: {problem}")
        return self

    def _problem(self, action: Action, venues: dict[str, str]) -> str | None:
        """Why the action cannot be played. `venues` follows the pools that are open by then."""
        if isinstance(action, actions.TokenAction):
            if problem := _unknown("token", action.token, [*self.tokens, STABLE]):
                return problem
            token = self.tokens.get(action.token, TokenSpec())
            if isinstance(action, actions.Blacklist) and not token.blacklist:
                return f"give the token `{action.token}` a `blacklist`"
            if isinstance(action, actions.Rebase) and not token.rebases:
                return f"give the token `{action.token}` `rebases: true`"
            return None
        if problem := _unknown("pool", action.pool, [*self.pools, STABLE_POOL]):
            return problem
        if isinstance(action, actions.Launch):
            if action.pool in venues:
                return f"`{action.pool}` is launched twice"
            venues[action.pool] = self.pools[action.pool].venue
        if action.pool not in venues:
            return f"`{action.pool}` has no `launch` before this"
        venue = VENUE_TYPES[venues[action.pool]]
        if isinstance(action, actions.Sweep | actions.Graduate) and not venue.is_curve:
            return f"`{action.pool}` is not a curve"
        if isinstance(action, actions.AddLiquidity | actions.RemoveLiquidity) and venue.is_curve:
            return "a curve has no liquidity to add or remove"
        if (getattr(action, "range", None) or getattr(action, "one_sided", False)) and not venue.range_topics:
            return "`range` and `one_sided` need a V3 or V4 pool"
        if isinstance(action, actions.Graduate):
            venues[action.pool] = "v4"
        return None


def _unknown(what: str, name: str, known: Collection[str]) -> str | None:
    if name in known:
        return None
    near = difflib.get_close_matches(name, known, n=1)
    return f"no {what} is named {name!r:.40}; " + (f"did you mean `{near[0]}`?" if near else "declare it")
