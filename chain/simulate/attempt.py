"""One trade along one route: builds its script, runs it and measures it by balances."""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from chain.gathering import gather_list
from chain.reads import balance_of
from chain.routes import RouteFinder
from chain.simulate import hop_results, impact
from chain.simulate.reverts import NO_LIQUIDITY, TOO_LITTLE, reason_of
from chain.simulate.runner import Runner
from chain.simulate.script import Script, ScriptResult, SetupStep, StorageScan, sink_of
from chain.simulate.shared import SharedState, Watched, shared_state
from chain.simulate.storage import NOT_OVERRIDDEN, Storage
from chain.trades import Hop, Route, Trade
from chain.values import ETH, Address, Transaction
from chain.venues import universal_router
from chain.venues.values import MILLION
from chain.wallet import Approval, CarriedStorage, Slot, Wallet, approve

NOT_HELD = CarriedStorage(0)
NOT_MOVED = "the wallet's own price impact is unknown: the trade that moves the curve reverted"
_NOT_SHARED, _NOT_WATCHED = SharedState(), Watched()


class BlockContext(NamedTuple):
    """All that simulating on one block needs."""

    finder: RouteFinder
    runner: Runner
    storage: Storage


@dataclass(frozen=True, slots=True)
class AttemptOptions:
    min_out: int = 0
    kept: bool = False
    """Whether the result will be stored. If so, find each pool's amounts, the L1 fee and the storage."""
    rough: bool = False
    """With `kept`, whether to skip the search for the wallet's storage."""
    packed: bool = False
    earlier: tuple["Attempt", ...] = ()
    """The wallet's trades that go first, in the same simulation."""
    delay_s: int = 0


_PACKED = AttemptOptions(packed=True)


class Attempt(NamedTuple):
    """A simulated trade. With a `reason` it failed, and only its gas counts."""

    trade: Trade
    route: Route
    script: Script
    result: ScriptResult
    reason: str | None
    spent: int
    received: int
    gas_used: int
    gas_wei: int
    needs: tuple[Approval, ...]
    impacts: Mapping[str, impact.CarriedImpact]
    flags: tuple[str, ...]
    doubt: str | None = None
    """Why its amounts, or its revert, may be the simulation's fault and not the market's."""
    shared: SharedState = _NOT_SHARED
    watched: Watched = _NOT_WATCHED

    @property
    def rough(self) -> bool:
        """Whether the wallet's storage was not looked for."""
        return not self.script.scans

    @property
    def held_before(self) -> int:
        """The token's `balanceOf`."""
        return self.result.before[balance_of(self.trade.token, self.script.wallet)]

    @property
    def held_after(self) -> int:
        reading = balance_of(self.trade.token, self.script.wallet)
        return self.held_before if self.reason else self.result.after[reading]

    @property
    def undoable_wei(self) -> int:
        """An estimate of what it gains from own impact that was carried across other people's swaps."""
        share = sum(self.impacts[pool.id].undoable for pool in self.route.pools if pool.id in self.impacts)
        return (self.spent if self.trade.side == "buy" else self.received) * min(share, MILLION) // MILLION


def buying(trade: Trade, route: Route) -> Route:
    """The route as it runs from ETH to the token."""
    return route if trade.side == "buy" else route.reversed()


def measure(side: str, token: Address, script: Script, result: ScriptResult) -> tuple[int, int]:
    """What a wallet spent and received."""
    eth, tokens = (result.change(balance_of(asset, script.wallet)) for asset in (ETH, token))
    return (max(0, -eth), max(0, tokens)) if side == "buy" else (max(0, -tokens), max(0, eth))


async def attempt(
    context: BlockContext, wallet: Wallet, trade: Trade, route: Route, options: AttemptOptions
) -> Attempt:
    """Simulate a trade for a wallet, after its own impact."""
    shared = await shared_state(context.finder, wallet, trade.token)
    if shared.overwritten is None:
        return await _Draft(context, wallet, trade, route, options).run(shared, shared.slots)
    added, overwritten = await gather_list(
        *(
            _Draft(context, wallet, trade, route, options).run(shared, one)
            for one in (shared.slots, shared.overwritten)
        )
    )
    # A word that decides the wallet's balance is a total, to which other people's changes add.
    return (
        overwritten
        if overwritten.held_before == added.held_before and overwritten.received < added.received
        else added
    )


async def packed_sales(
    context: BlockContext, wallet: Wallet, sales: Sequence[tuple[Trade, Route]]
) -> list[Attempt]:
    """Sales that share `eth_call`s. Each goes through one router, and its token has no shared words."""
    drafts = [_Draft(context, wallet, trade, route, _PACKED) for trade, route in sales]
    scripts = await gather_list(*(draft.single_swap() for draft in drafts))
    results = await context.runner.run_packed(scripts)
    sweeping = [draft.begins_to_sweep(result) for draft, result in zip(drafts, results, strict=True)]
    if any(sweeping):
        scripts = [draft.script() for draft in drafts]
        results = await context.runner.run_packed(scripts)
    return [
        draft.measured(script, result) for draft, script, result in zip(drafts, scripts, results, strict=True)
    ]


class _Draft:
    """The transactions of one attempt, as they are worked out."""

    def __init__(
        self, context: BlockContext, wallet: Wallet, trade: Trade, route: Route, options: AttemptOptions
    ) -> None:
        self._context, self._wallet, self._options = context, wallet, options
        self._trade, self._route = trade, route
        self._profile = context.finder.profile
        self._buying = buying(trade, route)
        self._between = [hop.asset_in for hop in route.hops[1:]]
        self._routed = [self._profile.weth, *self._between] if route.hops else []
        self._impacts = {pool: one for before in options.earlier for pool, one in before.impacts.items()}
        self._needs: list[Approval] = []
        self._transactions: list[Transaction] = []
        self._sweeps, self._watched = False, _NOT_WATCHED
        self._l1_fees_wei: Sequence[int] = ()

    async def run(self, shared: SharedState, shared_slots: tuple[Slot, ...]) -> Attempt:
        await self._prepare(shared_slots)
        sending = self._offered() if self._route.offer else self._swapped()
        if self._watched.keys:
            # The outcome needs their real values. Asking now puts that read in the simulation's batch.
            (script, result), _ = await asyncio.gather(
                sending, self._context.finder.words(sorted(self._watched.keys))
            )
        else:
            script, result = await sending
        return self.measured(script, result, shared)

    async def single_swap(self) -> Script:
        """The script of a trade through one router, for the caller to run."""
        await self._prepare(())
        hops = self._route.hops
        venue = self._context.finder.venue(hops[0].pool)
        self._add(venue.approvals(hops[0]), venue.swap(hops, self._wallet.address, self._trade.amount_in, 0))
        self._l1_fees_wei = await self._context.runner.l1_fees_wei(self._transactions, exact=False)
        return self.script()

    def measured(self, script: Script, result: ScriptResult, shared: SharedState = _NOT_SHARED) -> Attempt:
        trade, finder = self._trade, self._context.finder
        spent, received = measure(trade.side, trade.token, script, result)
        flags = []
        kept = self._route.offer.kept if self._route.offer and self._wallet.moves else MILLION
        if trade.side == "sell" and received * kept // MILLION < received:
            flags, received = ["capped"], received * kept // MILLION
        flags += ["partial"] * (result.ok and spent < trade.amount_in)

        reason = None if result.ok else reason_of(result.receipts[-1].data)
        if not reason and not spent and not received:
            reason = NO_LIQUIDITY
        elif not reason and self._route.offer and received < self._options.min_out:
            reason = TOO_LITTLE
        l1_wei = 0 if result.has_l1_gas else sum(self._l1_fees_wei[: len(result.receipts)])
        gas_wei = result.gas_used * finder.block.base_fee_wei + l1_wei
        amounts = (0, 0) if reason else (spent, received)
        return Attempt(
            trade,
            self._route,
            script,
            result,
            reason,
            *amounts,
            result.gas_used,
            gas_wei,
            tuple(self._needs),
            self._impacts,
            tuple(flags),
            self._doubt(script, result, failed=bool(reason)),
            shared,
            self._watched,
        )

    def _doubt(self, script: Script, result: ScriptResult, *, failed: bool) -> str | None:
        """A trade in a pool that could not be moved says nothing of what the wallet would really get."""
        if self._trade.side == "sell" and not result.before[balance_of(self._trade.token, script.wallet)]:
            # With no balance to sell, the pools' state makes no difference.
            return None
        for carried in self._impacts.values():
            if carried.doubt:
                return carried.doubt
            if carried.steps and not dict(zip(script.setup, result.setup_ok, strict=True))[carried.steps[-1]]:
                return NOT_MOVED
            if carried.may_lack_funds and failed:
                return NOT_OVERRIDDEN
        return None

    async def _prepare(self, shared: tuple[Slot, ...]) -> None:
        finder, _, storage = self._context
        wallet, token, earlier = self._wallet, self._trade.token, self._options.earlier
        selling = self._trade.side == "sell"
        scanning = self._options.kept and not self._options.rough
        reads: list[Awaitable[object]] = [
            impact.prepare(finder, storage, wallet, hop) for hop in self._buying.hops
        ]
        if scanning:
            reads += [self._watch(), storage.unusual_keys(wallet.address, token, self._buying)]
        await gather_list(*reads)
        for hop in self._buying.hops:
            if found := await impact.impact_of(finder, storage, wallet, hop, selling=selling, shared=shared):
                self._impacts.setdefault(hop.pool.id, found)

        own = (
            slot for asset in (token, *self._between) for slot in wallet.holdings.get(asset, NOT_HELD).slots
        )
        words = {slot[:2]: slot for slot in (*shared, *own)}
        # Two pools with one custodian each ask for enough of an asset, and the larger balance is kept.
        words |= {
            slot[:2]: slot for slot in sorted(slot for one in self._impacts.values() for slot in one.slots)
        }
        words |= {slot[:2]: slot for before in earlier for slot in before.script.slots}
        pools = {*self._impacts, *(pool.id for pool in self._route.pools)}
        claims = [
            (pool, self._impacts[pool].slots if pool in self._impacts else ()) for pool in sorted(pools)
        ]
        claims += [(token, shared), *(claim for before in earlier for claim in before.script.claims)]
        readings = [balance_of(asset, wallet.address) for asset in (ETH, token, *self._between)]
        readings += [balance_of(asset, self._profile.universal_router) for asset in self._routed]
        self._script = Script(
            wallet.address,
            tuple(sorted(words.values())),
            readings=tuple(readings),
            delay_s=self._options.delay_s,
            ether=tuple(sorted(one for carried in self._impacts.values() for one in carried.ether)),
            claims=tuple(claims),
            cash_wei=wallet.cash_wei,
        )
        if self._options.kept:
            readings += hop_results.readings(self._profile, self._route)
            holding = wallet.holdings.get(token, NOT_HELD)
            scans: tuple[StorageScan, ...] = ()
            if scanning:
                scans = await storage.scans(wallet.address, token, holding, self._buying, self._watched.keys)
            self._script = self._script._replace(readings=tuple(dict.fromkeys(readings)), scans=scans)

    async def _watch(self) -> None:
        token = self._trade.token
        self._watched = await self._context.storage.watched(
            token, self._buying, self._wallet.shared.get(token, ())
        )

    async def _offered(self) -> tuple[Script, ScriptResult]:
        offer = self._route.offer
        assert offer and offer.transaction
        spender = offer.spender if self._trade.side == "sell" else None
        return await self._send([Approval(self._trade.token, spender)] if spender else [], offer.transaction)

    async def _swapped(self) -> tuple[Script, ScriptResult]:
        trade, hops, least = self._trade, self._route.hops, self._options.min_out
        script, result = await self._legs(hops, trade.amount_in, least)
        if trade.side == "sell" or not result.ok:
            return script, result

        held = balance_of(trade.token, script.wallet)
        if result.change(held) < least and self._context.finder.venue(hops[-1].pool).min_out_ignores_tax:
            # The pool's own check passed, before the token's tax. A careful wallet checks its balance too.
            self._transactions.clear()
            self._needs.clear()
            return await self._legs(hops, trade.amount_in, least, min_balance=result.before[held] + least)
        # A partial fill in a later hop leaves the wallet holding an intermediate asset, which is sold back.
        for index in range(len(hops) - 1, 0, -1):
            if result.ok and (left := result.change(balance_of(hops[index].asset_in, script.wallet))) > 0:
                script, result = await self._legs(Route(hops[:index]).reversed().hops, left, 0)
        return script, result

    async def _legs(
        self, hops: Sequence[Hop], amount: int, min_out: int, min_balance: int | None = None
    ) -> tuple[Script, ScriptResult]:
        """Each router gets a transaction of its own, which spends what the one before it brought."""
        venue_of, owner = self._context.finder.venue, self._wallet.address
        legs = [list(leg) for _, leg in groupby(hops, lambda hop: venue_of(hop.pool).router(hop.pool))]
        for leg in legs:
            least, floor = (min_out, min_balance) if leg is legs[-1] else (0, None)
            venue = venue_of(leg[0].pool)
            script, result = await self._send(
                venue.approvals(leg[0]), venue.swap(leg, owner, amount, least, floor)
            )
            if not result.ok or leg is legs[-1]:
                break
            # At least 1, since the router reads an amount of 0 as "all that is open".
            amount = max(1, result.change(balance_of(leg[-1].asset_out, owner)))
        return script, result

    async def _send(self, needs: Sequence[Approval], transaction: Transaction) -> tuple[Script, ScriptResult]:
        """Run all the transactions so far, and this one with the approvals that it lacks."""
        self._add(needs, transaction)
        runner, options, script = self._context.runner, self._options, self.script()
        if self._profile.l1_fee == "none":
            result = await runner.run(script, packed=options.packed)
        else:
            result, self._l1_fees_wei = await asyncio.gather(
                runner.run(script, packed=options.packed),
                runner.l1_fees_wei(script.transactions, exact=options.kept),
            )
        if self.begins_to_sweep(result):
            script = self.script()
            result = await runner.run(script, packed=options.packed)
        return script, result

    def _add(self, needs: Sequence[Approval], transaction: Transaction) -> None:
        earlier = [one for before in self._options.earlier for one in before.needs]
        for one in needs:
            if not (one in self._wallet.approvals or one in self._needs or one in earlier):
                self._transactions.append(approve(self._profile.permit2, one))
        self._transactions.append(transaction)
        self._needs += needs

    def begins_to_sweep(self, result: ScriptResult) -> bool:
        """Assets that others left in the router would count as proceeds, so later scripts sweep them out."""
        router = self._profile.universal_router
        found = not self._sweeps and any(result.before[balance_of(one, router)] for one in self._routed)
        self._sweeps |= found
        return found

    def script(self) -> Script:
        """The transactions so far, with their setup."""
        return self._script._replace(setup=self._setup(), transactions=tuple(self._transactions))

    def _setup(self) -> tuple[SetupStep, ...]:
        earlier, profile = self._options.earlier, self._profile
        needs = {*self._needs, *(one for before in earlier for one in before.needs)}
        steps = [
            SetupStep(approve(profile.permit2, one), True) for one in sorted(needs & self._wallet.approvals)
        ]
        if self._sweeps:
            steps.append(
                SetupStep(universal_router.sweep(profile, self._routed, sink_of(self._wallet.address)))
            )
        steps += [step for one in self._impacts.values() for step in one.steps]
        return (*steps, *(SetupStep(sent, True) for before in earlier for sent in before.script.transactions))
