"""A block's header in the encoding whose hash names the block."""

from collections.abc import Mapping
from typing import Any, Self

import rlp
from eth_hash.auto import keccak

from chain import abi
from chain.errors import ProofError
from chain.values import Block

_FIELDS = (
    *("parentHash", "sha3Uncles", "miner", "stateRoot", "transactionsRoot", "receiptsRoot", "logsBloom"),
    *("difficulty", "number", "gasLimit", "gasUsed", "timestamp", "extraData", "mixHash", "nonce"),
    *("baseFeePerGas", "withdrawalsRoot", "blobGasUsed", "excessBlobGas", "parentBeaconBlockRoot"),
    "requestsHash",
)
"""Each fork has added fields at the end. Nitro and the OP Stack keep their own values in these fields."""
_NUMBERS = {"difficulty", "number", "gasLimit", "gasUsed", "timestamp"}
_NUMBERS |= {"baseFeePerGas", "blobGasUsed", "excessBlobGas"}


class EncodedHeader:
    """Every value that it gives is read from the bytes that have the block's hash."""

    def __init__(self, encoded: bytes, block_hash: str) -> None:
        if (found := "0x" + keccak(encoded).hex()) != block_hash:
            raise ProofError(f"the header has the hash {found}, and the block has {block_hash}")
        try:
            self.fields: dict[str, bytes] = dict(zip(_FIELDS, rlp.decode(encoded), strict=False))
        except rlp.DecodingError:
            raise ProofError("the header is not in RLP") from None
        self.encoded, self.state_root = encoded, self.fields["stateRoot"]
        self.block = Block(self.whole("number"), found, self.whole("timestamp"), self.whole("baseFeePerGas"))

    @classmethod
    def from_json(cls, header: Mapping[str, Any], block_hash: str) -> Self:
        """From a node's answer to `eth_getBlockByNumber`."""
        values = [
            int(header[name], 16) if name in _NUMBERS else abi.to_bytes(header[name])
            for name in _FIELDS
            if header.get(name) is not None
        ]
        return cls(rlp.encode(values), block_hash)

    def to_json(self) -> dict[str, str]:
        return {"hash": self.block.hash} | {
            name: hex(self.whole(name)) if name in _NUMBERS else "0x" + value.hex()
            for name, value in self.fields.items()
        }

    def whole(self, name: str) -> int:
        """A field as a number; 0 if the header is from before that field."""
        return int.from_bytes(self.fields.get(name, b""))

    @property
    def l1_number(self) -> int:
        """On Nitro, what contracts see as `block.number`."""
        return int.from_bytes(self.fields["mixHash"][8:16])
