"""What a position needs to know of a wallet, and to change in it."""

from chain.values import Address, Pool
from chain.wallet import CarriedStorage, Slot, Wallet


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


def lasting_moves(wallet: Wallet, pool: Pool, block: int) -> int | None:
    """How many fills have moved the pool, if all were made by this block and their impact still lasts."""
    moves = [move for move in wallet.moves if move.pool == pool.id]
    return None if any(move.fleeting or move.block > block for move in moves) else len(moves)
