"""A simulation as data: a wallet, its storage and its transactions, and what came of them."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

from chain import abi
from chain.reads import Reading
from chain.trades import transaction_from_json, transaction_to_json
from chain.values import Address, Transaction
from chain.wallet import Slot, slots_from_json, slots_to_json

SIMULATION_VERSION = 1
"""Raise it with any change to the request or the result that a stored fill or closing mark gives."""
SWAP_GAS = 1_500_000
APPROVAL_GAS = 150_000
READING_GAS = 300_000
FUNDS_WEI = 2**96
"""The ETH of the addresses that a simulation uses beside the wallet, and in format 1 of the wallet too."""


class SetupStep(NamedTuple):
    """A transaction that prepares the state. Its gas is not charged to the wallet."""

    transaction: Transaction
    by_wallet: bool = False
    """Otherwise the probe makes it."""
    fallback: bool = False
    """The probe makes it only if the step before it failed."""


class StorageScan(NamedTuple):
    """A contract whose storage is searched for the wallet afterwards, with keys beyond the usual ones."""

    contract: Address
    keys: tuple[int, ...] = ()


class Script(NamedTuple):
    """On top of `slots`: the setup, the readings, the wallet's transactions, then the readings again."""

    wallet: Address
    slots: tuple[Slot, ...] = ()
    setup: tuple[SetupStep, ...] = ()
    transactions: tuple[Transaction, ...] = ()
    readings: tuple[Reading, ...] = ()
    scans: tuple[StorageScan, ...] = ()
    delay_s: int = 0
    """Puts all but the setup in a later block, where the node can."""

    ether: tuple[tuple[Address, int], ...] = ()
    """Contracts whose ETH balance is overridden, each with that balance."""
    claims: tuple[tuple[str, tuple[Slot, ...]], ...] = ()
    """Each pool and token that it trades in, with its overrides. Packed scripts must agree on them."""
    cash_wei: int = 0
    """The ETH that the wallet really has."""

    def funds_wei(self, gas_wei: int) -> int:
        """The wallet's ETH: its cash, or if that is less, what its transactions send and `gas_wei`."""
        return max(self.cash_wei, sum(one.value_wei for one in self.sent) + gas_wei)

    @property
    def sent(self) -> list[Transaction]:
        """All that the wallet sends, in the setup too."""
        return [*(step.transaction for step in self.setup if step.by_wallet), *self.transactions]

    def to_json(self) -> dict[str, Any]:
        """All that decides the amounts and the gas."""
        return {
            "wallet": self.wallet,
            "cash": str(self.cash_wei),
            "slots": slots_to_json(self.slots),
            "setup": [[transaction_to_json(step.transaction), *step[1:]] for step in self.setup],
            "transactions": [transaction_to_json(one) for one in self.transactions],
            "readings": [list(reading) for reading in self.readings],
        } | ({"ether": [[owner, str(wei)] for owner, wei in self.ether]} if self.ether else {})

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(
            data["wallet"],
            slots_from_json(data["slots"]),
            tuple(SetupStep(transaction_from_json(sent), *how) for sent, *how in data["setup"]),
            tuple(map(transaction_from_json, data["transactions"])),
            tuple(Reading(*reading) for reading in data["readings"]),
            ether=tuple((owner, int(wei)) for owner, wei in data.get("ether", ())),
            cash_wei=int(data.get("cash", FUNDS_WEI)),
        )


class SimulatedReceipt(NamedTuple):
    """One of the wallet's transactions."""

    ok: bool
    gas_used: int
    data: bytes
    logs: Sequence[Mapping[str, Any]] | None = None
    """None by `eth_call`, which cannot see them."""


class ScriptResult(NamedTuple):
    """What a script did. The wallet's ETH is as if gas were free; a failed reading is 0."""

    method: str
    setup_ok: tuple[bool, ...]
    receipts: tuple[SimulatedReceipt, ...]
    """They end at the first revert, as a wallet would."""
    before: Mapping[Reading, int]
    after: Mapping[Reading, int]
    slots: tuple[Slot, ...] = ()
    """The words that the scans found."""
    has_l1_gas: bool = False
    """The receipts' gas includes the L1 data fee, as Arbitrum's does, so that fee is not to be added."""

    @property
    def ok(self) -> bool:
        """Whether every transaction succeeded."""
        return not self.receipts or self.receipts[-1].ok

    @property
    def gas_used(self) -> int:
        """Exact by `eth_simulateV1`; never too low by `eth_call`."""
        return sum(receipt.gas_used for receipt in self.receipts)

    def change(self, reading: Reading) -> int:
        """What the transactions added to a reading."""
        return self.after[reading] - self.before[reading]

    def to_json(self) -> dict[str, Any]:
        """The readings are in the script's order."""
        return {
            "setup_ok": list(self.setup_ok),
            "receipts": [[one.ok, one.gas_used, "0x" + one.data.hex()] for one in self.receipts],
            "before": [str(word) for word in self.before.values()],
            "after": [str(word) for word in self.after.values()],
        }


def gas_limit(transaction: Transaction) -> int:
    """The most that a transaction may burn, and so the most that its failure costs."""
    return APPROVAL_GAS if is_approval(transaction) else SWAP_GAS


def is_approval(transaction: Transaction) -> bool:
    """A token's `approve`, or Permit2's."""
    return transaction.data.startswith(("0x095ea7b3", "0x87517c45"))


@lru_cache(maxsize=4096)
def sink_of(wallet: Address) -> Address:
    """An address without code that receives what the probe buys to carry the wallet's impact."""
    return abi.address(abi.keccak(b"sink" + abi.to_bytes(wallet)))
