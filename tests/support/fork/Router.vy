# The fork's router. It takes plain allowances, wraps and unwraps ETH, and shares no swap with Uniswap's.
from ethereum.ercs import IERC20

interface Factory:
    def getPair(one: address, other: address) -> address: view

interface Pair:
    def output(asset_in: address, amount: uint256) -> uint256: view
    def pay(asset_in: address, to: address): nonpayable

interface Wrapped:
    def deposit(): payable
    def withdraw(amount: uint256): nonpayable

factory: Factory
weth: address


@external
def open(factory: Factory, weth: address):
    self.factory = factory
    self.weth = weth


@payable
@external
def __default__():
    assert msg.sender == self.weth


@view
@external
def getAmountsOut(amount: uint256, path: DynArray[address, 2]) -> DynArray[uint256, 2]:
    return [amount, staticcall Pair(staticcall self.factory.getPair(path[0], path[1])).output(path[0], amount)]


@payable
@external
def trade(path: DynArray[address, 4], amount: uint256, least: uint256, to: address):
    pair: address = staticcall self.factory.getPair(path[0], path[1])
    if path[0] == self.weth:
        extcall Wrapped(self.weth).deposit(value=amount)
        assert extcall IERC20(self.weth).transfer(pair, amount)
    else:
        assert extcall IERC20(path[0]).transferFrom(msg.sender, pair, amount)
    last: uint256 = len(path) - 1
    receiver: address = self if path[last] == self.weth else to
    before: uint256 = staticcall IERC20(path[last]).balanceOf(receiver)
    for hop: uint256 in range(last, bound=3):
        onward: address = receiver
        if hop + 1 < last:
            onward = staticcall self.factory.getPair(path[hop + 1], path[hop + 2])
        extcall Pair(pair).pay(path[hop], onward)
        pair = onward
    got: uint256 = staticcall IERC20(path[last]).balanceOf(receiver) - before
    assert got >= least, "too little"
    if receiver == self:
        extcall Wrapped(self.weth).withdraw(got)
        raw_call(to, b"", value=got)
