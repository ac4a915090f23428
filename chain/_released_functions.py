"""Released functions whose work has moved elsewhere. `_released.py` gives them their old modules."""

from importlib import import_module
from typing import Any

from chain.profiles import Profile
from chain.trades import Hop
from chain.values import Address, Pool
from chain.venues import venue_type, venues_of
from chain.venues.liquidity import Deposit
from chain.venues.pons import curve_trade
from chain.venues.universal_router import DEADLINE, swap, swap_exact_out, sweep
from chain.wallet import approve

__all__ = ["DEADLINE", "approve", "curve_trade", "swap", "swap_exact_out", "sweep"]


def approvals_for(profile: Profile, hop: Hop) -> Any:
    return venues_of(profile)[hop.pool.venue].approvals(hop)


def manager_of(profile: Profile, pool: Pool) -> Any:
    return getattr(venues_of(profile).get(pool.venue), "manager", None)


def deposit_approvals(profile: Profile, manager: Address, pool: Pool, token: Address) -> Any:
    venue: Any = venues_of(profile)[pool.venue]
    return venue.deposit_approvals(manager, token)


def deposit(manager: Address, pool: Pool, token: Address, ticks: Any, owner: Address, **amounts: int) -> Any:
    venue: Any = venue_type(pool)
    return venue.deposit(Deposit(manager, pool, token, owner, ticks=ticks, **amounts))


def withdrawal(
    manager: Address, pool: Pool, token: Address, owner: Address, *, handle: int, liquidity: int
) -> Any:
    venue: Any = venue_type(pool)
    return venue.withdrawal(Deposit(manager, pool, token, owner, liquidity, (0, 0), 0, 0), handle)


def lasting_moves(wallet: Any, pool: Pool, block: int) -> int | None:
    moves = [move for move in wallet.moves if move.pool == pool.id and not move.position]
    return None if any(move.block > block for move in moves) else len(moves)


async def close_position(context: Any, wallet: Any, position: Any, *_: Any, **__: Any) -> Any:
    # This module is imported while those are still loading.
    closing, wallets = (import_module(f"chain.positions.{name}") for name in ("closing", "wallets"))
    return await closing.withdraw(context, wallets.with_positions(wallet, [position]), position)


async def payable_wei(finder: Any, wallet: Any, buying: Any, proceeds_wei: int, moved: Any) -> int:
    for hop in buying.hops:
        added, _ = await import_module("chain.simulate.impact").net_trade(finder, wallet, hop)
        left = max(0, await finder.reserve(hop.pool, hop.asset_in) + added)
        proceeds_wei = min(proceeds_wei, int(left * (await finder.prices(buying))[hop.asset_in]))
    return proceeds_wei
