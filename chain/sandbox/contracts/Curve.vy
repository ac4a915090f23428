# pragma version 0.4.3
# pragma evm-version cancun
"""
@title A bonding curve with the interface and arithmetic of Pons V2
@dev Constant product over a quote reserve that includes a phantom amount.
"""

from ethereum.ercs import IERC20

interface Factory:
    def sweep(token: address): nonpayable

event CurveBuy:
    buyer: indexed(address)
    recipient: indexed(address)
    quoteIn: uint256
    tokensOut: uint256
    fee: uint256
    tax: uint256

event CurveSell:
    seller: indexed(address)
    recipient: indexed(address)
    tokensIn: uint256
    quoteOut: uint256
    fee: uint256
    tax: uint256

event CurveBuyRefunded:
    buyer: indexed(address)
    refund: uint256

BPS: constant(uint256) = 10_000
SNIPE_BPS: constant(uint256[3]) = [9900, 618, 19]  # by whole second since the launch

feeBps: public(constant(uint256)) = 100
factory: public(immutable(address))
token: public(immutable(address))
pairToken: public(immutable(address))
phantomQuote: public(immutable(uint256))
graduationThreshold: public(immutable(uint256))
creatorTaxBps: public(immutable(uint256))
SWEEPS_ITSELF: immutable(bool)

trackedQuote: public(uint256)  # includes the fees
trackedTokens: public(uint256)
reservedTokens: public(uint256)
graduated: public(bool)
fees: uint256
launched_at: uint256


@deploy
def __init__(
    factory_: address,
    token_: address,
    pair_token: address,
    phantom: uint256,
    threshold: uint256,
    creator_tax_bps: uint256,
    sweeps_itself: bool,
):
    factory = factory_
    token = token_
    pairToken = pair_token
    phantomQuote = phantom
    graduationThreshold = threshold
    creatorTaxBps = creator_tax_bps
    SWEEPS_ITSELF = sweeps_itself


@external
def open():
    assert msg.sender == factory
    self.launched_at = block.timestamp
    self.trackedTokens = staticcall IERC20(token).balanceOf(self)
    self.reservedTokens = self.trackedTokens * phantomQuote // (phantomQuote + graduationThreshold)


@external
@payable
def buy(quoteIn: uint256, minTokensOut: uint256, recipient: address) -> uint256:
    sellable: uint256 = self._sellable()
    assert sellable > 0, "the curve is closed"
    assert quoteIn > 0, "zero amount"
    if pairToken == empty(address):
        assert msg.value == quoteIn, "wrong value"
    else:
        assert msg.value == 0, "wrong value"
        assert extcall IERC20(pairToken).transferFrom(msg.sender, self, quoteIn)

    # However high the snipe tax, a hundredth of the input buys tokens.
    snipe_bps: uint256 = min(self._snipe_bps(), BPS - feeBps - creatorTaxBps - 100)
    quote: uint256 = phantomQuote + self._real()
    spent: uint256 = quoteIn
    net: uint256 = spent - spent * feeBps // BPS - spent * creatorTaxBps // BPS - spent * snipe_bps // BPS
    out: uint256 = net * self.trackedTokens // (quote + net)
    assert out > 0, "zero output"
    if out > sellable:
        out = sellable
        net = out * quote // (self.trackedTokens - out) + 1
        kept_bps: uint256 = BPS - feeBps - creatorTaxBps - snipe_bps
        spent = min((net * BPS + kept_bps - 1) // kept_bps, quoteIn)
    # The minimum bounds the price, so that it still means something for a clamped buy.
    assert spent * minTokensOut <= quoteIn * out, "too little received"

    fee: uint256 = spent * feeBps // BPS + spent * snipe_bps // BPS
    tax: uint256 = spent * creatorTaxBps // BPS
    self.fees += fee + tax
    self.trackedQuote += spent
    self.trackedTokens -= out
    assert extcall IERC20(token).transfer(recipient, out)
    if spent < quoteIn:
        log CurveBuyRefunded(buyer=msg.sender, refund=quoteIn - spent)
        self._pay(msg.sender, quoteIn - spent)
    log CurveBuy(buyer=msg.sender, recipient=recipient, quoteIn=spent, tokensOut=out, fee=fee, tax=tax)
    if SWEEPS_ITSELF and out == sellable:
        extcall Factory(factory).sweep(token)
    return out


@external
def sell(tokensIn: uint256, minQuoteOut: uint256, recipient: address) -> uint256:
    assert self._sellable() > 0, "the curve is closed"
    assert extcall IERC20(token).transferFrom(msg.sender, self, tokensIn)
    gross: uint256 = tokensIn * (phantomQuote + self._real()) // (self.trackedTokens + tokensIn)
    assert gross > 0, "zero output"
    fee: uint256 = gross * feeBps // BPS
    tax: uint256 = gross * creatorTaxBps // BPS
    out: uint256 = gross - fee - tax
    assert out >= minQuoteOut, "too little received"
    self.fees += fee + tax
    # Underflows for tokens that the curve was never paid for, whatever its balance is.
    self.trackedQuote -= out
    self.trackedTokens += tokensIn
    self._pay(recipient, out)
    log CurveSell(seller=msg.sender, recipient=recipient, tokensIn=tokensIn, quoteOut=out, fee=fee, tax=tax)
    return out


@external
def sweep() -> (uint256, uint256):
    """@notice Hands the real reserves to the factory. The curve's own read zero from then on."""
    assert msg.sender == factory and self._ready(), "not ready to graduate"
    quote: uint256 = self._real()
    tokens: uint256 = self.trackedTokens
    self.graduated = True
    self.trackedQuote = self.fees
    self.trackedTokens = 0
    self._pay(factory, quote)
    assert extcall IERC20(token).transfer(factory, tokens)
    return quote, tokens


@external
@view
def getReserves() -> (uint256, uint256):
    return phantomQuote + self._real(), self.trackedTokens


@external
@view
def realQuoteReserve() -> uint256:
    return self._real()


@external
@view
def sellableTokens() -> uint256:
    return self._sellable()


@external
@view
def readyToGraduate() -> bool:
    return self._ready()


@external
@view
def currentSnipeTaxBps(recipient: address) -> uint256:
    return self._snipe_bps()


@internal
@view
def _real() -> uint256:
    return self.trackedQuote - self.fees


@internal
@view
def _sellable() -> uint256:
    return self.trackedTokens - min(self.trackedTokens, self.reservedTokens)


@internal
@view
def _ready() -> bool:
    return not self.graduated and self._sellable() == 0


@internal
@view
def _snipe_bps() -> uint256:
    age: uint256 = block.timestamp - self.launched_at
    if age < 3:
        return SNIPE_BPS[age]
    return 0


@internal
def _pay(receiver: address, amount: uint256):
    if pairToken == empty(address):
        raw_call(receiver, b"", value=amount)
    else:
        assert extcall IERC20(pairToken).transfer(receiver, amount)
