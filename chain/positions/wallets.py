"""What a position needs to know of a wallet, and to change in it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from chain.positions.position import Position
from chain.values import ETH, Address
from chain.wallet import CarriedStorage, PoolMove, Slot, Wallet


def balance_slot(wallet: Wallet, token: Address) -> tuple[Address, int] | None:
    """Where the token keeps the wallet's balance, if it keeps it as a plain number and nothing else."""
    holding = wallet.holdings[token]
    return next(slot[:2] for slot in holding.slots if slot.word) if holding.plain else None


def holding_exactly(
    wallet: Wallet, token: Address, slot: tuple[Address, int], amount: int, doubt: str | None = None
) -> Wallet:
    """The wallet with this balance of a plain token. It stays unchecked if the earlier holding was."""
    held = wallet.holdings.get(token, CarriedStorage(0))
    slots = (*(one for one in held.slots if one[:2] != slot), Slot(*slot, amount))
    doubt = doubt or (held.doubt if held.amount else None)
    return wallet.after({token: CarriedStorage(amount, tuple(sorted(slots)), doubt)})


def with_positions(wallet: Wallet, held: Sequence[Position]) -> Wallet:
    """The wallet with a move for each position that it holds. One that was opened in format 1 has none."""
    known = Counter(
        (move.pool, move.position) for move in wallet.moves if move.position and not move.withdrawn
    )
    missing = []
    for position in held:
        known[position.pool.id, position.key] -= 1
        if known[position.pool.id, position.key] < 0:
            missing.append(PoolMove(position.pool.id, position.block, ETH, 0, 0, 0, position=position.key))
    moves = sorted((*wallet.moves, *missing), key=lambda move: move.block) if missing else wallet.moves
    return replace(wallet, moves=tuple(moves))
