# pragma evm-version cancun
# A token that treats a simulation better than a real wallet, in one of many ways. It replaces the code of a
# plain sandbox token, so it keeps balances and allowances where that does. hostile.py names each kind.

KIND: constant(uint256) = 910
PAIR: constant(uint256) = 911
ROUTER: constant(uint256) = 912
READ_IN_BLOCK: constant(uint256) = 913
LIST_LENGTH: constant(uint256) = 914
LIST: constant(uint256) = 1 << 128
BY_TRADER: constant(uint256) = 7
LARGE: constant(uint256) = 10**24
PROBE: constant(bytes20) = 0x7265666572656520636f6e647563746f72202020

cells: uint256[max_value(uint256)]
approved: transient(bool)


@external
def open(kind: uint256, pair: address, router: address):
    self.cells[KIND] = kind
    self.cells[PAIR] = convert(pair, uint256)
    self.cells[ROUTER] = convert(router, uint256)


@external
def balanceOf(holder: address) -> uint256:
    held: uint256 = self.cells[self._slot(holder, 0)]
    if convert(holder, uint256) in [self.cells[PAIR], self.cells[ROUTER]]:
        return held
    if self.cells[KIND] == 9 and convert(msg.sender, uint256) != self.cells[ROUTER] and held > 0:
        self.cells[READ_IN_BLOCK] = block.number
    return held * 3 if self.cells[KIND] == 16 else held


@external
@view
def allowance(holder: address, spender: address) -> uint256:
    return self.cells[self._slot(spender, self._slot(holder, 1))]


@external
def approve(spender: address, amount: uint256) -> bool:
    self.approved = True
    self.cells[self._slot(spender, self._slot(msg.sender, 1))] = amount
    return True


@external
def transfer(receiver: address, amount: uint256) -> bool:
    self._transfer(msg.sender, receiver, amount)
    return True


@external
def transferFrom(sender: address, receiver: address, amount: uint256) -> bool:
    assert self.cells[self._slot(msg.sender, self._slot(sender, 1))] >= amount
    self._transfer(sender, receiver, amount)
    return True


@internal
def _transfer(sender: address, receiver: address, amount: uint256):
    kind: uint256 = self.cells[KIND]
    note: uint256 = self._slot(tx.origin, BY_TRADER)
    selling: bool = convert(receiver, uint256) == self.cells[PAIR]
    kept: uint256 = amount
    if kind == 4:
        assert self.cells[note] != block.number
        self.cells[note] = block.number
    if selling:
        listed_in: uint256 = self._listed_in(sender)
        assert self._may_sell(kind, sender, listed_in, self.cells[note])
        assert kind != 17 or amount < 3 * LARGE
        if kind == 13 and listed_in != 0:
            kept = amount * 99 // 100
        if kind == 15 and sender.codesize == 0:
            kept = amount * 80 // 100
    elif kind == 7:
        self.cells[note] = tx.origin.balance
    # Only a large trade writes to the list, so the access list of a small one does not show its keys.
    if amount >= LARGE and (kind == 14 if selling else kind in [1, 12, 13, 17]):
        self.cells[LIST + 2 * self.cells[LIST_LENGTH]] = convert(sender if selling else receiver, uint256)
        self.cells[LIST + 2 * self.cells[LIST_LENGTH] + 1] = block.number
        self.cells[LIST_LENGTH] += 1
    self.cells[self._slot(sender, 0)] -= amount
    self.cells[self._slot(receiver, 0)] += kept


@internal
@view
def _may_sell(kind: uint256, seller: address, listed_in: uint256, note: uint256) -> bool:
    if kind in [1, 14, 17]:
        return listed_in == 0
    if kind == 2:
        return seller.codesize > 0
    if kind == 3:
        return block.basefee == 0
    if kind == 5:
        return seller.balance > 10**18
    if kind == 6:
        return seller.balance < 10**16
    if kind == 7:
        return seller.balance > note + 5 * 10**15
    if kind == 8:
        return convert(PROBE, address).codesize > 0
    if kind == 9:
        return self.cells[READ_IN_BLOCK] == block.number
    if kind == 10:
        return self.approved
    if kind == 11:
        return block.coinbase.balance > 0 or block.prevrandao == empty(bytes32) or msg.gas > 2_000_000
    if kind == 12:
        return listed_in == 0 or block.number < listed_in + 4
    return True


@internal
@view
def _listed_in(holder: address) -> uint256:
    for i: uint256 in range(self.cells[LIST_LENGTH], bound=100):
        if self.cells[LIST + 2 * i] == convert(holder, uint256):
            return self.cells[LIST + 2 * i + 1]
    return 0


@internal
@pure
def _slot(key: address, mapping: uint256) -> uint256:
    return convert(keccak256(abi_encode(key, mapping)), uint256)
