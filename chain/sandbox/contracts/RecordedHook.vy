# pragma version 0.4.3
# pragma evm-version cancun
"""
@title A V4 hook that stands in for a recorded one, and whose fees the player can change
"""

from . import Hook
from . import v4

initializes: Hook
exports: Hook.__interface__

PLAYER: immutable(address)


@deploy
def __init__(manager: v4):
    Hook.__init__(manager)
    PLAYER = msg.sender


@external
def setFees(pool: bytes32, hook_fee_bps: uint256, pool_fee: uint256):
    assert msg.sender == PLAYER
    Hook.registered_at[pool] = 1
    Hook.terms[pool].fee_bps = hook_fee_bps
    Hook.terms[pool].final_fee = pool_fee
