# pragma version 0.4.3
# pragma evm-version cancun
"""
@title A bonding curve whose reserves the player of a recording sets
"""

from . import Curve

initializes: Curve
exports: Curve.__interface__


@deploy
def __init__(token: address, pair_token: address, phantom: uint256, threshold: uint256, creator_tax_bps: uint256):
    Curve.__init__(msg.sender, token, pair_token, phantom, threshold, creator_tax_bps, False)


@external
def begin(launched_at: uint256, reserved_tokens: uint256):
    assert msg.sender == Curve.factory
    Curve.launched_at = launched_at
    Curve.reservedTokens = reserved_tokens


@external
def setReserves(quote: uint256, tokens: uint256):
    assert msg.sender == Curve.factory
    # A curve that has traded holds some fees, and a first write to that slot would cost a trader more gas.
    Curve.fees = min(quote, 1)
    Curve.trackedQuote = quote + Curve.fees
    Curve.trackedTokens = tokens
