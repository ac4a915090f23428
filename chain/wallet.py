"""A paper wallet: the state that the chain would hold for it if its trades had been mined."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

from chain.abi import calldata
from chain.values import Address, Transaction

_AMOUNTS = ("sent", "amount_in", "amount_out")


class Slot(NamedTuple):
    """One word of a contract's storage."""

    contract: Address
    key: int
    word: int


class Approval(NamedTuple):
    """An unlimited allowance. With `through_permit2` it is the one that Permit2 keeps, not the token."""

    token: Address
    spender: Address
    through_permit2: bool = False


@lru_cache(maxsize=4096)
def approve(permit2: Address, approval: Approval) -> Transaction:
    """Always for the most there is: some tokens refuse to give Permit2 less."""
    token, spender, through_permit2 = approval
    if through_permit2:
        signature = "approve(address,address,uint160,uint48)"
        return Transaction(permit2, calldata(signature, token, spender, 2**160 - 1, 2**48 - 1))
    return Transaction(token, calldata("approve(address,uint256)", spender, 2**256 - 1))


class SharedWord(NamedTuple):
    """A word that is not the wallet's own, but that its trades changed, such as a token's count of sales."""

    contract: Address
    key: int
    real: int
    """Its value on the chain at the wallet's last fill."""
    own: int
    """What it would have been then."""
    is_clock: bool = False
    """It holds the time or the block of the latest trade."""


class Withdrawal(NamedTuple):
    """Liquidity that the wallet had in a pool up to a block."""

    pool: str
    block: int
    liquidity: int


@dataclass(frozen=True, slots=True)
class CarriedStorage:
    """What the wallet's fills left in a token's storage."""

    amount: int
    """The balance after the last fill. A rebasing token's has moved since: ask the simulator."""
    slots: tuple[Slot, ...] = ()
    """Empty when the balance could not be found in storage. Its sales can then only be estimated."""
    doubt: str | None = None
    """Why the holding may not behave as a real one does. Its fills and marks are then unchecked."""
    packable: bool = False
    """Its test sale brought the same from a contract as from the wallet, so an interim mark may pack it."""

    @property
    def plain(self) -> bool:
        """Whether the token keeps nothing about the wallet but its balance, as a number."""
        return [slot.word for slot in self.slots if slot.word] == [self.amount]


class PoolMove(NamedTuple):
    """What one fill did to one pool."""

    pool: str
    block: int
    asset_in: Address
    sent: int
    """What was paid for `amount_in`, with taxes and fees."""
    amount_in: int
    """The part that moved the price."""
    amount_out: int
    """What left the pool, before taxes and hook fees."""
    real: tuple[int, ...] = ()
    """The real pool's reserves, or the root of its price, at that block. Empty in format 1."""
    arbitraged: int = 0
    """The millionths of this move that arbitrage with the asset's other pools could undo."""
    free_gap: int = 0
    """The millionths by which the root of the price can move before such arbitrage pays."""
    sqrt_price: int = 0
    """In a pool with ranges, the root of the price after the swap. It shows even an unseen fee."""
    position: tuple[int, int, int, int] | None = None
    """In place of a swap, a position that is opened: its block, its two ticks and its liquidity."""
    withdrawn: bool = False
    """The position is closed instead."""


@dataclass(frozen=True, slots=True)
class Wallet:
    """An address with its token storage, allowances and earlier fills. Its ETH is kept in the book."""

    address: Address
    holdings: Mapping[Address, CarriedStorage] = field(default_factory=dict, hash=False)
    approvals: frozenset[Approval] = frozenset()
    moves: tuple[PoolMove, ...] = ()
    withdrawals: tuple[Withdrawal, ...] = ()
    """Positions that were closed in format 1, which did not keep them among the moves."""
    shared: Mapping[Address, tuple[SharedWord, ...]] = field(default_factory=dict, hash=False)
    """By token."""
    cash_wei: int = field(default=0, compare=False)
    """The book's ETH, which a token can read. It is set before each simulation, and is not stored here."""

    def without_impact(self) -> Self:
        """The same wallet, facing pools that its swaps never moved. Its open positions stay in them."""
        open_in = Counter[str]()
        for move in self.moves:
            open_in[move.pool] += bool(move.position) * (-1 if move.withdrawn else 1)
        return replace(self, moves=tuple(move for move in self.moves if move.position and open_in[move.pool]))

    def after(
        self,
        holdings: Mapping[Address, CarriedStorage],
        approvals: Iterable[Approval] = (),
        moves: Iterable[PoolMove] = (),
    ) -> Self:
        """The wallet that a fill leaves."""
        return replace(
            self,
            holdings={**self.holdings, **holdings},
            approvals=self.approvals.union(approvals),
            moves=(*self.moves, *moves),
        )

    def to_json(self) -> dict[str, Any]:
        """Equal wallets give equal JSON."""
        data: dict[str, Any] = {
            "address": self.address,
            "holdings": {
                token: {"amount": str(held.amount), "slots": slots_to_json(held.slots), "doubt": held.doubt}
                | ({"packable": True} if held.packable else {})
                for token, held in sorted(self.holdings.items())
            },
            "approvals": [list(approval) for approval in sorted(self.approvals)],
            "moves": [_move_to_json(move) for move in self.moves],
            "withdrawals": [[one.pool, one.block, str(one.liquidity)] for one in self.withdrawals],
        }
        shared = {
            token: list(map(_word_to_json, words)) for token, words in sorted(self.shared.items()) if words
        }
        return data | ({"shared": shared} if shared else {})

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            data["address"],
            {
                token: CarriedStorage(
                    int(held["amount"]),
                    slots_from_json(held["slots"]),
                    held["doubt"],
                    held.get("packable", False),
                )
                for token, held in data["holdings"].items()
            },
            frozenset(Approval(*approval) for approval in data["approvals"]),
            tuple(map(_move_from_json, data["moves"])),
            tuple(Withdrawal(pool, block, int(size)) for pool, block, size in data.get("withdrawals", ())),
            {token: tuple(map(_word_from_json, words)) for token, words in data.get("shared", {}).items()},
        )


def _move_to_json(move: PoolMove) -> dict[str, Any]:
    data = move._asdict() | {name: str(getattr(move, name)) for name in _AMOUNTS}
    data |= {"sqrt_price": move.sqrt_price and str(move.sqrt_price)}
    data |= {"real": list(map(str, move.real)), "position": list(map(str, move.position or ()))}
    return {name: value for name, value in data.items() if value or name not in PoolMove._field_defaults}


def _move_from_json(data: Mapping[str, Any]) -> PoolMove:
    position: Any = tuple(map(int, data.get("position", ())))
    return PoolMove(
        data["pool"],
        data["block"],
        data["asset_in"],
        int(data["sent"]),
        int(data["amount_in"]),
        int(data["amount_out"]),
        tuple(map(int, data.get("real", ()))),
        # Format 1 marked a move as fleeting where arbitrage would undo all of it.
        data.get("arbitraged", 10**6 if data.get("fleeting") else 0),
        data.get("free_gap", 0),
        int(data.get("sqrt_price", 0)),
        position or None,
        data.get("withdrawn", False),
    )


def _word_to_json(word: SharedWord) -> list[Any]:
    return [word.contract, hex(word.key), hex(word.real), hex(word.own), word.is_clock]


def _word_from_json(data: list[Any]) -> SharedWord:
    return SharedWord(data[0], int(data[1], 16), int(data[2], 16), int(data[3], 16), data[4])


def slots_to_json(slots: Iterable[Slot]) -> list[list[str]]:
    """Each slot as `[contract, key, word]`, in hex."""
    return [[slot.contract, hex(slot.key), hex(slot.word)] for slot in slots]


def slots_from_json(data: Iterable[list[str]]) -> tuple[Slot, ...]:
    return tuple(Slot(contract, int(key, 16), int(word, 16)) for contract, key, word in data)
