"""Gives py-evm a proved block's state, with the changes of one simulation on top of it."""

from collections.abc import Callable
from typing import Any, ClassVar

from eth.exceptions import Revert
from eth.vm.forks.prague.computation import PragueComputation
from eth.vm.forks.prague.state import PragueState
from eth_hash.auto import keccak

from chain import abi
from chain.proofs.state import NO_CODE, ProvedState, Touched
from chain.simulate import probe

_ARB_SYS = (0x64).to_bytes(20)
_ARB_BLOCK_NUMBER = abi.to_bytes(abi.calldata("arbBlockNumber()"))
_ARB_SYS_GAS = 803
_SLOAD = 0x54
_SCANNER = abi.to_bytes(probe.code("scanner"))
_LASTS_ONE_TRANSACTION = ("warm", "transient")


def _sload(computation: Any) -> None:
    """The scanner guesses 448 keys at which a token may keep a wallet's words, and they are not proved.

    Each is read as 0 unless the simulation wrote it. A word that it did not write is the chain's own, which
    later simulations read from the chain whether the wallet carries it or not.
    """
    message = computation.msg
    if message.code == _SCANNER:
        computation.stack_push_int(key := computation.stack_pop1_int())
        if key.to_bytes(32) not in message.data_as_bytes:
            computation.state.assume_empty(message.storage_address, key)
    PragueComputation.opcodes[_SLOAD](computation=computation)


def _arb_sys(computation: Any) -> None:
    """Of Nitro's own contracts, only this one function is known here."""
    if computation.msg.data_as_bytes != _ARB_BLOCK_NUMBER:
        raise Revert(b"")
    computation.consume_gas(_ARB_SYS_GAS, reason="arbBlockNumber")
    computation.output = computation.state.height.to_bytes(32)


class _Computation(PragueComputation):
    opcodes: Any = PragueComputation.opcodes | {_SLOAD: _sload}


class _NitroComputation(_Computation):
    _precompiles: Any = dict(PragueComputation.get_precompiles()) | {_ARB_SYS: _arb_sys}


class Machine(PragueState):
    """py-evm's own state needs whole tries to write to, so changes are kept in a dictionary instead."""

    state_root: ClassVar[Any] = None
    computation_class: Any

    def __init__(self, proved: ProvedState, touched: Touched, *, nitro: bool) -> None:
        self._proved, self._touched = proved, touched
        self.computation_class = _NitroComputation if nitro else _Computation
        self.height = proved.header.block.number
        """The block's own number, which on Nitro is not `block.number`."""
        self._values: dict[tuple[Any, ...], Any] = {}
        self._undo: list[tuple[tuple[Any, ...], Any]] = []
        self._original: dict[tuple[bytes, int], int] = {}

    def end_transaction(self) -> None:
        self._values = {k: v for k, v in self._values.items() if k[0] not in _LASTS_ONE_TRANSACTION}
        self._undo, self._original = [], {}

    def assume_empty(self, address: bytes, key: int) -> None:
        if ("word", address, key) not in self._values:
            self._set(("word", address, key), 0)

    def override_storage(self, address: bytes, key: int, word: int) -> None:
        self._values["word", address, key] = word

    def _get(self, key: tuple[Any, ...], read: Callable[[], Any]) -> Any:
        return self._values[key] if key in self._values else read()

    def _set(self, key: tuple[Any, ...], value: Any) -> None:
        self._undo.append((key, self._values.get(key)))
        self._values[key] = value

    def snapshot(self) -> Any:
        return len(self._undo)

    def commit(self, snapshot: Any) -> None:
        """A call's changes stay in the undo list, because its caller may still revert."""

    def revert(self, snapshot: Any) -> None:
        while len(self._undo) > snapshot:
            key, value = self._undo.pop()
            if value is None:
                del self._values[key]
            else:
                self._values[key] = value

    def get_storage(self, address: Any, slot: int, from_journal: bool = True) -> Any:
        if not from_journal and (address, slot) in self._original:
            return self._original[address, slot]
        return self._get(("word", address, slot), lambda: self._proved.word(address, slot, self._touched))

    def set_storage(self, address: Any, slot: int, value: int) -> None:
        self._original.setdefault((address, slot), self.get_storage(address, slot))
        self._set(("word", address, slot), value)

    def get_balance(self, address: Any) -> Any:
        return self._get(("balance", address), lambda: self._proved.account(address, self._touched).balance)

    def set_balance(self, address: Any, balance: int) -> None:
        self._set(("balance", address), balance)

    def get_nonce(self, address: Any) -> Any:
        return self._get(("nonce", address), lambda: self._proved.account(address, self._touched).nonce)

    def increment_nonce(self, address: Any) -> None:
        self._set(("nonce", address), self.get_nonce(address) + 1)

    def get_code(self, address: Any) -> Any:
        return self._get(("code", address), lambda: self._proved.code_of(address, self._touched))

    def set_code(self, address: Any, code: bytes) -> None:
        self._set(("code", address), code)

    def get_code_hash(self, address: Any) -> Any:
        if ("code", address) in self._values:
            return keccak(self._values["code", address])
        return self._proved.account(address, self._touched).code_hash

    def has_code_or_nonce(self, address: Any) -> bool:
        return bool(self.get_nonce(address) or self.get_code_hash(address) != NO_CODE)

    def account_exists(self, address: Any) -> bool:
        return bool(self.get_balance(address) or self.has_code_or_nonce(address))

    def account_is_empty(self, address: Any) -> bool:
        return not self.account_exists(address)

    def touch_account(self, address: Any) -> None:
        """An empty account is the same as none."""

    def delete_storage(self, address: Any) -> None:
        """Only a contract that is being created loses its storage, and it has none."""

    def is_address_warm(self, address: Any) -> bool:
        return ("warm", address) in self._values or address in self.computation_class.get_precompiles()

    def mark_address_warm(self, address: Any) -> None:
        self._set(("warm", address), True)

    def is_storage_warm(self, address: Any, slot: int) -> bool:
        return ("warm", address, slot) in self._values

    def mark_storage_warm(self, address: Any, slot: int) -> None:
        self._set(("warm", address, slot), True)

    def get_transient_storage(self, address: Any, slot: int) -> Any:
        return self._values.get(("transient", address, slot), b"")

    def set_transient_storage(self, address: Any, slot: int, value: bytes) -> None:
        self._set(("transient", address, slot), value)
