# pragma version 0.4.3
# pragma evm-version cancun
"""
@title An ERC-20 that can be made awkward in every way that the sandbox needs
@dev All storage is addressed by hand, so that one contract can imitate the layouts of others.
"""

interface Ledger:
    def read(slot: uint256) -> uint256: view
    def write(slot: uint256, word: uint256): nonpayable

interface V2Router:
    def WETH() -> address: view
    def swapExactTokensForETHSupportingFeeOnTransferTokens(
        amount: uint256, least: uint256, path: DynArray[address, 2], to: address, deadline: uint256
    ): nonpayable

event Transfer:
    sender: indexed(address)
    receiver: indexed(address)
    value: uint256

event Approval:
    owner: indexed(address)
    spender: indexed(address)
    value: uint256

flag Trait:
    SOLADY
    VYPER
    PACKED
    SHARES
    REFLECTS
    FIXED_PERMIT2
    LIST_IN_MAPPING
    LIST_IN_ARRAY
    LISTS_BUYERS
    CHECKS_CODE
    CHECKS_ORIGIN
    CHECKS_GAS_PRICE
    LONG_SYMBOL

struct Design:
    traits: Trait
    decimals: uint8
    first_slot: uint256  # of the balances; the allowances follow
    ledger: address  # keeps the balances, if set
    swap_back_router: address  # sells the collected tax, if set
    cooldown: uint256
    max_transaction: uint256
    max_wallet: uint256

# The owner's settings share one word: three taxes of 16 bits each, then these switches.
UNSELLABLE: constant(uint256) = 1 << 48
PAUSED: constant(uint256) = 1 << 49
REVERTS: constant(uint256) = 1 << 50
BURNS_GAS: constant(uint256) = 1 << 51

# Our own slots lie clear of every imitated layout.
SETTINGS: constant(uint256) = 900
SUPPLY: constant(uint256) = 901
SHARES: constant(uint256) = 902
MARKETS: constant(uint256) = 903
LISTED: constant(uint256) = 904
LIST_LENGTH: constant(uint256) = 905
BOUGHT_AT: constant(uint256) = 906
LIST_START: constant(uint256) = 1 << 128

PERMIT2: constant(address) = 0x000000000022D473030F116dDEE9F6B43aC78BA3

OWNER: immutable(address)
DESIGN: immutable(Design)
NAME_REPLY: immutable(Bytes[1088])
SYMBOL_REPLY: immutable(Bytes[192])

cells: uint256[max_value(uint256)]


@deploy
def __init__(design: Design, name_reply: Bytes[1088], symbol_reply: Bytes[192]):
    OWNER = msg.sender
    DESIGN = design
    NAME_REPLY = name_reply
    SYMBOL_REPLY = symbol_reply


@external
@view
@raw_return
def name() -> Bytes[1088]:
    self._settings()
    return NAME_REPLY


@external
@view
@raw_return
def symbol() -> Bytes[100_064]:
    self._settings()
    if Trait.LONG_SYMBOL in DESIGN.traits:
        words: bytes32[3125] = empty(bytes32[3125])
        for i: uint256 in range(3125):
            words[i] = 0x4141414141414141414141414141414141414141414141414141414141414141
        return abi_encode(convert(32, uint256), convert(100_000, uint256), words)
    assert len(SYMBOL_REPLY) > 0
    return SYMBOL_REPLY


@external
@view
def decimals() -> uint8:
    self._settings()
    return DESIGN.decimals


@external
@view
def totalSupply() -> uint256:
    self._settings()
    return self.cells[SUPPLY]


@external
@view
def balanceOf(holder: address) -> uint256:
    self._settings()
    return self._shares(holder) // self._rate()


@external
@view
def allowance(holder: address, spender: address) -> uint256:
    self._settings()
    return self._allowance(holder, spender)


@external
def approve(spender: address, amount: uint256) -> bool:
    self._settings()
    if spender == PERMIT2 and Trait.FIXED_PERMIT2 in DESIGN.traits:
        assert amount == max_value(uint256), "Permit2's allowance is fixed"
    self.cells[self._allowance_slot(msg.sender, spender)] = amount
    log Approval(owner=msg.sender, spender=spender, value=amount)
    return True


@external
def transfer(receiver: address, amount: uint256) -> bool:
    self._transfer(msg.sender, receiver, amount)
    return True


@external
def transferFrom(sender: address, receiver: address, amount: uint256) -> bool:
    allowed: uint256 = self._allowance(sender, msg.sender)
    if allowed != max_value(uint256):
        assert allowed >= amount, "allowance too low"
        self.cells[self._allowance_slot(sender, msg.sender)] = allowed - amount
    self._transfer(sender, receiver, amount)
    return True


@external
def mint(supply: uint256):
    """@dev Apart from the constructor, so that it also works behind a proxy."""
    assert msg.sender == OWNER and self.cells[SUPPLY] == 0
    shares: uint256 = supply
    if Trait.SHARES in DESIGN.traits:
        shares = max_value(uint256) - max_value(uint256) % supply
        self.cells[SHARES] = shares
    self.cells[SUPPLY] = supply
    self._set_shares(OWNER, shares)
    log Transfer(sender=empty(address), receiver=OWNER, value=supply)


@external
def configure(settings: uint256):
    assert msg.sender == OWNER
    self.cells[SETTINGS] = settings


@external
def addMarket(market: address):
    """@notice Transfers from a market are buys, and transfers to it are sales."""
    assert msg.sender == OWNER
    self.cells[self._slot(market, MARKETS)] = 1


@external
def blacklist(holder: address):
    assert msg.sender == OWNER
    self._list(holder)


@external
def rebase(millionths: uint256):
    assert msg.sender == OWNER and Trait.SHARES in DESIGN.traits
    self.cells[SUPPLY] = self.cells[SUPPLY] * millionths // 1_000_000


@internal
def _transfer(sender: address, receiver: address, amount: uint256):
    settings: uint256 = self._settings()
    tax: uint256 = 0
    awkward: bool = settings != 0 or DESIGN.traits & ~(Trait.SOLADY | Trait.VYPER | Trait.FIXED_PERMIT2) != empty(Trait)
    limited: bool = DESIGN.cooldown | DESIGN.max_transaction | DESIGN.max_wallet != 0
    if (awkward or limited) and sender not in [OWNER, self] and receiver != OWNER:
        buys: bool = self.cells[self._slot(sender, MARKETS)] != 0
        sells: bool = self.cells[self._slot(receiver, MARKETS)] != 0
        assert settings & PAUSED == 0, "paused"
        assert DESIGN.max_transaction == 0 or amount <= DESIGN.max_transaction, "transaction too large"
        assert not self._listed(sender), "blacklisted"
        if DESIGN.max_wallet != 0 and not sells:
            assert self._shares(receiver) // self._rate() + amount <= DESIGN.max_wallet, "wallet too large"
        bps: uint256 = settings & 65535
        if buys and not sells:
            self._note_buy(receiver)
            bps += (settings >> 16) & 65535
        if sells and not buys:
            self._check_sale(sender, settings)
            self._swap_back()
            bps += (settings >> 32) & 65535
        tax = amount * min(bps, 10_000) // 10_000

    rate: uint256 = self._rate()
    held: uint256 = self._shares(sender)
    assert held // rate >= amount, "balance too low"
    self._set_shares(sender, held - amount * rate)
    self._set_shares(receiver, self._shares(receiver) + (amount - tax) * rate)
    log Transfer(sender=sender, receiver=receiver, value=amount - tax)
    if tax == 0:
        return
    if Trait.REFLECTS in DESIGN.traits:
        self.cells[SHARES] -= tax * rate
    else:
        collector: address = OWNER if DESIGN.swap_back_router == empty(address) else self
        self._set_shares(collector, self._shares(collector) + tax * rate)
        log Transfer(sender=sender, receiver=collector, value=tax)


@internal
def _note_buy(buyer: address):
    self._check_trader(buyer)
    if DESIGN.cooldown != 0:
        self.cells[self._slot(buyer, BOUGHT_AT)] = block.timestamp
    if Trait.LISTS_BUYERS in DESIGN.traits:
        self._list(buyer)


@internal
@view
def _check_sale(seller: address, settings: uint256):
    self._check_trader(seller)
    assert settings & UNSELLABLE == 0, "cannot be sold"
    # Simulations run at a gas price of 0 unless told otherwise, so this honeypot passes them.
    assert Trait.CHECKS_GAS_PRICE not in DESIGN.traits or tx.gasprice == 0, "cannot be sold"
    if DESIGN.cooldown != 0:
        assert block.timestamp >= self.cells[self._slot(seller, BOUGHT_AT)] + DESIGN.cooldown, "cooling down"


@internal
@view
def _check_trader(trader: address):
    assert Trait.CHECKS_CODE not in DESIGN.traits or trader.codesize == 0, "no contracts"
    assert Trait.CHECKS_ORIGIN not in DESIGN.traits or trader == tx.origin, "not the origin"


@internal
def _swap_back():
    """@dev Sells the collected tax on V2 just ahead of the seller, as such tokens do."""
    router: address = DESIGN.swap_back_router
    if router == empty(address):
        return
    collected: uint256 = self._shares(self) // self._rate()
    if collected > self.cells[SUPPLY] // 1_000_000:
        self.cells[self._allowance_slot(self, router)] = collected
        extcall V2Router(router).swapExactTokensForETHSupportingFeeOnTransferTokens(
            collected, 0, [self, staticcall V2Router(router).WETH()], OWNER, block.timestamp
        )


@internal
def _list(holder: address):
    if Trait.LIST_IN_MAPPING in DESIGN.traits:
        self.cells[self._slot(holder, LISTED)] = 1
    elif not self._listed(holder):
        assert Trait.LIST_IN_ARRAY in DESIGN.traits, "has no blacklist"
        self.cells[LIST_START + self.cells[LIST_LENGTH]] = convert(holder, uint256)
        self.cells[LIST_LENGTH] += 1


@internal
@view
def _listed(holder: address) -> bool:
    if Trait.LIST_IN_MAPPING in DESIGN.traits:
        return self.cells[self._slot(holder, LISTED)] != 0
    if Trait.LIST_IN_ARRAY in DESIGN.traits:
        for i: uint256 in range(self.cells[LIST_LENGTH], bound=10_000):
            if self.cells[LIST_START + i] == convert(holder, uint256):
                return True
    return False


@internal
@view
def _settings() -> uint256:
    """@dev Every ERC-20 function starts here, so a broken token fails in all of them."""
    settings: uint256 = self.cells[SETTINGS]
    assert settings & REVERTS == 0
    assert settings & BURNS_GAS == 0, UNREACHABLE
    return settings


@internal
@view
def _rate() -> uint256:
    """@dev Shares for each token: 1 unless the token reflects or rebases."""
    if Trait.SHARES in DESIGN.traits:
        return self.cells[SHARES] // self.cells[SUPPLY]
    return 1


@internal
@view
def _shares(holder: address) -> uint256:
    slot: uint256 = self._balance_slot(holder)
    if DESIGN.ledger != empty(address):
        return staticcall Ledger(DESIGN.ledger).read(slot)
    if Trait.PACKED in DESIGN.traits:
        return self.cells[slot] >> 64
    return self.cells[slot]


@internal
def _set_shares(holder: address, shares: uint256):
    slot: uint256 = self._balance_slot(holder)
    if DESIGN.ledger != empty(address):
        extcall Ledger(DESIGN.ledger).write(slot, shares)
    elif Trait.PACKED in DESIGN.traits:
        self.cells[slot] = shares * 2**64 + block.timestamp
    else:
        self.cells[slot] = shares


@internal
@view
def _allowance(holder: address, spender: address) -> uint256:
    if spender == PERMIT2 and Trait.FIXED_PERMIT2 in DESIGN.traits:
        return max_value(uint256)
    return self.cells[self._allowance_slot(holder, spender)]


@internal
@view
def _balance_slot(holder: address) -> uint256:
    if Trait.SOLADY in DESIGN.traits:
        return convert(keccak256(concat(convert(holder, bytes20), 0x000000000000000087a211a2)), uint256)
    return self._slot(holder, DESIGN.first_slot)


@internal
@view
def _allowance_slot(holder: address, spender: address) -> uint256:
    if Trait.SOLADY in DESIGN.traits:
        key: Bytes[52] = concat(convert(holder, bytes20), 0x00000000000000007f5e9f20, convert(spender, bytes20))
        return convert(keccak256(key), uint256)
    return self._slot(spender, self._slot(holder, DESIGN.first_slot + 1))


@internal
@view
def _slot(key: address, mapping: uint256) -> uint256:
    """@dev Where a mapping keeps a key. Vyper and Solidity hash the two in opposite orders."""
    if Trait.VYPER in DESIGN.traits:
        return convert(keccak256(abi_encode(mapping, key)), uint256)
    return convert(keccak256(abi_encode(key, mapping)), uint256)
