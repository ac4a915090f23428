"""Turns an attempt into an outcome: the next wallet, the costs, and whether it is checked."""

from dataclasses import replace
from typing import Any, NamedTuple

from chain.abi import calldata
from chain.gathering import gather_list
from chain.reads import balance_of
from chain.simulate import hop_results, impact, probe, storage
from chain.simulate.attempt import NOT_HELD, Attempt, AttemptOptions, BlockContext, attempt, buying
from chain.simulate.estimates import GAS_OF_A_HOP, estimated_sale
from chain.simulate.methods import CALL, delivered
from chain.simulate.reverts import NO_LIQUIDITY, TOO_LITTLE
from chain.simulate.shared import shared_after
from chain.trades import TOOK_SURPLUS, Route, Trade, TradeOutcome
from chain.values import ETH, Transaction
from chain.venues import venue_type
from chain.wallet import CarriedStorage, PoolMove, SharedWord, Wallet

NOT_FOUND = "the token's balance could not be found in its storage"
NOT_SIMULATED = "the aggregator gave no transaction to simulate"
_DELAYS_S = (1, 3600)
"""Test sales are made at once, to find a cooldown, and an hour later, to find a delayed restriction."""
_FAVOURS_CONTRACTS = "the token treats a wallet worse than the contract that made our test sale"
_HALVINGS = 7
_SAME_BALANCE = 1000
_SAME_PROCEEDS = 10_000
_ROUNDING_WEI = 1000


class StorageCheck(NamedTuple):
    """Whether carried storage makes a token behave as it does for a wallet that really bought it."""

    found: bool = True
    doubt: str | None = None
    packable: bool = False


def lost(holding: CarriedStorage) -> bool:
    """Whether the holding's balance was not found in storage, so that its sale cannot be simulated."""
    return holding.amount > 0 and not holding.slots


async def outcome_of(context: BlockContext, wallet: Wallet, tried: Attempt) -> TradeOutcome:
    """The outcome of a `kept` attempt, before its storage has been checked by a test sale."""
    finder, trade, route, result = context.finder, tried.trade, tried.route, tried.result
    holding = wallet.holdings.get(trade.token, NOT_HELD)
    unseen = holding.amount if lost(holding) else 0
    outcome = TradeOutcome(
        "reverted",
        route,
        wallet,
        tried.reason,
        unchecked_reason=tried.doubt,
        gas_used=tried.gas_used,
        gas_wei=tried.gas_wei,
        costs=hop_results.UNKNOWN_COSTS,
        flags=(*tried.flags, *["impact_not_carried"] * bool(route.offer)),
        held_before=unseen + tried.held_before,
        held_after=unseen + tried.held_after,
        transactions=tried.script.transactions[: len(result.receipts)],
        request={} if tried.rough else _request(tried, finder.block.number),
        reply={} if tried.rough else result.to_json(),
    )
    if tried.reason == NO_LIQUIDITY and result.ok and route.hops:
        # Such a swap exchanges nothing, but it takes the pool's price to its limit. No shadow follows that.
        return replace(outcome, flags=(*outcome.flags, "larger_than_pool"))
    if tried.reason:
        return outcome

    moves, costs = [], hop_results.UNKNOWN_COSTS
    if route.hops:
        way_in, selling = buying(trade, route), trade.side == "sell"
        found = await hop_results.measure_hops(finder, route, result, tried.spent, tried.received)
        moves = await hop_results.moves(finder, found, result, tried.spent, selling)
        flags = await hop_results.impact_flags(
            finder, found, moves, selling, tried.spent if selling else tried.received
        )
        flags += [TOOK_SURPLUS] * await hop_results.took_surplus(finder, found, result, tried.impacts)
        outcome = replace(outcome, flags=(*outcome.flags, *flags))
        if not tried.rough:
            prices = await finder.prices(way_in)
            costs = hop_results.costs(finder.profile, found, prices, result, tried.spent, tried.received)
    else:
        asset_in = trade.token if trade.side == "sell" else ETH
        pools = impact.unknown_pools(trade.token)
        moves = [PoolMove(pools, finder.block.number, asset_in, tried.spent, tried.spent, tried.received)]
    own = [slot for slot in result.slots if slot[:2] not in tried.watched.keys]
    slots = () if unseen else storage.carried(holding, own)
    doubt = (holding.doubt if holding.amount else None) or tried.doubt
    if result.slots:
        words, missed = await _shared_words(context, wallet, tried)
        shared = {token: one for token, one in {**wallet.shared, trade.token: words}.items() if one}
        wallet, doubt = replace(wallet, shared=shared), doubt or missed
    if outcome.held_after and (unseen or not (own or tried.rough)):
        slots, doubt = (), doubt or NOT_FOUND
    return replace(
        outcome,
        status="filled",
        wallet=wallet.after(
            {trade.token: CarriedStorage(outcome.held_after, slots, doubt)}, tried.needs, moves
        ),
        amount_in=tried.spent,
        amount_out=tried.received,
        unchecked_reason=doubt,
        costs=costs,
    )


async def _shared_words(
    context: BlockContext, wallet: Wallet, tried: Attempt
) -> tuple[tuple[SharedWord, ...], str | None]:
    finder, token = context.finder, tried.trade.token
    reals = await finder.words(sorted(tried.watched.keys))
    before, used, found = wallet.shared.get(token, ()), tried.script.slots, tried.result.slots
    words, missed = shared_after(before, tried.shared, tried.watched, reals, used, found, finder.block)
    if words and tried.route.hops:
        # The pool's balance may lie at an unusual key. It is carried with the pool, not here.
        pool = buying(tried.trade, tried.route).pools[-1]
        held = await context.storage.balance_override(token, finder.venue(pool).custodian(pool))
        words = tuple(word for word in words if word[:2] not in [slot[:2] for slot in held])
    return words, missed


async def check_storage(
    context: BlockContext,
    wallet: Wallet,
    bought: Attempt,
    way_back: Route | None,
    outcome: TradeOutcome | None = None,
) -> StorageCheck:
    """Sell the whole holding in the simulation that traded, and again from the carried storage alone.

    The two must agree. `bought` may also be a sale that leaves some of the holding, and `outcome` is its own.
    """
    outcome, token = outcome or await outcome_of(context, wallet, bought), bought.trade.token
    gained_wei = bought.result.change(balance_of(ETH, wallet.address)) - bought.gas_wei
    carrying = replace(outcome.wallet, cash_wei=max(0, wallet.cash_wei + gained_wei))
    if lost(carrying.holdings[token]):
        return StorageCheck(False, NOT_FOUND)
    if way_back is None:
        return StorageCheck(doubt="no route was found for a test sale")
    found, sold = await _test_sale(context, wallet, carrying, bought, way_back, bought.held_after)
    if found.doubt or sold or not (part := bought.held_after >> _HALVINGS):
        return found
    # A sale that reverts both ways shows nothing about the smaller ones that a bot or a mark may make.
    small, _ = await _test_sale(context, wallet, carrying, bought, way_back, part)
    return small._replace(packable=False)


async def _test_sale(
    context: BlockContext, wallet: Wallet, carrying: Wallet, bought: Attempt, way_back: Route, amount: int
) -> tuple[StorageCheck, bool]:
    """What selling this amount shows, and whether the sale from carried storage went through every time."""
    token = bought.trade.token
    sale = Trade("sell", token, amount)
    # By `eth_call` no time can pass, and packing changes nothing.
    by_call = bought.result.method == CALL
    may_pack = carrying.holdings[token].plain and token not in carrying.shared and not way_back.offer
    ways = [
        (seller, AttemptOptions(earlier=earlier, delay_s=delay_s))
        for delay_s in _DELAYS_S[: 1 if by_call else None]
        for seller, earlier in ((wallet, (bought,)), (carrying, ()))
    ]
    ways += [(carrying, AttemptOptions(packed=True))] * (may_pack and not by_call)
    sales = await gather_list(*(attempt(context, seller, sale, way_back, how) for seller, how in ways))
    # A curve's last buy halts it, which says nothing about the token.
    halts = "partial" in bought.flags and any(venue_type(one).is_curve for one in bought.route.pools[-1:])
    for real, paper in zip(sales[::2], sales[1::2], strict=False):
        if abs(real.held_before - paper.held_before) * _SAME_BALANCE > real.held_before:
            return StorageCheck(False, NOT_FOUND), False
        if real.reason and not paper.reason and not halts:
            return StorageCheck(doubt="a real buyer's test sale reverted, and ours did not"), False
        if not real.reason and _pays_more(paper, real):
            return StorageCheck(doubt="our test sale paid more than a real buyer's"), False
    carried, packed = sales[1], sales[-1]
    if by_call and not carried.reason and await _favours_contracts(context, carried):
        return StorageCheck(doubt=_FAVOURS_CONTRACTS), False
    alike = not (carried.reason or _pays_more(packed, carried) or _pays_more(carried, packed))
    return StorageCheck(packable=may_pack and alike), not any(one.reason for one in sales[1::2])


def _pays_more(one: Attempt, other: Attempt) -> bool:
    return is_more(one.received, other.received)


def is_more(amount: int, other: int) -> bool:
    """By over a basis point, rounding apart."""
    return (amount - other - _ROUNDING_WEI) * _SAME_PROCEEDS > other


async def _favours_contracts(context: BlockContext, sale: Attempt) -> bool:
    """A sale by `eth_call` needs code in the wallet. Its first step, the transfer to the pool, needs none."""
    finder, token = context.finder, sale.trade.token
    if not (pools := sale.route.pools):
        return False
    data = calldata("transfer(address,uint256)", finder.venue(pools[0]).custodian(pools[0]), sale.spent)
    plain, with_code = await delivered(finder.network, sale.script, Transaction(token, data), finder.block)
    return plain is None or plain < (with_code or 0)


def judged(outcome: TradeOutcome, token: str, storage_check: StorageCheck) -> TradeOutcome:
    """A checked trade's outcome with what the test sale showed."""
    held, (found, doubt, packable) = outcome.wallet.holdings[token], storage_check
    holding = replace(held, slots=held.slots if found else (), doubt=doubt, packable=packable)
    return replace(outcome, wallet=outcome.wallet.after({token: holding}), unchecked_reason=doubt)


async def unsimulated(
    context: BlockContext, wallet: Wallet, trade: Trade, route: Route, min_out: int
) -> TradeOutcome:
    """An unchecked fill: an offer with no transaction, or a sale of a holding with no known storage."""
    finder, holding = context.finder, wallet.holdings.get(trade.token, NOT_HELD)
    gas = GAS_OF_A_HOP * (len(route.hops) or 3)
    outcome = TradeOutcome(
        "reverted",
        route,
        wallet,
        gas_used=gas,
        gas_wei=gas * finder.block.base_fee_wei + await context.runner.l1_ceiling_wei(),
        costs=hop_results.UNKNOWN_COSTS,
        held_before=holding.amount,
        held_after=holding.amount,
    )
    moves: list[PoolMove] = []
    if route.offer:
        received = route.offer.amount_out
    else:
        received, moves = await estimated_sale(finder, wallet, route, trade.amount_in)
    if trade.side == "sell" and trade.amount_in > holding.amount:
        return replace(outcome, reason="the wallet holds less than that")
    if received < max(1, min_out):
        return replace(outcome, reason=TOO_LITTLE)
    doubt = holding.doubt if lost(holding) and holding.doubt else NOT_SIMULATED
    held = holding.amount + (received if trade.side == "buy" else -trade.amount_in)
    return replace(
        outcome,
        status="filled",
        wallet=wallet.after({trade.token: CarriedStorage(held, (), doubt)}, moves=moves),
        amount_in=trade.amount_in,
        amount_out=received,
        unchecked_reason=doubt,
        held_after=held,
    )


def _request(tried: Attempt, block: int) -> dict[str, Any]:
    request = {"method": tried.result.method, "probe": probe.code_hash(), "block": block}
    request |= {"side": tried.trade.side, "token": tried.trade.token, **tried.script.to_json()}
    # Adjustments made after the simulation are stored, so that a replay gives the stored amounts.
    if tried.reason and tried.result.ok:
        request["refused"] = tried.reason
    elif "capped" in tried.flags:
        request["capped_at"] = str(tried.received)
    return request
