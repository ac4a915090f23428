# pragma version 0.4.3
# pragma evm-version cancun
"""
@title The sandbox's stable coin, with the storage layout of the real USDG
@dev Solidity's mapping 1 holds a word for each holder, and only its low 64 bits are the balance.
     Mapping 3 holds the allowances. The owner's settings are those of Token.vy.
"""

event Transfer:
    sender: indexed(address)
    receiver: indexed(address)
    value: uint256

event Approval:
    owner: indexed(address)
    spender: indexed(address)
    value: uint256

BALANCES: constant(uint256) = 1
SUPPLY: constant(uint256) = 2
ALLOWANCES: constant(uint256) = 3
SETTINGS: constant(uint256) = 900
MARKETS: constant(uint256) = 903

MAX_BALANCE: constant(uint256) = (1 << 64) - 1

UNSELLABLE: constant(uint256) = 1 << 48
PAUSED: constant(uint256) = 1 << 49
REVERTS: constant(uint256) = 1 << 50
BURNS_GAS: constant(uint256) = 1 << 51

OWNER: immutable(address)

cells: uint256[max_value(uint256)]


@deploy
def __init__():
    OWNER = msg.sender


@external
@view
def name() -> String[13]:
    self._settings()
    return "Global Dollar"


@external
@view
def symbol() -> String[4]:
    self._settings()
    return "USDG"


@external
@view
def decimals() -> uint8:
    self._settings()
    return 6


@external
@view
def totalSupply() -> uint256:
    self._settings()
    return self.cells[SUPPLY]


@external
@view
def balanceOf(holder: address) -> uint256:
    self._settings()
    return self.cells[self._slot(holder, BALANCES)] & MAX_BALANCE


@external
@view
def allowance(holder: address, spender: address) -> uint256:
    self._settings()
    return self.cells[self._slot(spender, self._slot(holder, ALLOWANCES))]


@external
def approve(spender: address, amount: uint256) -> bool:
    self._settings()
    self.cells[self._slot(spender, self._slot(msg.sender, ALLOWANCES))] = amount
    log Approval(owner=msg.sender, spender=spender, value=amount)
    return True


@external
def transfer(receiver: address, amount: uint256) -> bool:
    self._transfer(msg.sender, receiver, amount)
    return True


@external
def transferFrom(sender: address, receiver: address, amount: uint256) -> bool:
    slot: uint256 = self._slot(msg.sender, self._slot(sender, ALLOWANCES))
    allowed: uint256 = self.cells[slot]
    if allowed != max_value(uint256):
        assert allowed >= amount, "allowance too low"
        self.cells[slot] = allowed - amount
    self._transfer(sender, receiver, amount)
    return True


@external
def mint(supply: uint256):
    assert msg.sender == OWNER and self.cells[SUPPLY] == 0
    self.cells[SUPPLY] = supply
    self._credit(empty(address), OWNER, supply)


@external
def configure(settings: uint256):
    assert msg.sender == OWNER
    self.cells[SETTINGS] = settings


@external
def addMarket(market: address):
    """@notice Transfers from a market are buys, and transfers to it are sales."""
    assert msg.sender == OWNER
    self.cells[self._slot(market, MARKETS)] = 1


@internal
def _transfer(sender: address, receiver: address, amount: uint256):
    settings: uint256 = self._settings()
    tax: uint256 = 0
    if settings != 0 and OWNER not in [sender, receiver]:
        buys: bool = self.cells[self._slot(sender, MARKETS)] != 0
        sells: bool = self.cells[self._slot(receiver, MARKETS)] != 0
        assert settings & PAUSED == 0, "paused"
        bps: uint256 = settings & 65535
        if buys and not sells:
            bps += (settings >> 16) & 65535
        if sells and not buys:
            assert settings & UNSELLABLE == 0, "cannot be sold"
            bps += (settings >> 32) & 65535
        tax = amount * min(bps, 10_000) // 10_000

    slot: uint256 = self._slot(sender, BALANCES)
    word: uint256 = self.cells[slot]
    assert word & MAX_BALANCE >= amount, "balance too low"
    self.cells[slot] = word - amount
    self._credit(sender, receiver, amount - tax)
    if tax != 0:
        self._credit(sender, OWNER, tax)


@internal
def _credit(sender: address, receiver: address, amount: uint256):
    slot: uint256 = self._slot(receiver, BALANCES)
    word: uint256 = self.cells[slot]
    assert (word & MAX_BALANCE) + amount <= MAX_BALANCE, "balance too high"
    self.cells[slot] = word + amount
    log Transfer(sender=sender, receiver=receiver, value=amount)


@internal
@view
def _settings() -> uint256:
    """@dev Every ERC-20 function starts here, so a broken token fails in all of them."""
    settings: uint256 = self.cells[SETTINGS]
    assert settings & REVERTS == 0
    assert settings & BURNS_GAS == 0, UNREACHABLE
    return settings


@internal
@pure
def _slot(key: address, mapping: uint256) -> uint256:
    return convert(keccak256(abi_encode(key, mapping)), uint256)
