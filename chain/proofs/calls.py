"""Answers `eth_call` and `eth_simulateV1` as a node does, from proved state."""

from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any

from eth.vm.execution_context import ExecutionContext
from eth.vm.forks.cancun.transaction_context import CancunTransactionContext
from eth.vm.message import Message

from chain import abi
from chain.faults import RpcError
from chain.profiles import Profile
from chain.proofs.header import EncodedHeader
from chain.proofs.machine import Machine
from chain.proofs.state import ProvedState, Touched
from chain.values import ETH

_MOST_GAS = 100_000_000
"""For one call, whatever a stranger's profile says."""
_BASE_GAS, _REFUND_QUOTIENT = 21_000, 5


def answer(
    state: ProvedState, profile: Profile, method: str, params: Sequence[Any], l1_gas: Sequence[int] = ()
) -> tuple[Any, Touched]:
    """The call's result or its RpcError, and what it read. Nitro adds `l1_gas` to each simulated call."""
    touched = Touched()
    machine = Machine(state, touched, nitro=profile.l1_fee == "arbitrum")
    node = _Node(machine, state.header, profile)
    try:
        return node.call(*params) if method == "eth_call" else node.simulate(params[0], l1_gas), touched
    except RpcError as error:
        return error, touched


class _Node:
    def __init__(self, machine: Machine, header: EncodedHeader, profile: Profile) -> None:
        self._machine, self._header, self._profile = machine, header, profile

    def call(self, call: Mapping[str, str], _block: str, overrides: Mapping[str, Any] | None = None) -> Any:
        self._enter(self._header.block.number, {}, overrides or {})
        result = self._send(call, 0)
        if result["status"] != "0x1":
            raise RpcError(3, "execution reverted", result["returnData"])
        return result["returnData"]

    def simulate(self, request: Mapping[str, Any], l1_gas: Sequence[int]) -> list[dict[str, Any]]:
        blocks, added = [], chain(l1_gas, repeat(0))
        for number, block in enumerate(request["blockStateCalls"], self._header.block.number + 1):
            self._enter(number, block.get("blockOverrides", {}), block.get("stateOverrides", {}))
            blocks.append({"calls": [self._send(call, next(added)) for call in block["calls"]]})
        return blocks

    def _enter(self, number: int, block: Mapping[str, str], overrides: Mapping[str, Any]) -> None:
        machine, header, nitro = self._machine, self._header, self._profile.l1_fee == "arbitrum"

        def given(name: str, otherwise: int) -> Any:
            return int(block[name], 16) if name in block else otherwise

        machine.height = number = given("number", number)
        # Only two hashes are proved: the block's own and its parent's. Every other one reads as 0.
        known: Any = [abi.to_bytes(header.block.hash), header.fields["parentHash"]]
        ahead = min(number - header.block.number, 257)
        seen_number: Any = header.l1_number if nitro else number
        machine.execution_context = ExecutionContext(
            coinbase=given("feeRecipient", header.whole("miner")).to_bytes(20),
            timestamp=given("time", header.block.time),
            block_number=seen_number,
            difficulty=0,
            mix_hash=given("prevRandao", header.whole("difficulty" if nitro else "mixHash")).to_bytes(32),
            gas_limit=header.whole("gasLimit"),
            prev_hashes=[] if nitro else ([bytes(32)] * ahead + known)[1:],
            chain_id=self._profile.chain_id,
            base_fee_per_gas=given("baseFeePerGas", header.block.base_fee_wei),
            excess_blob_gas=header.whole("excessBlobGas"),
        )
        for owner, override in overrides.items():
            address = abi.to_bytes(owner)
            if "balance" in override:
                machine.set_balance(address, int(override["balance"], 16))
            if "code" in override:
                machine.set_code(address, abi.to_bytes(override["code"]))
            for key, word in override.get("stateDiff", {}).items():
                machine.override_storage(address, int(key, 16), int(word, 16))

    def _send(self, call: Mapping[str, str], l1_gas: int) -> dict[str, Any]:
        machine: Any = self._machine
        addresses: Any = [abi.to_bytes(call.get(name, ETH)) for name in ("from", "to")]
        (sender, to), data = addresses, abi.to_bytes(call.get("data", "0x"))
        value, price = (int(call.get(name, "0x0"), 16) for name in ("value", "gasPrice"))
        gas = min(int(call.get("gas", hex(_MOST_GAS)), 16), _MOST_GAS)
        data_tokens = 4 * len(data) - 3 * data.count(0)
        available = gas - l1_gas - _BASE_GAS - 4 * data_tokens
        if available < 0 or (value + price and machine.get_balance(sender) < value + gas * price):
            raise RpcError(-38014, "insufficient funds or gas")
        if price:
            machine.delta_balance(sender, -gas * price)
        machine.mark_address_warm(sender)
        machine.mark_address_warm(to)
        code, delegate = machine.get_transaction_executor().get_code_at_address(to)
        done = machine.computation_class.apply_message(
            machine,
            Message(available, to, sender, value, data, code, is_delegation=delegate is not None),
            CancunTransactionContext(price, sender),
        )
        used = gas - l1_gas - done.get_gas_remaining()
        used -= min(done.get_gas_refund(), used // _REFUND_QUOTIENT)
        if "requestsHash" in self._header.fields:
            # Prague added that field, and a least price for calldata.
            used = max(used, _BASE_GAS + 10 * data_tokens)
        if price:
            machine.delta_balance(sender, (gas - used - l1_gas) * price)
        machine.end_transaction()
        logs = [
            {
                "address": "0x" + at.hex(),
                "topics": [f"0x{one:064x}" for one in topics],
                "data": "0x" + body.hex(),
            }
            for at, topics, body in done.get_log_entries()
        ]
        return {
            "status": hex(done.is_success),
            "returnData": "0x" + done.output.hex(),
            "gasUsed": hex(used + l1_gas),
            "logs": logs,
        }
