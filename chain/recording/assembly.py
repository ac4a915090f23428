"""Puts a recording together from decoded logs, wherever they came from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from fractions import Fraction
from typing import NamedTuple

from chain.profiles import Profile
from chain.recording.consistency import contradiction
from chain.recording.model import (
    MAX_POOLS,
    Graduation,
    RecordedMarket,
    RecordedPool,
    RecordedToken,
    Recording,
    RecordingError,
    Source,
)
from chain.values import ETH, Address, Pool
from chain.venues import PoolEvent, PoolState, venues_of
from chain.venues.values import PoolPast, PoolTerms, RebuiltPool

_ETH_PRICE_EVERY_S = 60


class Stretch(NamedTuple):
    """A recording's times, as in `RecordedMarket`."""

    history_start: int
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class PoolFacts:
    """What is known of a pool apart from its events in the stretch."""

    pool: Pool
    terms: PoolTerms
    past: PoolPast
    created_at: int | None
    unchanged: PoolState | None = None
    """For a pool with no event in the stretch and no known past: its state, as later blocks show it."""
    later: Sequence[PoolEvent] = ()
    """Its first events after the stretch. They show whether logs are missing at the stretch's end."""
    log_fault: str | None = None


def tail_of(events: Sequence[PoolEvent]) -> Sequence[PoolEvent] | None:
    """One pool's events from the last that shows its price, or None if none does."""
    for at in reversed(range(len(events))):
        if events[at].kind == "swap" or events[at].price is not None:
            return events[at:]
    return None


def by_pool(events: Iterable[PoolEvent]) -> dict[str, list[PoolEvent]]:
    """Each pool's events, in order."""
    grouped = defaultdict[str, list[PoolEvent]](list)
    for event in events:
        grouped[event.pool].append(event)
    return dict(grouped)


def assemble(
    profile: Profile,
    source: Source,
    stretch: Stretch,
    facts: Iterable[PoolFacts],
    tokens: Mapping[Address, RecordedToken],
    events: Mapping[str, Sequence[PoolEvent]],
    base_fees_wei: Sequence[tuple[int, int]],
) -> Recording:
    """A pool is left out if the logs do not show its state, or if one of its assets is not in `tokens`."""
    venues = venues_of(profile)
    known = {one.pool.id: one for one in sorted(facts, key=lambda one: (one.pool.created_block, one.pool.id))}
    curves = {one.terms.graduates_to: one for one in known.values() if one.terms.graduates_to in known}
    pools, kept = dict[str, RecordedPool](), dict[str, Sequence[PoolEvent]]()
    for one in known.values():
        pool = one.pool
        rebuilt = venues[pool.venue].rebuild(pool, one.terms, one.past, events.get(pool.id, ()))
        if one.unchanged:
            rebuilt = RebuiltPool(one.unchanged, ())
        if rebuilt is None or not all(
            asset == ETH or asset in tokens for asset in (pool.token0, pool.token1)
        ):
            continue
        opening, successor = rebuilt.opening, known.get(one.terms.graduates_to or "")
        if opening and successor and (successor.created_at or 0) < stretch.history_start:
            opening = replace(opening, phase="closed")
        unnamed_hook_fee = 0 if pool.hooks == ETH else None
        kept[pool.id] = rebuilt.events
        recorded = RecordedPool(
            pool=pool,
            created_at=one.created_at,
            opening=opening,
            ranges=one.past.ranges,
            hook_fee_bps=curves[pool.id].terms.graduated_fee_bps if pool.id in curves else unnamed_hook_fee,
        )
        fault = contradiction(recorded, [*rebuilt.events, *one.later]) or one.log_fault
        pools[pool.id] = recorded.model_copy(update={"log_fault": fault})
    if len(pools) > MAX_POOLS:
        raise RecordingError(f"the stretch has {len(pools):,} pools, and a recording may hold {MAX_POOLS:,}")
    assets = {asset for one in pools.values() for asset in (one.pool.token0, one.pool.token1)} - {ETH}
    market = RecordedMarket(
        source=source,
        **stretch._asdict(),
        weth=profile.weth,
        stable=profile.stable,
        quote_assets=profile.quote_assets,
        tokens=tuple(tokens[asset] for asset in sorted(assets)),
        pools=tuple(pools.values()),
        graduations=tuple(
            Graduation(time, curves[one].pool.id, one)
            for one in pools
            if one in curves and curves[one].pool.id in pools and (time := pools[one].created_at)
        ),
        base_fees_wei=tuple(
            point for at, point in enumerate(base_fees_wei) if not at or point[1] != base_fees_wei[at - 1][1]
        ),
        eth_usd=_eth_usd(profile, stretch, pools.values(), kept),
    )
    flow = (event for some in kept.values() for event in some)
    return Recording(market, sorted(flow, key=lambda event: (event.block, event.log_index)))


def _eth_usd(
    profile: Profile,
    stretch: Stretch,
    pools: Iterable[RecordedPool],
    events: Mapping[str, Sequence[PoolEvent]],
) -> tuple[tuple[int, Decimal], ...]:
    """At most one price a minute, from the pool of ETH and the stable that traded the most dollars."""

    def weight(one: RecordedPool) -> tuple[int, int]:
        swaps = (event for event in events[one.pool.id] if event.kind == "swap")
        first = one.pool.token0 == profile.stable
        volume = sum(abs(swap.amount0 if first else swap.amount1) for swap in swaps)
        return volume, one.opening.liquidity if one.opening else 0

    pairs = ({ETH, profile.stable}, {profile.weth, profile.stable})
    best = max(
        (one for one in pools if {one.pool.token0, one.pool.token1} in pairs), key=weight, default=None
    )
    if best is None:
        return ()
    prices = list[tuple[int, Fraction]]()
    if best.opening and (price := best.opening.price):
        prices.append((stretch.history_start, price))
    for event in events[best.pool.id]:
        if (not prices or event.time >= prices[-1][0] + _ETH_PRICE_EVERY_S) and (price := event.price):
            prices.append((event.time, price))
    scale = Fraction(10**18, 10**profile.stable_decimals)
    dollars = (
        (time, scale * (one if best.pool.token1 == profile.stable else 1 / one)) for time, one in prices
    )
    return tuple((time, Context(prec=10).divide(*usd.as_integer_ratio())) for time, usd in dollars)
