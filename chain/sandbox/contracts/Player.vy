# pragma version 0.4.3
# pragma evm-version cancun
"""
@title Brings pools to the states that a recording gives, from whatever state they are in
@dev It owns every token and all recorded liquidity, and keeps the launchpad's records.
"""

from ethereum.ercs import IERC20
from . import v4

interface Pair:
    def token0() -> address: view
    def token1() -> address: view
    def totalSupply() -> uint256: view
    def mint(to: address) -> uint256: nonpayable
    def sync(): nonpayable

interface V3Pool:
    def slot0() -> uint160: view
    def swap(to: address, down: bool, amount: int256, limit: uint160, data: Bytes[1]): nonpayable
    def mint(to: address, lower: int24, upper: int24, amount: uint128, data: Bytes[1]): nonpayable
    def burn(lower: int24, upper: int24, amount: uint128): nonpayable
    def collect(to: address, lower: int24, upper: int24, most0: uint128, most1: uint128): nonpayable

interface Manager:
    def unlock(data: Bytes[288]): nonpayable
    def swap(key: v4.PoolKey, params: v4.SwapParams, data: Bytes[1]) -> bytes32: nonpayable

interface StateView:
    def getSlot0(pool: bytes32) -> uint160: view

struct V4Order:
    key: v4.PoolKey
    price: uint160  # to swap to, where `change` is 0
    lower: int24
    upper: int24
    change: int256

event Failed:
    position: uint256

event Finished:
    pass

CALL_BYTES: constant(uint256) = 260
CALL_GAS: constant(uint256) = 100_000_000

MANAGER: immutable(v4)
VIEW: immutable(StateView)

launches: HashMap[address, uint256[15]]


@deploy
def __init__(manager: v4, state_view: StateView):
    MANAGER = manager
    VIEW = state_view


@external
@payable
def __default__():
    """@dev Receives the ETH that V4 pools pay out."""
    assert len(msg.data) == 0


@external
def perform():
    """
    @notice Makes the calls that follow the selector, and logs the positions of those that failed.
    @dev Each is an address in one word, then calldata padded to CALL_BYTES.
    """
    for position: uint256 in range((len(msg.data) - 4) // (32 + CALL_BYTES), bound=10**7):
        start: uint256 = 4 + position * (32 + CALL_BYTES)
        target: address = convert(convert(slice(msg.data, start, 32), bytes32), address)
        data: Bytes[CALL_BYTES] = slice(msg.data, start + 32, CALL_BYTES)
        if not raw_call(target, data, gas=CALL_GAS, revert_on_failure=False):
            log Failed(position=position)
    log Finished()


@external
def setPair(pair: Pair, reserve0: uint256, reserve1: uint256):
    """@dev The pair has approved this contract for both of its tokens."""
    self._set_balance(IERC20(staticcall pair.token0()), pair.address, reserve0)
    self._set_balance(IERC20(staticcall pair.token1()), pair.address, reserve1)
    if staticcall pair.totalSupply() == 0 and reserve0 * reserve1 >= 1001**2:
        extcall pair.mint(self)
    else:
        extcall pair.sync()


@external
def moveV3(pool: V3Pool, price: uint160):
    now: uint160 = staticcall pool.slot0()
    if now != price:
        extcall pool.swap(self, price < now, 2**200, price, b"")


@external
def changeV3(pool: V3Pool, lower: int24, upper: int24, change: int256):
    if change > 0:
        extcall pool.mint(self, lower, upper, convert(change, uint128), b"")
    else:
        extcall pool.burn(lower, upper, convert(-change, uint128))
        extcall pool.collect(self, lower, upper, max_value(uint128), max_value(uint128))


@external
def uniswapV3SwapCallback(amount0: int256, amount1: int256, data: Bytes[1]):
    self._pay_v3(convert(max(amount0, 0), uint256), convert(max(amount1, 0), uint256))


@external
def uniswapV3MintCallback(amount0: uint256, amount1: uint256, data: Bytes[1]):
    self._pay_v3(amount0, amount1)


@external
def moveV4(key: v4.PoolKey, price: uint160):
    extcall Manager(MANAGER.address).unlock(abi_encode(V4Order(key=key, price=price, lower=0, upper=0, change=0)))


@external
def changeV4(key: v4.PoolKey, lower: int24, upper: int24, change: int256):
    extcall Manager(MANAGER.address).unlock(abi_encode(V4Order(key=key, price=0, lower=lower, upper=upper, change=change)))


@external
def unlockCallback(data: Bytes[288]) -> Bytes[32]:
    assert msg.sender == MANAGER.address
    order: V4Order = abi_decode(data, V4Order)
    delta: bytes32 = empty(bytes32)
    if order.change != 0:
        change: v4.LiquidityChange = v4.LiquidityChange(
            tickLower=order.lower, tickUpper=order.upper, liquidityDelta=order.change, salt=empty(bytes32)
        )
        delta = (extcall MANAGER.modifyLiquidity(order.key, change, b""))[0]
    else:
        now: uint160 = staticcall VIEW.getSlot0(keccak256(abi_encode(order.key)))
        if now != order.price:
            swap: v4.SwapParams = v4.SwapParams(
                zeroForOne=order.price < now, amountSpecified=-2**126, sqrtPriceLimitX96=order.price
            )
            delta = extcall Manager(MANAGER.address).swap(order.key, swap, b"")
    self._settle(order.key.currency0, convert(delta, int256) >> 128)
    self._settle(order.key.currency1, convert(delta << 128, int256) >> 128)
    return b""


@external
def setLaunch(token: address, curve: address, quote: address, threshold: uint256, tax_bps: uint256, phase: uint256):
    """@notice Writes a token's record as Pons's factory lays it out."""
    launch: uint256[15] = empty(uint256[15])
    launch[0] = convert(token, uint256)
    launch[1] = convert(curve, uint256)
    launch[4] = convert(quote, uint256)
    launch[5] = threshold
    launch[7] = 200
    launch[8] = tax_bps
    launch[10] = phase
    launch[14] = 1
    self.launches[token] = launch


@external
@view
def getLaunchedToken(token: address) -> uint256[15]:
    return self.launches[token]


@internal
def _set_balance(token: IERC20, holder: address, wanted: uint256):
    held: uint256 = staticcall token.balanceOf(holder)
    if held < wanted:
        assert extcall token.transfer(holder, wanted - held)
    elif held > wanted:
        assert extcall token.transferFrom(holder, self, held - wanted)


@internal
def _pay_v3(amount0: uint256, amount1: uint256):
    if amount0 > 0:
        assert extcall IERC20(staticcall Pair(msg.sender).token0()).transfer(msg.sender, amount0)
    if amount1 > 0:
        assert extcall IERC20(staticcall Pair(msg.sender).token1()).transfer(msg.sender, amount1)


@internal
def _settle(currency: address, delta: int256):
    if delta > 0:
        extcall MANAGER.take(currency, self, convert(delta, uint256))
    elif delta < 0 and currency == empty(address):
        extcall MANAGER.settle(value=convert(-delta, uint256))
    elif delta < 0:
        extcall MANAGER.sync(currency)
        assert extcall IERC20(currency).transfer(MANAGER.address, convert(-delta, uint256))
        extcall MANAGER.settle()
