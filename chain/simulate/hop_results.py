"""What a simulated trade did in each pool of its route, and so where its money went."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from chain import abi
from chain.gathering import gather_list
from chain.profiles import Profile
from chain.reads import Reading, balance_of
from chain.routes import RouteFinder, fee
from chain.simulate.script import ScriptResult
from chain.trades import Hop, Route
from chain.values import ETH, Address
from chain.venues import PoolState, venue_type, venues_of
from chain.venues.concentrated import ConcentratedVenue
from chain.venues.pricing import point_of
from chain.venues.values import MILLION, reserves
from chain.venues.venue import SimulatedSwap
from chain.wallet import PoolMove

UNKNOWN_COSTS: Mapping[str, str | None] = dict.fromkeys(
    ("pool_fee_wei", "hook_fee_wei", "tax_wei", "impact_wei")
)


class HopResult(NamedTuple):
    """One hop as its pool saw it. An LP fee is inside `arrived`; hooks', curves' and tokens' are outside."""

    hop: Hop
    arrived: int
    left: int
    fee: int
    """In millionths."""


class _Shortfall(NamedTuple):
    """The amount of an asset that did not arrive when it was sent into or out of a pool."""

    asset: Address
    given: int
    pool_fee: int
    hook_fee: int
    tax: int


def readings(profile: Profile, route: Route) -> list[Reading]:
    """What to read before and after a trade, for a node that shows no logs and to tell a hook from a tax."""
    found = []
    for hop in route.hops:
        found += venues_of(profile)[hop.pool.venue].readings(hop)
        found += _price_reading(profile, hop)
        if hop.pool.hooks != ETH:
            found += [balance_of(asset, hop.pool.hooks) for asset in (hop.asset_in, hop.asset_out)]
    return found


async def measure_hops(
    finder: RouteFinder, route: Route, result: ScriptResult, spent: int, received: int
) -> list[HopResult]:
    """From the pools' own logs where there are any; otherwise from their balances."""
    states = await gather_list(*map(finder.state, route.pools))
    found: list[HopResult] = []
    for hop, state in zip(route.hops, states, strict=True):
        state = state or PoolState(0)
        sent, final = found[-1].left if found else spent, received if hop == route.hops[-1] else None
        if not (measured := _by_logs(finder, hop, state, result)):
            swap = SimulatedSwap(route.hops, result.before, result.change, sent, final)
            measured = HopResult(hop, *finder.venue(hop.pool).amounts(hop, state, swap), fee(hop, state))
        found.append(measured)
    return found


async def moves(
    finder: RouteFinder, found: Sequence[HopResult], result: ScriptResult, spent: int, selling: bool
) -> list[PoolMove]:
    """The hop results as a wallet remembers them."""
    made = []
    for index, (hop, arrived, left, charged) in enumerate(found):
        amounts = finder.venue(hop.pool).moved(hop, arrived, left, charged, result.change)
        sent = max(arrived, spent if index == 0 else 0)
        real = point_of(await finder.state(hop.pool) or PoolState(0))
        arbitrage = await finder.arbitrage(hop.reversed() if selling else hop, selling, amounts[not selling])
        price = sum(result.after[one] for one in _price_reading(finder.profile, hop))
        made.append(
            PoolMove(hop.pool.id, finder.block.number, hop.asset_in, sent, *amounts, real, *arbitrage, price)
        )
    return made


async def impact_flags(
    finder: RouteFinder, found: Sequence[HopResult], made: Sequence[PoolMove], selling: bool, tokens: int
) -> list[str]:
    """Names the reactions to a fill that no shadow follows. `tokens` is what the wallet sent or received."""

    async def depth(hop: Hop) -> int:
        return reserves(hop, await finder.state(hop.pool) or PoolState(0))[0]

    async def moves_price(hop: Hop, amount_in: int) -> bool:
        """By a basis point or more. An input moves the price by twice its share of the reserve."""
        return 2 * amount_in * 10_000 > await depth(hop)

    spread = [
        await moves_price(one.hop, move.amount_in * move.arbitraged // MILLION)
        for one, move in zip(found, made, strict=True)
    ]
    if selling:
        taxed = await moves_price(found[0].hop, tokens - found[0].arrived)
    else:
        taxed = await moves_price(found[-1].hop.reversed(), found[-1].left - tokens)
    larger = [await depth(one.hop) < one.arrived for one in found]
    raised = {"impact_may_spread": any(spread), "tax_may_be_sold": taxed, "larger_than_pool": any(larger)}
    return [flag for flag, up in raised.items() if up]


async def took_surplus(
    finder: RouteFinder, found: Sequence[HopResult], result: ScriptResult, moved: Container[str]
) -> bool:
    """Whether someone else had paid over a basis point of a hop's input. `moved` pools hold no surplus."""
    for hop, arrived, _, _ in (one for one in found if one.hop.pool.id not in moved):
        state = await finder.state(hop.pool)
        if state and finder.venue(hop.pool).surplus(hop, state, result.before) * 10_000 > arrived:
            return True
    return False


def _price_reading(profile: Profile, hop: Hop) -> list[Reading]:
    venue = venues_of(profile)[hop.pool.venue]
    return venue.price_readings(hop.pool) if isinstance(venue, ConcentratedVenue) else []


def costs(
    profile: Profile,
    found: Sequence[HopResult],
    prices: Mapping[Address, Fraction],
    result: ScriptResult,
    spent: int,
    received: int,
) -> Mapping[str, str | None]:
    """What was spent less what was received, at the block's own prices, split by who took it.

    Impact is the rest. It is negative where the wallet's earlier trades had moved the price its way.
    """
    if not found or not all(prices.values()):
        return UNKNOWN_COSTS
    wei: Counter[str] = Counter()
    for shortfall in _shortfalls(profile, found, result, spent, received):
        for name in ("pool_fee", "hook_fee", "tax"):
            wei[f"{name}_wei"] += int(getattr(shortfall, name) * prices[shortfall.asset])
    for one in found:
        if not venue_type(one.hop.pool).is_curve:
            wei["pool_fee_wei"] += int(one.arrived * one.fee * prices[one.hop.asset_in] / MILLION)
    whole = spent * prices[found[0].hop.asset_in] - received * prices[found[-1].hop.asset_out]
    wei["impact_wei"] = int(whole) - wei.total()
    return {name: str(wei[name]) for name in UNKNOWN_COSTS}


def tax_bps(
    profile: Profile,
    token: Address,
    found: Sequence[HopResult],
    result: ScriptResult,
    spent: int,
    received: int,
) -> int:
    """The share that the token's own tax took. A curve's taxes, taken in the quote asset, are left out."""
    kept = Fraction(1)
    for shortfall in _shortfalls(profile, found, result, spent, received):
        if shortfall.asset == token:
            kept *= 1 - Fraction(shortfall.tax, max(1, shortfall.given - shortfall.hook_fee))
    return round((1 - kept) * 10_000)


def _shortfalls(
    profile: Profile, found: Sequence[HopResult], result: ScriptResult, spent: int, received: int
) -> Iterator[_Shortfall]:
    upstream = [spent, *(one.left for one in found)]
    downstream = [*(one.arrived for one in found), received]
    for index, (given, got) in enumerate(zip(upstream, downstream, strict=True)):
        beside = found[max(0, index - 1) : index + 1]
        asset = found[index].hop.asset_in if index < len(found) else found[-1].hop.asset_out
        lost, pool_fee, hook_fee = max(0, given - got), 0, 0
        for one in beside:
            unexplained = lost - pool_fee - hook_fee
            if venue_type(one.hop.pool).is_curve and asset == one.hop.pool.token0:
                pool_fee += min(unexplained, given * one.fee // MILLION)
            else:
                hook_fee += _hook_part(profile, one, asset, unexplained, result, len(beside) == 1)
        yield _Shortfall(asset, given, pool_fee, hook_fee, lost - pool_fee - hook_fee)


def _hook_part(
    profile: Profile, one: HopResult, asset: Address, lost: int, result: ScriptResult, at_end: bool
) -> int:
    """The part of a shortfall that the pool's hook holds, as tokens or as a claim."""
    hop = one.hop
    if hop.pool.hooks == ETH:
        return 0
    if not at_end or asset in (ETH, profile.weth):
        return lost
    swapped = one.arrived if asset == hop.asset_in else -one.left
    custodian = venues_of(profile)[hop.pool.venue].custodian(hop.pool)
    claimed = result.change(balance_of(asset, custodian)) - swapped
    return max(0, min(lost, claimed + result.change(balance_of(asset, hop.pool.hooks))))


def _by_logs(finder: RouteFinder, hop: Hop, state: PoolState, result: ScriptResult) -> HopResult | None:
    venue, side_in = finder.venue(hop.pool), int(hop.asset_in == hop.pool.token1)
    emitter, router = venue.custodian(hop.pool), venue.router(hop.pool)
    logs = (log for receipt in result.receipts for log in receipt.logs or ())
    arrived = left = reflected = 0
    event, charged = None, None
    for index, log in enumerate(log for log in logs if log["address"].lower() == emitter):
        if not log["topics"] or log["topics"][0] not in venue.shapes:
            continue
        event = venue.event({**log, "blockNumber": "0x0", "logIndex": hex(index)}, event)
        if not event or (event.pool, event.kind) != (hop.pool.id, "swap"):
            continue
        if router != emitter and abi.word(router) not in log["topics"]:
            # The token sold its own tax here, through another router.
            continue
        amounts = event.amount0, event.amount1
        arrived, left = arrived + amounts[side_in], left - amounts[1 - side_in]
        charged = charged or event.fee
        if amounts[side_in] > 0:
            reflected = venue.reflected(log["data"], side_in)
    if charged is None:
        return None
    return HopResult(hop, max(0, arrived), max(0, left + reflected), charged or fee(hop, state))
