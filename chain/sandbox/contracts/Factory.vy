# pragma version 0.4.3
# pragma evm-version cancun
"""
@title A launchpad with the events and records of Pons V2's factory
@dev A curve is opened, swept once it is sold out, and then graduates to a hooked V4 pool.
"""

from ethereum.ercs import IERC20
from . import v4

interface Curve:
    def token() -> address: view
    def pairToken() -> address: view
    def phantomQuote() -> uint256: view
    def graduationThreshold() -> uint256: view
    def feeBps() -> uint256: view
    def creatorTaxBps() -> uint256: view
    def open(): nonpayable
    def sweep() -> (uint256, uint256): nonpayable

struct HookTerms:
    fee_bps: uint256
    creator_tax_bps: uint256
    opening_fee: uint256
    final_fee: uint256
    falls_for: uint256

interface Hook:
    def register(pool: bytes32, terms: HookTerms): nonpayable

struct Launch:
    token: address
    curve: address
    deployer: address
    creatorFeeRecipient: address
    pairToken: address
    graduationThreshold: uint256
    poolFee: uint24
    tickSpacing: int24
    creatorTaxBps: uint256
    buybackEnabled: bool
    phase: uint8  # 0 curve, 1 swept, 2 pool
    sweptQuote: uint256
    sweptTokens: uint256
    sweptAt: uint256
    exists: bool

event TokenLaunched:
    token: indexed(address)
    curve: indexed(address)
    deployer: indexed(address)
    pairToken: address
    launchConfigId: uint256
    graduationThreshold: uint256

event PoolGraduated:
    token: indexed(address)
    positionId: uint256
    tokenAmount: uint256
    pairTokenAmount: uint256

TICK_SPACING: constant(int24) = 200
LAST_TICK: constant(int24) = 887_200

MANAGER: immutable(v4)
HOOK: immutable(Hook)

getLaunchedToken: public(HashMap[address, Launch])
graduations: uint256


@deploy
def __init__(manager: v4, hook: Hook):
    MANAGER = manager
    HOOK = hook


@external
@payable
def __default__():
    """@dev Receives a swept curve's ETH."""
    assert len(msg.data) == 0


@external
def launch(curve: Curve):
    """@notice Opens a curve that already holds its tokens."""
    launch: Launch = empty(Launch)
    launch.token = staticcall curve.token()
    assert not self.getLaunchedToken[launch.token].exists, "already launched"
    launch.curve = curve.address
    launch.deployer = msg.sender
    launch.creatorFeeRecipient = msg.sender
    launch.pairToken = staticcall curve.pairToken()
    launch.graduationThreshold = staticcall curve.graduationThreshold()
    launch.tickSpacing = TICK_SPACING
    launch.creatorTaxBps = staticcall curve.creatorTaxBps()
    launch.exists = True
    self.getLaunchedToken[launch.token] = launch
    extcall curve.open()
    log TokenLaunched(
        token=launch.token,
        curve=launch.curve,
        deployer=msg.sender,
        pairToken=launch.pairToken,
        launchConfigId=0,
        graduationThreshold=launch.graduationThreshold,
    )


@external
def sweep(token: address):
    self._sweep(token)


@external
def graduate(token: address):
    if self.getLaunchedToken[token].phase == 0:
        self._sweep(token)
    launch: Launch = self.getLaunchedToken[token]
    assert launch.phase == 1, "already graduated"
    self.getLaunchedToken[token].phase = 2
    curve: Curve = Curve(launch.curve)

    # The pool opens at the curve's last price, so the tokens that faced the phantom reserve stay locked here.
    tokens: uint256 = launch.sweptTokens * launch.sweptQuote // (launch.sweptQuote + staticcall curve.phantomQuote())
    key: v4.PoolKey = v4.PoolKey(
        currency0=launch.pairToken, currency1=token, fee=0, tickSpacing=TICK_SPACING, hooks=HOOK.address
    )
    amounts: uint256[2] = [launch.sweptQuote, tokens]
    if convert(token, uint256) < convert(launch.pairToken, uint256):
        key.currency0 = token
        key.currency1 = launch.pairToken
        amounts = [tokens, launch.sweptQuote]
    price: uint256 = isqrt(amounts[1] * 2**128 // amounts[0]) << 32
    liquidity: uint256 = min(amounts[0] * price >> 96, amounts[1] * 2**96 // price)

    terms: HookTerms = empty(HookTerms)
    terms.fee_bps = staticcall curve.feeBps()
    terms.creator_tax_bps = launch.creatorTaxBps
    extcall HOOK.register(keccak256(abi_encode(key)), terms)
    extcall MANAGER.initialize(key, convert(price, uint160))
    extcall MANAGER.unlock(abi_encode(key, liquidity))
    self.graduations += 1
    log PoolGraduated(token=token, positionId=self.graduations, tokenAmount=tokens, pairTokenAmount=launch.sweptQuote)


@external
def unlockCallback(data: Bytes[256]) -> Bytes[32]:
    assert msg.sender == MANAGER.address
    key: v4.PoolKey = empty(v4.PoolKey)
    liquidity: int256 = 0
    key, liquidity = abi_decode(data, (v4.PoolKey, int256))
    change: v4.LiquidityChange = v4.LiquidityChange(
        tickLower=-LAST_TICK, tickUpper=LAST_TICK, liquidityDelta=liquidity, salt=empty(bytes32)
    )
    delta: bytes32 = (extcall MANAGER.modifyLiquidity(key, change, b""))[0]
    self._settle(key.currency0, convert(delta, int256) >> 128)
    self._settle(key.currency1, convert(delta << 128, int256) >> 128)
    return b""


@internal
def _sweep(token: address):
    quote: uint256 = 0
    tokens: uint256 = 0
    quote, tokens = extcall Curve(self.getLaunchedToken[token].curve).sweep()
    self.getLaunchedToken[token].phase = 1
    self.getLaunchedToken[token].sweptQuote = quote
    self.getLaunchedToken[token].sweptTokens = tokens
    self.getLaunchedToken[token].sweptAt = block.timestamp


@internal
def _settle(currency: address, delta: int256):
    owed: uint256 = convert(-delta, uint256)
    extcall MANAGER.sync(currency)
    if currency == empty(address):
        extcall MANAGER.settle(value=owed)
    else:
        assert extcall IERC20(currency).transfer(MANAGER.address, owed)
        extcall MANAGER.settle()
