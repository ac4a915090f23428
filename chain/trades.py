"""The requests and results of the simulator: trades, routes, outcomes and valuations."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from chain.values import Address, Pool, Transaction
from chain.wallet import Wallet

Side: TypeAlias = Literal["buy", "sell"]
TOOK_SURPLUS = "took_surplus"
"""The flag of a swap that was also paid for by what someone had left in a pool."""


@dataclass(frozen=True, slots=True)
class Trade:
    """A buy spends wei; a sale spends the token's base units."""

    side: Side
    token: Address
    amount_in: int

    def __post_init__(self) -> None:
        if not 0 < self.amount_in < 2**256:
            raise ValueError(f"a trade's amount must be positive and fit 256 bits, got {self.amount_in}")


class Hop(NamedTuple):
    """One pool, in one direction."""

    pool: Pool
    asset_in: Address

    @property
    def asset_out(self) -> Address:
        return self.pool.other(self.asset_in)

    def reversed(self) -> "Hop":
        return Hop(self.pool, self.asset_out)


@dataclass(frozen=True, slots=True)
class AggregatorOffer:
    """An aggregator's answer for one amount. It is unchecked until its transaction has been simulated."""

    source: str
    amount_in: int
    amount_out: int
    transaction: Transaction | None = None
    spender: Address | None = None
    sold_before: int = 0
    """For a sale: the tokens that the wallet sold earlier, which the aggregator's quote does not reflect."""
    kept: int = 10**6
    """The millionths of its proceeds that would be left after those."""


@dataclass(frozen=True, slots=True)
class Route:
    """Our own hops in trade order, or else an aggregator's offer."""

    hops: tuple[Hop, ...] = ()
    offer: AggregatorOffer | None = None

    @property
    def pools(self) -> tuple[Pool, ...]:
        """In trade order. An aggregator's are not known."""
        return tuple(hop.pool for hop in self.hops)

    @property
    def venue(self) -> str:
        """A short label, such as `v3>v4` or `kyberswap`."""
        return self.offer.source if self.offer else ">".join(hop.pool.venue for hop in self.hops)

    def reversed(self) -> "Route":
        """The way back through the same pools."""
        return Route(tuple(hop.reversed() for hop in reversed(self.hops)))

    def to_json(self) -> dict[str, Any]:
        """Amounts are decimal strings."""
        data: dict[str, Any] = {"hops": [asdict(hop.pool) | {"asset_in": hop.asset_in} for hop in self.hops]}
        if offer := self.offer:
            data["offer"] = {
                "source": offer.source,
                "amount_in": str(offer.amount_in),
                "amount_out": str(offer.amount_out),
                "transaction": offer.transaction and transaction_to_json(offer.transaction),
                "spender": offer.spender,
                "sold_before": str(offer.sold_before),
                "kept": offer.kept,
            }
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        hops = tuple(
            Hop(Pool(**{key: value for key, value in hop.items() if key != "asset_in"}), hop["asset_in"])
            for hop in data["hops"]
        )
        if not (offer := data.get("offer")):
            return cls(hops)
        transaction = offer["transaction"] and transaction_from_json(offer["transaction"])
        amounts = int(offer["amount_in"]), int(offer["amount_out"])
        impact = int(offer["sold_before"]), offer["kept"]
        return cls(hops, AggregatorOffer(offer["source"], *amounts, transaction, offer["spender"], *impact))


@dataclass(frozen=True, slots=True)
class TradeOutcome:
    """A trade, simulated on one block. A revert has amounts of 0, and pays its gas."""

    status: Literal["filled", "reverted"]
    route: Route
    wallet: Wallet
    """The next wallet; the same one after a revert."""
    reason: str | None = None
    """Why it reverted. It may quote an untrusted contract, as printable ASCII that is cut short."""
    amount_in: int = 0
    """Really spent, after refunds."""
    amount_out: int = 0
    gas_used: int = 0
    gas_wei: int = 0
    """With approvals and the L1 data fee."""
    unchecked_reason: str | None = None
    unmoved_out: int | None = None
    """What pools that the wallet never moved would have paid. None where they would have reverted."""
    costs: Mapping[str, str | None] = field(default_factory=dict)
    """`pool_fee_wei`, `hook_fee_wei`, `tax_wei` and `impact_wei`, all within the amounts. None is unknown.

    A fill also has `undoable_wei`, as in a Valuation, where that is above 0.
    """
    flags: tuple[str, ...] = ()
    held_before: int = 0
    """The token's `balanceOf`."""
    held_after: int = 0
    transactions: tuple[Transaction, ...] = ()
    request: Mapping[str, Any] = field(default_factory=dict)
    """What `chain.simulate.replay` needs. Empty where nothing could be simulated."""
    reply: Mapping[str, Any] = field(default_factory=dict)

    @property
    def checked(self) -> bool:
        """Whether the chain itself confirmed the amounts."""
        return self.unchecked_reason is None


@dataclass(frozen=True, slots=True)
class Valuation:
    """What selling one holding would bring."""

    token: Address
    amount: int
    """`balanceOf` at the block."""
    sold: int = 0
    value_wei: int = 0
    """Less gas and approvals, floored at 0."""
    checked: bool = True
    unmoved_wei: int | None = None
    """The same in pools that the wallet never moved, where that was asked for."""
    note: str | None = None
    undoable_wei: int = 0
    """The part of the value that rests on own impact which was carried across other people's swaps."""


@dataclass(frozen=True, slots=True)
class Inspection:
    """What a small buy and a later sale showed. None is unknown."""

    buyable: bool
    sellable: bool | None = None
    buy_tax_bps: int | None = None
    sell_tax_bps: int | None = None
    note: str | None = None


def transaction_to_json(transaction: Transaction) -> dict[str, str]:
    """`to`, `data` and `value_wei`."""
    return {"to": transaction.to, "data": transaction.data, "value_wei": str(transaction.value_wei)}


def transaction_from_json(data: Mapping[str, str]) -> Transaction:
    return Transaction(data["to"], data["data"], int(data["value_wei"]))
