# A constant-product pair that logs as Uniswap V2 does, and charges 0.25%.
from ethereum.ercs import IERC20

event Sync:
    reserve0: uint112
    reserve1: uint112

event Swap:
    sender: indexed(address)
    amount0In: uint256
    amount1In: uint256
    amount0Out: uint256
    amount1Out: uint256
    to: indexed(address)

token0: public(address)
token1: public(address)
held: uint256[2]


@external
def open(token0: address, token1: address):
    self.token0 = token0
    self.token1 = token1
    self._sync()


@view
@external
def getReserves() -> (uint256, uint256, uint256):
    return self.held[0], self.held[1], 0


@view
@internal
def _output(side: uint256, amount: uint256) -> uint256:
    return amount * 9975 * self.held[1 - side] // (self.held[side] * 10000 + amount * 9975)


@view
@external
def output(asset_in: address, amount: uint256) -> uint256:
    return self._output(0 if asset_in == self.token0 else 1, amount)


@external
def pay(asset_in: address, to: address):
    """
    @notice Pays for whatever has arrived of `asset_in` since the last swap.
    """
    side: uint256 = 0 if asset_in == self.token0 else 1
    paid: uint256[2] = [0, 0]
    taken: uint256[2] = [0, 0]
    paid[side] = staticcall IERC20(asset_in).balanceOf(self) - self.held[side]
    taken[1 - side] = self._output(side, paid[side])
    assert extcall IERC20(self.token1 if side == 0 else self.token0).transfer(to, taken[1 - side])
    self._sync()
    log Swap(sender=msg.sender, amount0In=paid[0], amount1In=paid[1], amount0Out=taken[0], amount1Out=taken[1], to=to)


@internal
def _sync():
    self.held = [staticcall IERC20(self.token0).balanceOf(self), staticcall IERC20(self.token1).balanceOf(self)]
    log Sync(reserve0=convert(self.held[0], uint112), reserve1=convert(self.held[1], uint112))
