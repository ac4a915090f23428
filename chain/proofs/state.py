"""The accounts and storage of one block, as far as a set of trie nodes proves them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import rlp
from eth_hash.auto import keccak
from trie.exceptions import MissingTrieNode
from trie.hexary import HexaryTrie

from chain.proofs.header import EncodedHeader

StateKey: TypeAlias = tuple[bytes, int | None]
"""An address, with a key of its storage or with None for the account itself."""

NO_CODE = keccak(b"")


class Account(NamedTuple):
    nonce: int = 0
    balance: int = 0
    storage_root: bytes = keccak(rlp.encode(b""))
    code_hash: bytes = NO_CODE


@dataclass(slots=True)
class Touched:
    """What some simulations read."""

    keys: set[StateKey] = field(default_factory=set)
    missing: set[StateKey] = field(default_factory=set)
    """The keys that no node proves. They were read as empty, so the simulation's result means nothing."""
    nodes: set[bytes] = field(default_factory=set)
    code: set[bytes] = field(default_factory=set)
    """By hash."""

    def add(self, other: "Touched") -> None:
        self.keys |= other.keys
        self.nodes |= other.nodes
        self.code |= other.code


class _Path(dict[bytes, bytes]):
    """The nodes that one lookup in a trie has asked for."""

    def __init__(self, nodes: Mapping[bytes, bytes]) -> None:
        self._nodes = nodes

    def __missing__(self, node_hash: bytes) -> bytes:
        self[node_hash] = node = self._nodes[node_hash]
        return node


class ProvedState:
    """Nodes are found only by their own hashes, starting from the header's state root, so none can lie."""

    def __init__(self, header: EncodedHeader, nodes: Iterable[bytes], code: Mapping[bytes, bytes]) -> None:
        """`code` must be keyed by its true hashes."""
        self.header, self.code = header, code
        self.nodes: dict[bytes, bytes] = {}
        self._found: dict[tuple[bytes, bytes], tuple[bytes, _Path]] = {}
        self.add(nodes)

    def add(self, nodes: Iterable[bytes]) -> None:
        self.nodes |= {keccak(node): node for node in set(nodes)}

    def unlinked(self) -> list[bytes]:
        """The hashes of the nodes that neither the header nor any other node refers to."""
        linked = self.header.state_root + b"".join(self.nodes.values())
        return [node_hash for node_hash in self.nodes if node_hash not in linked]

    def account(self, address: bytes, touched: Touched) -> Account:
        if not (found := self._look_up(self.header.state_root, address, (address, None), touched)):
            return Account()
        nonce, balance, storage_root, code_hash = rlp.decode(found)
        return Account(int.from_bytes(nonce), int.from_bytes(balance), storage_root, code_hash)

    def code_of(self, address: bytes, touched: Touched) -> bytes:
        if (code_hash := self.account(address, touched).code_hash) == NO_CODE:
            return b""
        if code_hash not in self.code:
            touched.missing.add((address, None))
        touched.code.add(code_hash)
        return self.code.get(code_hash, b"")

    def word(self, address: bytes, key: int, touched: Touched) -> int:
        root = self.account(address, touched).storage_root
        if (address, None) in touched.missing:
            touched.missing.add((address, key))
        found = self._look_up(root, key.to_bytes(32), (address, key), touched)
        return int.from_bytes(rlp.decode(found)) if found else 0

    def _look_up(self, root: bytes, preimage: bytes, key: StateKey, touched: Touched) -> bytes:
        touched.keys.add(key)
        if (root, preimage) not in self._found:
            path = _Path(self.nodes)
            try:
                self._found[root, preimage] = HexaryTrie(path, root).get(keccak(preimage)), path
            except MissingTrieNode:
                touched.missing.add(key)
                return b""
        value, path = self._found[root, preimage]
        touched.nodes.update(path)
        return value
