"""Separates a trade's ETH from what a node charges for gas in `eth_simulateV1`, which differs by node.

Every simulation of a trade holds a plain transfer. Its gas is known, so it shows how this node charges.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from chain.errors import MarketOutageError
from chain.simulate.script import SimulatedReceipt
from chain.values import Address, Transaction

TRANSFER_WEI = 1

_TRANSFER_GAS = 21_000
_TRANSFER_BYTES = 100
"""A signed transaction without data is at least this long."""
_TRACER: Address = "0x" + "e" * 40
"""With `traceTransfers`, this address logs a Transfer for each movement of ETH, but none for gas."""


class Charges(NamedTuple):
    """How a node charged for the plain transfer, after which its sender had `spent_wei` less."""

    transfer: SimulatedReceipt
    spent_wei: int
    base_fee_wei: int

    @property
    def l1_gas(self) -> int:
        """The L1 data fee that the node counted as gas, as Nitro does."""
        return max(0, self.transfer.gas_used - _TRANSFER_GAS)

    def eth_moved(
        self, wallet: Address, receipts: Sequence[SimulatedReceipt], balance_change_wei: int
    ) -> int:
        """What a wallet's transactions added to its ETH, without gas, refunds of gas or other fees."""
        paid_wei, gas_wei = self.spent_wei - TRANSFER_WEI, self.transfer.gas_used * self.base_fee_wei
        # Some nodes take gas from a simulated sender and some do not.
        taken_wei = sum(one.gas_used for one in receipts) * self.base_fee_wei if paid_wei else 0
        by_balance = balance_change_wei + taken_wei
        if not any(map(_is_trace, self.transfer.logs or ())):
            if paid_wei not in (0, gas_wei):
                raise MarketOutageError(
                    f"the node took {paid_wei} wei for gas worth {gas_wei} and does not trace transfers, "
                    "so a trade's ETH cannot be told from its fees"
                )
            return by_balance
        traced = _traced(wallet, receipts)
        # A refund raises the balance. A node that also traces reverted inner calls raises the traced sum.
        return traced if paid_wei > gas_wei else min(traced, by_balance)


def l1_gas_of(transaction: Transaction, transfer_l1_gas: int) -> int:
    """No less than a transaction's L1 gas, given that of the plain transfer."""
    return transfer_l1_gas * (_TRANSFER_BYTES + len(transaction.data) // 2) // _TRANSFER_BYTES


def without_traces(receipt: SimulatedReceipt) -> SimulatedReceipt:
    """The receipt with only the logs that contracts wrote."""
    return receipt._replace(logs=[log for log in receipt.logs or () if not _is_trace(log)])


def _is_trace(log: Mapping[str, Any]) -> bool:
    return bool(log["address"].lower() == _TRACER)


def _traced(owner: Address, receipts: Sequence[SimulatedReceipt]) -> int:
    """The ETH that reached `owner`, less what left it."""
    total, number = 0, int(owner, 16)
    for log in filter(_is_trace, (log for one in receipts if one.ok for log in one.logs or ())):
        sender, receiver = (int(topic, 16) for topic in log["topics"][1:])
        total += int(log["data"], 16) * ((receiver == number) - (sender == number))
    return total
