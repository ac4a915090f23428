"""Makes a simulated block look like the chain's next one, in all that a contract can read."""

from functools import lru_cache
from typing import NamedTuple

from chain import abi
from chain.profiles import Profile
from chain.values import Address, Block, Header

MOST_FILLED_BLOCKS = 200
"""geth builds every block that a simulation skips, and at most 256 in all."""
_FILLED_BLOCK_S = 12
"""geth gives each of those blocks this many seconds."""


class HelperAddresses(NamedTuple):
    """The addresses that a simulation uses beside the wallet."""

    probe: Address
    reader: Address
    """Sends the probe's transactions."""
    payer: Address
    payee: Address
    """Of the plain transfer that shows how the node charges."""


@lru_cache(maxsize=64)
def helper_addresses(header: Header) -> HelperAddresses:
    """No contract can read its block's state root, so none can look for code or ETH at these addresses."""
    return HelperAddresses(*(abi.address(_secret(header, name)) for name in HelperAddresses._fields))


def block_overrides(
    profile: Profile, block: Block, header: Header, blocks: int, seconds: int
) -> dict[str, str]:
    """The header of a block that comes so many blocks and seconds after `block`."""
    fields = {
        "number": hex(block.number + blocks),
        "time": hex(block.time + seconds),
        "baseFeePerGas": hex(block.base_fee_wei),
        "feeRecipient": header.coinbase,
    }
    # Arbitrum's randomness is a constant, and its headers keep ArbOS's version in that field.
    if profile.l1_fee != "arbitrum":
        fields["prevRandao"] = _secret(header, f"randao {blocks}")
    return fields


def blocks_ahead(profile: Profile, delay_s: int) -> list[int]:
    """The numbers of blocks to try for a delay, the most first. A node may refuse all but the last."""
    if profile.l1_fee == "arbitrum":
        # There a contract reads the height of L1, which no simulation moves.
        return [1]
    filled = max(1, min(MOST_FILLED_BLOCKS, delay_s // (_FILLED_BLOCK_S + 1)))
    true = int(delay_s / profile.block_time_s) if filled > 1 else 1
    return sorted({max(true, filled), filled, 1}, reverse=True)


@lru_cache(maxsize=256)
def _secret(header: Header, purpose: str) -> str:
    return abi.keccak(f"{header.state_root} {purpose}".encode())
