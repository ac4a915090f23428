# pragma version 0.4.3
# pragma evm-version cancun
"""
@title A V4 hook that takes a fee as Pons's does, or sets a falling fee as Doppler's does
@dev The low bits of its address decide which of the two callbacks the pool manager makes.
"""

from . import v4

struct Terms:
    fee_bps: uint256
    creator_tax_bps: uint256
    opening_fee: uint256  # in millionths, as is the final fee
    final_fee: uint256
    falls_for: uint256

OVERRIDES_FEE: constant(uint256) = 1 << 22

MANAGER: immutable(v4)

terms: HashMap[bytes32, Terms]
registered_at: HashMap[bytes32, uint256]


@deploy
def __init__(manager: v4):
    MANAGER = manager


@external
@payable
def __default__():
    """@dev Receives the fees that are taken in ETH."""
    assert len(msg.data) == 0


@external
def register(pool: bytes32, terms: Terms):
    assert self.registered_at[pool] == 0
    self.registered_at[pool] = block.timestamp
    self.terms[pool] = terms


@external
@view
def beforeInitialize(sender: address, key: v4.PoolKey, sqrtPriceX96: uint160) -> bytes4:
    assert self.registered_at[keccak256(abi_encode(key))] != 0, "not registered"
    return method_id("beforeInitialize(address,(address,address,uint24,int24,address),uint160)", output_type=bytes4)


@external
@view
def beforeSwap(sender: address, key: v4.PoolKey, swap: v4.SwapParams, data: Bytes[256]) -> (bytes4, int256, uint24):
    pool: bytes32 = keccak256(abi_encode(key))
    age: uint256 = block.timestamp - self.registered_at[pool]
    fee: uint256 = self.terms[pool].final_fee
    falls_for: uint256 = self.terms[pool].falls_for
    if age < falls_for:
        fee += (self.terms[pool].opening_fee - fee) * (falls_for - age) // falls_for
    selector: bytes4 = method_id(
        "beforeSwap(address,(address,address,uint24,int24,address),(bool,int256,uint160),bytes)", output_type=bytes4
    )
    return selector, 0, convert(fee | OVERRIDES_FEE, uint24)


@external
def afterSwap(sender: address, key: v4.PoolKey, swap: v4.SwapParams, delta: int256, data: Bytes[256]) -> (bytes4, int128):
    """@dev Charges the side that the trader left open: the output of an exact-input swap."""
    assert msg.sender == MANAGER.address
    pool: bytes32 = keccak256(abi_encode(key))
    charges_1: bool = (swap.amountSpecified < 0) == swap.zeroForOne
    signed: int256 = (delta << 128 if charges_1 else delta) >> 128
    amount: uint256 = convert(abs(signed), uint256)
    taken: uint256 = amount * self.terms[pool].fee_bps // 10_000 + amount * self.terms[pool].creator_tax_bps // 10_000
    if taken > 0:
        extcall MANAGER.take(key.currency1 if charges_1 else key.currency0, self, taken)
    selector: bytes4 = method_id(
        "afterSwap(address,(address,address,uint24,int24,address),(bool,int256,uint160),int256,bytes)",
        output_type=bytes4,
    )
    return selector, convert(taken, int128)
