"""Turns a script's actions into transactions."""

import math
from decimal import Decimal
from fractions import Fraction

from chain.sandbox import actions
from chain.sandbox.errors import RevertedStepError, SandboxError
from chain.sandbox.miner import Miner
from chain.sandbox.quantities import base_units, portion_of, share
from chain.sandbox.specs import PoolSpec
from chain.sandbox.tokens import Tokens
from chain.sandbox.venues import SCRIPTED, ScriptedCurve, ScriptedPool
from chain.values import Address, Pool
from chain.venues.venue import VENUE_TYPES


class ScriptRunner:
    """Plays a script's actions, and holds the market's state that is not in the node."""

    def __init__(self, miner: Miner, contracts: dict[str, Address], seed: int) -> None:
        self.miner = miner
        self.tokens = Tokens(miner, contracts, seed)
        self.specs: dict[str, PoolSpec] = {}
        self.pools: dict[str, Pool] = {}
        self.played = 0
        """How many entries of the script's timeline are done."""
        self.allows_reverts = False
        """An action that cannot be played is skipped: a script is written for a market without mined runs."""
        self._contracts = contracts
        self._venues: dict[str, ScriptedPool] = {}

    async def play(self, action: actions.Action, label: str) -> None:
        """Send an action's transactions. `label` names it in an error."""
        subject = action.token if isinstance(action, actions.TokenAction) else action.pool
        step = f"{label} ({action.do} {subject})"
        # Later actions count on a new pool, so the action that makes one must work.
        may_revert = action.may_revert or self.allows_reverts
        optional = may_revert and not isinstance(action, actions.Launch | actions.Graduate)
        self.miner.step = None if optional else step
        try:
            if isinstance(action, actions.TokenAction):
                await self._on_token(action)
            elif isinstance(action, actions.Launch):
                await self._launch(action)
            elif action.pool in self._venues:
                await self._on_pool(action, self._venues[action.pool])
            else:
                raise SandboxError("the pool has not been launched")
        except SandboxError as error:
            if not self.allows_reverts:
                raise (
                    error if isinstance(error, RevertedStepError) else SandboxError(f"{step}: {error}")
                ) from None
        finally:
            self.miner.step = None

    async def _launch(self, action: actions.Launch) -> None:
        spec = self.specs[action.pool]
        venue = SCRIPTED[spec.venue](spec, self.miner, self.tokens, self._contracts)
        on_curve = VENUE_TYPES[spec.venue].is_curve
        depth = self._in_quote(venue, action.depth or Decimal("1.68" if on_curve else 1))
        portion = action.tokens or ("100%" if on_curve else "80%")
        tokens = portion_of(portion, self.tokens.supply(spec.token), self.tokens.decimals(spec.token))
        if not depth or not tokens:
            raise SandboxError("`depth` and `tokens` must each be at least one base unit")
        for asset in (spec.token, spec.quote):
            if asset in self.tokens.specs:
                await self.tokens.deploy(asset)
        if not (on_curve or action.one_sided):
            await self.tokens.provide(venue.quote_name, venue.owner, depth)
        await venue.launch(depth, tokens, action)
        await self._confirm()
        self._venues[action.pool], self.pools[action.pool] = venue, venue.pool
        if broken := self.tokens.specs[spec.token].broken:
            await self.tokens.change(spec.token, {"broken": broken})

    async def _on_pool(self, action: actions.PoolAction, venue: ScriptedPool) -> None:
        token = venue.spec.token
        actor = self.tokens.actor(getattr(action, "by", actions.OWNER), token)
        match action:
            case actions.BuyAction():
                await self._buy(venue, actor, self._in_quote(venue, action.spend))
            case actions.SellAction():
                if amount := await self.tokens.portion(token, actor, action.amount):
                    await venue.swap(actor, venue.token, amount)
            case actions.MovePrice():
                await self._move_price(venue, actor, action)
            case actions.AddLiquidity():
                depth = self._in_quote(venue, action.depth or Decimal(0))
                await self.tokens.provide(venue.quote_name, actor, depth)
                await venue.add(
                    actor, depth, await self.tokens.portion(token, actor, action.tokens), action.range
                )
            case actions.RemoveLiquidity():
                await venue.remove(actor, share(action.share))
            case actions.Sweep() if isinstance(venue, ScriptedCurve):
                await venue.sweep()
            case actions.Graduate() if isinstance(venue, ScriptedCurve):
                graduated = await venue.graduate()
                await self._confirm()
                self._venues[action.pool], self.pools[f"{action.pool}/v4"] = graduated, graduated.pool
            case _:
                raise SandboxError("the pool is not a curve")

    async def _on_token(self, action: actions.TokenAction) -> None:
        token, tokens = action.token, self.tokens
        match action:
            case actions.Transfer():
                sender, receiver = tokens.actor(action.by, token), tokens.actor(action.to, token)
                amount = await tokens.portion(token, sender, action.amount)
                await self.miner.call(
                    sender, tokens.addresses[token], "transfer(address,uint256)", receiver, amount
                )
            case actions.Blacklist():
                await tokens.as_owner(token, "blacklist(address)", tokens.actor(action.wallet, token))
            case actions.SetToken():
                await tokens.change(token, action.set.model_dump(exclude_unset=True))
            case actions.Rebase():
                await tokens.as_owner(token, "rebase(uint256)", int((1 + share(action.change)) * 10**6))
                for venue in self._venues.values():
                    if tokens.addresses[token] in (venue.token0, venue.token1):
                        await venue.after_rebase(tokens.owner(token))

    async def _confirm(self) -> None:
        """Where an action may be skipped, a new pool must be seen to open before it is taken as open."""
        if self.allows_reverts:
            await self.miner.settle()

    async def _buy(self, venue: ScriptedPool, buyer: Address, amount: int) -> None:
        await self.tokens.provide(venue.quote_name, buyer, amount)
        await venue.swap(buyer, venue.quote, amount)

    async def _move_price(self, venue: ScriptedPool, actor: Address, action: actions.MovePrice) -> None:
        quote, tokens = await venue.reserves()
        if not quote or not tokens:
            if action.may_revert:
                return
            raise SandboxError("the pool has no liquidity at its price; use `buy` or `sell`")
        if action.to is None:
            ratio = 1 + share(action.change or "0%")
        else:
            scale = self.tokens.decimals(venue.quote_name) - self.tokens.decimals(venue.spec.token)
            ratio = Fraction(action.to) * Fraction(10) ** scale * tokens / quote
        # The product of the reserves stays, so the paid side grows by the ratio's square root.
        reserve, growth = (quote, ratio) if ratio > 1 else (tokens, 1 / ratio)
        amount = int((math.isqrt(int(reserve**2 * growth)) - reserve) / (1 - venue.fee))
        # Less than a millionth is the rounding left by an earlier move, and might buy nothing.
        if amount * 10**6 < reserve:
            return
        if ratio > 1:
            await self._buy(venue, actor, amount)
        else:
            await venue.swap(actor, venue.token, amount)

    def _in_quote(self, venue: ScriptedPool, amount: Decimal) -> int:
        return base_units(amount, self.tokens.decimals(venue.quote_name))
