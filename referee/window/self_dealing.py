"""Flags gains that a bot's author may have arranged: a paper sale takes nothing from the author's pool."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from chain.errors import MarketOutageError, NoRouteError
from chain.flows import SAMPLES, Senders, depths, sampled_buys, with_gifts
from chain.gathering import gather_list
from chain.memo import Memoized
from chain.prices import depth
from chain.trades import TOOK_SURPLUS, Hop, Route, Trade
from chain.values import Address, Block, Pool
from chain.venues import PoolEvent
from prereg.markets import SELF_DEALING
from referee.store.queries import FillSummary, fill_summaries
from referee.store.tables import IncidentRow, MarkRow
from referee.window.context import WindowContext, faults_as_outages
from referee.window.run import Run

LEAST_GAIN = Fraction(1, 200)
"""A run is examined if its tokens that gained did so by this share of the stake, together."""
BRIEF_S = 300
ONE_BUYER = 7
"""A gain rests on one counterparty if one sender signed this many of the sampled buys."""


@dataclass(frozen=True, slots=True)
class _Use:
    """A pool that paid a run at a block. The run had held the token since block `since`."""

    hop: Hop
    block: int
    since: int


async def flag_self_dealing(context: WindowContext, marks: Sequence[MarkRow], block: Block | None) -> None:
    """Record an incident for each bot's run with such a gain. `marks` are the closing marks, at `block`."""
    # Nobody can act in a market that a secret seed makes, though one invented trader makes all its trades.
    if context.plan.seeded or context.row.purpose != "window" or context.rules.fills == "mined":
        return
    fills = await context.store.read(fill_summaries, context.id)
    earlier = await context.store.select(IncidentRow, window_id=context.id)
    told = {row.order_id for row in earlier if row.kind == SELF_DEALING}
    by_run = defaultdict(list)
    for fill in fills:
        by_run[fill.run_id].append(fill)
    check = _Check(context, block) if block else None

    async def examine(run: Run, mark: MarkRow) -> tuple[FillSummary, str] | None:
        assert context.opening is not None
        gains = _gains(by_run[run.id], mark)
        if run.row.role != "bot" or gains.total() < LEAST_GAIN * context.opening.stake_wei:
            return None
        for token, _ in gains.most_common():
            own = [fill for fill in by_run[run.id] if fill.token == token]
            try:
                if check is None:
                    raise MarketOutageError("no closing block was found")
                # An untrusted pool's logs must not keep a window from closing.
                with faults_as_outages("a gain could not be checked", run=run.id):
                    why = await context.access.retry_outages(partial(check.why, run, own))
            except MarketOutageError as error:
                why = f"could not be checked for self-dealing: {error}"
            if why:
                return own[-1], why
        return None

    found = await gather_list(*(examine(run, mark) for run, mark in zip(context.runs, marks, strict=True)))
    for fill, why in filter(None, found):
        if fill.order_id not in told:
            message = f"the gain of run {fill.run_id} on token {fill.token} {why}"
            await context.incident(SELF_DEALING, message, order_id=fill.order_id)


def _gains(fills: Sequence[FillSummary], mark: MarkRow) -> Counter[Address]:
    """In wei, for each token that gained: its proceeds and closing value, less its cost and gas."""
    gains = Counter[Address]()
    for fill in fills:
        paid = fill.action in ("buy", "open_position")
        gains[fill.token] += (-fill.amount_in if paid else fill.amount_out) - fill.gas_wei
    for holding in mark.holdings:
        gains[holding["token"]] += int(holding["value_wei"] or 0)
    return +gains


class _Check:
    """Reads the market up to the closing block. Runs that used a pool alike share the answers."""

    def __init__(self, context: WindowContext, block: Block) -> None:
        self._context, self._block, self._network = context, block, context.access.network
        self._senders = Senders(self._network)
        self._header, self._block_at = Memoized(self._network.block), Memoized(self._number_at)
        self._is_brief, self._has_one_buyer = Memoized(self._brief), Memoized(self._one_buyer)

    async def why(self, run: Run, fills: Sequence[FillSummary]) -> str | None:
        """What a run's gain on one token rests on, if that is suspect. `fills` are those of that token."""
        closing, flags = await self._closing_sale(run, fills[0].token)
        if TOOK_SURPLUS in flags or any(TOOK_SURPLUS in fill.flags for fill in fills):
            return "rests on a surplus that someone had left in a pool, and could take back"
        exits, since = [], fills[0].block
        for fill in fills:
            if fill.action == "sell":
                exits += [_Use(hop, fill.block, since) for hop in await self._hops(fill)]
            elif fill.action == "close_position" and fill.position:
                exits.append(_Use(Hop(Pool(**fill.position["pool"]), fill.token), fill.block, since))
        exits += [_Use(hop, self._block.number, since) for hop in closing]
        exits = [use for use in exits if self._may_be_lifted(use.hop, fills[0].token)]
        for use in (*exits, *_other_entries(fills, exits)):
            if await self._is_brief(use):
                return f"rests on depth that pool {use.hop.pool.id} had only briefly"
        for use in exits:
            if await self._has_one_buyer(use):
                return f"rests on one counterparty in pool {use.hop.pool.id}"
        return None

    def _may_be_lifted(self, hop: Hop, token: Address) -> bool:
        """The way from a listed quote asset to ETH is left out: it is too deep, and may have few traders."""
        return hop.asset_in == token or hop.asset_in not in self._network.profile.quotes

    async def _hops(self, sale: FillSummary) -> Sequence[Hop]:
        return Route.from_json(sale.route).hops or await self._every_pool(sale.token)

    async def _every_pool(self, token: Address) -> list[Hop]:
        """An aggregator does not say which pools it used."""
        return [Hop(pool, token) for pool in await self._context.access.market.pools_of(token, self._block)]

    async def _closing_sale(self, run: Run, token: Address) -> tuple[list[Hop], Sequence[str]]:
        """The pools and flags behind the closing value. A mark keeps neither, so a quote finds them again."""
        flags: Sequence[str] = ()
        hops = [Hop(one.pool, token) for one in run.positions.values() if one.token == token]
        if held := run.book.held(token):
            route, sale = Route(), Trade("sell", token, held)
            with suppress(NoRouteError):
                quoted = await self._context.swaps.quote(run.wallet_to_mark, sale, self._block, rough=True)
                if quoted.status == "filled":
                    route, flags = quoted.route, quoted.flags
            hops += route.hops or await self._every_pool(token)
        return hops, flags

    async def _number_at(self, time: int) -> int:
        return (await self._network.block_at(time, self._block)).number

    async def _events(self, hop: Hop, since: int) -> Sequence[PoolEvent]:
        return with_gifts(await self._context.access.market.swaps(hop.pool, since, self._block))

    async def _brief(self, use: _Use) -> bool:
        """Whether over half of what the pool could pay came within `BRIEF_S`, and was gone as soon after."""
        pool, asset = use.hop.pool, use.hop.asset_out
        # Times are rounded outwards to whole minutes, so that sales of one turn share the search for blocks.
        minute = (await self._header(use.block)).time // 60 * 60
        first, last = minute - BRIEF_S, minute + 60 + BRIEF_S
        events = await self._events(use.hop, await self._block_at(first))
        blocks = [event.block for event in events]
        if not (at := bisect_right(blocks, use.block)):
            return False
        now = await depth(self._network.venues[pool.venue], self._network.reader(self._block), pool, asset)
        reserve, sqrt_price = (now.reserve, now.state.sqrt_price_x96) if now else (0, 0)
        held = depths(events, int(asset == pool.token1), reserve, sqrt_price)
        if 2 * min(held[:at]) >= held[at]:
            return False
        # What happens after the close is not known, so depth that came just before it counts as brief.
        if last > self._block.time:
            return True
        return 2 * min(held[at : bisect_right(blocks, await self._block_at(last)) + 1]) < held[at]

    async def _one_buyer(self, use: _Use) -> bool:
        events = [event for event in await self._events(use.hop, use.since) if event.block <= use.block]
        buys = sampled_buys(events, int(use.hop.asset_out == use.hop.pool.token1))
        if max(Counter(buys).values(), default=0) >= ONE_BUYER:
            return True
        # A recording's swaps are all sent by one sender, so there each counts as another counterparty.
        if not buys or self._context.row.recording:
            return False
        # If these few senders all differ, no sender can reach the count, and the rest are not looked up.
        first = buys[::2][: SAMPLES - ONE_BUYER + 2]
        if await self._senders.most_by_one(use.hop.pool, first) < 2:
            return False
        return await self._senders.most_by_one(use.hop.pool, buys) >= ONE_BUYER


def _other_entries(fills: Sequence[FillSummary], exits: Sequence[_Use]) -> Iterator[_Use]:
    """Buys in a pool that the run did not sell in. Such a pool may have been opened to sell to it cheaply."""
    sold_in = {use.hop.pool.id for use in exits}
    for fill in (fill for fill in fills if fill.action == "buy"):
        for hop in Route.from_json(fill.route).hops[-1:]:
            if hop.pool.id not in sold_in:
                yield _Use(hop, fill.block, fill.block)
