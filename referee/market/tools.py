"""Answers the tools with which a bot looks at the market."""

import asyncio
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from chain.holders import concentration
from chain.simulate import Simulator
from chain.values import ETH, Address, Block, time_text
from chain.venues import PoolEvent, venue_type
from harnesses.tools import CandlesArguments, ListTokensArguments, RecentTradesArguments, TokenDetailArguments
from referee.core.rules import TokenFilters
from referee.core.text import clean
from referee.core.tools import ToolReply
from referee.market.listing import Listing, Row, figure
from referee.market.market import Market
from referee.market.valuer import PoolPricing

_ByPool = dict[str, PoolPricing]
_SORTED_AMONG = 200
_SEARCHED_AMONG = 1000
_HEADERS = 100
_POOLS_SHOWN = 12
_NO_TOKEN = ToolReply({"error": "no token with a pool that we can price answers at this address"})


async def answer(
    market: Market, simulator: Simulator, asked: object, filters: TokenFilters, block: Block
) -> ToolReply:
    """Answer a market tool, by the type of its arguments.

    The address that was asked about never counts as shown: a bot could have read it in a stranger's text.
    """

    async def reply(listing: Listing) -> ToolReply:
        if isinstance(asked, ListTokensArguments):
            return await _list_tokens(listing, asked, filters)
        if not isinstance(asked, TokenDetailArguments | CandlesArguments | RecentTradesArguments):
            raise TypeError(f"{type(asked).__name__} is not a market tool's arguments")
        info = await listing.token(asked.token)
        if not (info and (pricing := await listing.valuer.pricing(asked.token)).by_pool):
            return _NO_TOKEN
        if isinstance(asked, TokenDetailArguments):
            return await _token_detail(listing, asked.token, simulator, filters)
        by_pool = {one.pool.id: one for one in pricing.by_pool}
        if isinstance(asked, CandlesArguments):
            return await _candles(listing, asked, by_pool, info.decimals)
        return await _recent_trades(listing, asked.limit, by_pool, info.decimals)

    found = await market.with_listing(block, reply)
    return ToolReply({"block": block.number} | found.body, found.shown)


async def _list_tokens(listing: Listing, asked: ListTokensArguments, filters: TokenFilters) -> ToolReply:
    """Tokens that pass both the window's filters and the bot's."""
    order = asked.sort if asked.sort in ("trades", "newest") else "volume"
    by_logs = order == asked.sort
    sieved = bool(asked.search) or bool(asked.min_volume_eth_1h and order != "volume")
    count = _SEARCHED_AMONG if sieved else asked.limit if by_logs else _SORTED_AMONG
    tokens = await listing.passing(_narrowed(filters, asked), count, order)
    tokens = [token for token in tokens if await _matches(listing, token, asked)]
    if not by_logs:
        measures = await asyncio.gather(*(_measure(listing, token, asked.sort) for token in tokens))
        ranked = sorted(
            zip(tokens, measures, strict=True), key=lambda pair: (pair[1] is None, -(pair[1] or 0))
        )
        tokens = [token for token, _ in ranked]
    rows = await listing.rows(tokens[: asked.limit])
    return ToolReply({"tokens": rows}, frozenset(row["address"] for row in rows))


async def _token_detail(
    listing: Listing, token: Address, simulator: Simulator, filters: TokenFilters
) -> ToolReply:
    """A token's figures, pools, taxes, test sale and holders."""
    by_pool = (await listing.valuer.pricing(token)).by_pool[:_POOLS_SHOWN]
    (row,), inspection, holders = await asyncio.gather(
        listing.rows([token]), simulator.inspect(token, listing.valuer.block), _holders(listing, token)
    )
    pools = [_pool(listing, in_pool, row["decimals"]) for in_pool in by_pool]
    tested = {key: getattr(inspection, key) for key in ("buyable", "sellable", "buy_tax_bps", "sell_tax_bps")}
    body = row | tested | {"pools": pools, "holders": holders}
    if inspection.note:
        # It may quote the token's own revert text.
        body["untrusted"] = row["untrusted"] | {"test_note": clean(inspection.note)}
    profile = listing.valuer.network.profile
    quotes = {one.quote for one in by_pool} - {ETH, profile.weth}
    if filters.min_age:
        # Anyone can make a new token a quote asset, which must not be a way around the least age.
        quotes = {one for one in quotes if one in profile.quotes or await listing.passes(one, filters)}
    return ToolReply(body, frozenset(quotes))


async def _recent_trades(listing: Listing, limit: int, by_pool: _ByPool, decimals: int) -> ToolReply:
    """The last hour's newest swaps in a token's pools."""
    valuer = listing.valuer
    swaps = await valuer.cache.newest_swaps(list(by_pool), valuer.hour_ago + 1, valuer.block.number, limit)
    trades = []
    for swap, time in zip(swaps, (await _times(listing, swaps))[0], strict=True):
        in_pool = by_pool[swap.pool]
        tokens, wei = _sides(swap, in_pool)
        trades.append(
            {
                "time": time_text(time),
                "block": swap.block,
                "side": "buy" if tokens < 0 or wei > 0 else "sell",
                "amount": figure(abs(tokens), decimals),
                "eth": figure(abs(wei), 18),
                "price_eth": figure(abs(wei / tokens) * 10**decimals, 18) if tokens else None,
                "venue": in_pool.pool.venue,
            }
        )
    return ToolReply({"trades": trades, **_note(by_pool.values())})


async def _candles(listing: Listing, asked: CandlesArguments, by_pool: _ByPool, decimals: int) -> ToolReply:
    """The last hour's prices in a token's main pool and its volume in all, without idle intervals."""
    valuer, step = listing.valuer, asked.interval_s
    start = (valuer.block.time // step - asked.limit + 1) * step
    since = max(valuer.hour_ago, await valuer.block_before(min(valuer.block.time - start + 1, 3600)))
    swaps = (await valuer.cache.newest_swaps(list(by_pool), since + 1, valuer.block.number))[::-1]
    times, estimated = await _times(listing, swaps)
    # A graduated token's history goes on from its curve.
    priced = {next(iter(by_pool))} | {
        one for one, in_pool in by_pool.items() if in_pool.depth.state.phase != "open"
    }
    groups: dict[int, list[PoolEvent]] = {}
    for swap, time in zip(swaps, times, strict=True):
        groups.setdefault(time // step * step, []).append(swap)
    rows = await asyncio.to_thread(
        lambda: [_candle(time, group, by_pool, priced, decimals) for time, group in groups.items()]
    )
    body = {
        "interval_s": step,
        "times_estimated": estimated,
        "candles": rows[-asked.limit :],
    }
    return ToolReply(body | _note(by_pool.values()))


def _narrowed(filters: TokenFilters, asked: ListTokensArguments) -> TokenFilters:
    max_age = None if asked.max_age_s is None else timedelta(seconds=asked.max_age_s)
    oldest = [age for age in (filters.max_age, max_age) if age is not None]
    return filters.model_copy(
        update={
            "min_liquidity_eth": max(filters.min_liquidity_eth, asked.min_liquidity_eth or Decimal(0)),
            "min_trades": max(filters.min_trades, asked.min_trades_1h or 0),
            "min_age": max(filters.min_age, timedelta(seconds=asked.min_age_s or 0)),
            "max_age": min(oldest, default=None),
        }
    )


async def _matches(listing: Listing, token: Address, asked: ListTokensArguments) -> bool:
    info = await listing.token(token)
    search = (asked.search or "").strip().casefold()
    named = info is not None and search in f"{info.symbol}\n{info.name}".casefold()
    return named and await listing.volume_wei(token) >= Fraction(asked.min_volume_eth_1h or 0) * 10**18


async def _measure(listing: Listing, token: Address, sort: str) -> Fraction | int | None:
    pricing = await listing.valuer.pricing(token)
    if sort == "liquidity":
        return pricing.liquidity_wei
    return await listing.valuer.growth(pricing.by_pool[0], 300 if sort == "change_5m" else 3600)


def _pool(listing: Listing, in_pool: PoolPricing, decimals: int) -> Row:
    pool, state = in_pool.pool, in_pool.depth.state
    price, seen = in_pool.in_wei(state.price), listing.valuer.activity.get(pool.id)
    return {
        "id": pool.id,
        "venue": pool.venue,
        "quote": "ETH" if in_pool.quote in (ETH, listing.valuer.network.profile.weth) else in_pool.quote,
        "fee_bps": figure(state.fee, 2),
        "hooked": pool.hooks != ETH,
        "phase": state.phase,
        "liquidity_eth": figure(in_pool.liquidity_wei, 18),
        "price_eth": figure(price and price * 10**decimals, 18),
        "trades_1h": seen.trades if seen else 0,
    } | ({"creator_tax_bps": state.tax_bps} if venue_type(pool).is_curve else {})


async def _holders(listing: Listing, token: Address) -> Row | None:
    valuer = listing.valuer
    known = valuer.follower.known_pools(token, valuer.block)
    pools = {valuer.network.venues[pool.venue].custodian(pool) for pool in known}
    born = listing.first_block(token)
    found = await concentration(valuer.network, token, born, sorted(pools), valuer.block) if born else None
    if found is None:
        return None
    shares = {
        "largest_share": found.largest,
        "top_ten_share": found.top_ten,
        "share_in_pools": found.in_pools,
    }
    return {"count": found.holders} | {name: figure(round(share, 6)) for name, share in shares.items()}


def _sides(swap: PoolEvent, in_pool: PoolPricing) -> tuple[int, Fraction]:
    """The tokens and the wei that went into the pool."""
    if in_pool.quote == in_pool.pool.token0:
        return swap.amount1, swap.amount0 * in_pool.quote_wei
    return swap.amount0, swap.amount1 * in_pool.quote_wei


def _candle(time: int, swaps: list[PoolEvent], by_pool: _ByPool, priced: set[str], decimals: int) -> Row:
    prices, volume = [], Fraction(0)
    for swap in swaps:
        tokens, wei = _sides(swap, by_pool[swap.pool])
        volume += abs(wei)
        # A curve's log has no price, and a pool's says nothing once the swap has run out of liquidity.
        pricing = by_pool[swap.pool].in_wei(swap.price) if swap.liquidity or not swap.sqrt_price_x96 else None
        if swap.pool in priced and (pricing or (tokens and wei)):
            prices.append(pricing or abs(wei / tokens))
    ends = (prices[0], max(prices), min(prices), prices[-1]) if prices else (None,) * 4
    shown = (figure(price and price * 10**decimals, 18) for price in ends)
    return {
        "time": time_text(time),
        **dict(zip(("open", "high", "low", "close"), shown, strict=True)),
        "volume_eth": figure(volume, 18),
        "trades": len(swaps),
    }


async def _times(listing: Listing, events: Sequence[PoolEvent]) -> tuple[list[int], bool]:
    """Each event's time, and whether some are estimates: a header for every block could take minutes."""
    missing = sorted({event.block for event in events if not event.time})
    estimated = len(missing) > _HEADERS
    if estimated:
        missing = sorted({missing[(len(missing) - 1) * at // (_HEADERS - 1)] for at in range(_HEADERS)})
    headers = await asyncio.gather(*map(listing.header, missing))

    def time_of(number: int) -> int:
        after = bisect_left(missing, number)
        low, high = headers[max(after - 1, 0)], headers[after]
        if high.number == number:
            return high.time
        return low.time + (high.time - low.time) * (number - low.number) // (high.number - low.number)

    return [event.time or time_of(event.block) for event in events], estimated


def _note(by_pool: Iterable[PoolPricing]) -> dict[str, Any]:
    if all(in_pool.quote_wei == 1 for in_pool in by_pool):
        return {}
    return {"note": "Trades against other assets are turned into ETH at those assets' present prices."}
