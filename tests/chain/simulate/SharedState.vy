# A token whose sales depend on storage that all sellers share. It replaces the code of a plain sandbox token,
# so it keeps balances and allowances where that does. `open` chooses its behaviour.
interface Router:
    def WETH() -> address: view
    def swapExactTokensForETHSupportingFeeOnTransferTokens(
        amount: uint256, least: uint256, path: DynArray[address, 2], to: address, deadline: uint256
    ): nonpayable

SELLS_TAX: constant(uint256) = 1
RISING_TAX: constant(uint256) = 2
DAILY_CAP: constant(uint256) = 3
KIND: constant(uint256) = 10
PAIR: constant(uint256) = 11
ROUTER: constant(uint256) = 12
SALES: constant(uint256) = 13
SOLD_ON_DAY: constant(uint256) = 14

cells: uint256[max_value(uint256)]


@external
def open(kind: uint256, pair: address, router: address):
    self.cells[KIND] = kind
    self.cells[PAIR] = convert(pair, uint256)
    self.cells[ROUTER] = convert(router, uint256)
    self.cells[self._slot(self, 0)] = 10**26


@external
@view
def balanceOf(holder: address) -> uint256:
    return self.cells[self._slot(holder, 0)]


@external
@view
def allowance(holder: address, spender: address) -> uint256:
    return self.cells[self._slot(spender, self._slot(holder, 1))]


@external
def approve(spender: address, amount: uint256) -> bool:
    self.cells[self._slot(spender, self._slot(msg.sender, 1))] = amount
    return True


@external
def transfer(receiver: address, amount: uint256) -> bool:
    self._transfer(msg.sender, receiver, amount)
    return True


@external
def transferFrom(sender: address, receiver: address, amount: uint256) -> bool:
    assert sender == self or self.cells[self._slot(msg.sender, self._slot(sender, 1))] >= amount
    self._transfer(sender, receiver, amount)
    return True


@internal
def _transfer(sender: address, receiver: address, amount: uint256):
    tax: uint256 = 0
    if convert(receiver, uint256) == self.cells[PAIR] and sender != self:
        if self.cells[KIND] == SELLS_TAX:
            router: Router = Router(convert(self.cells[ROUTER], address))
            extcall router.swapExactTokensForETHSupportingFeeOnTransferTokens(
                min(amount, self.cells[self._slot(self, 0)]), 0, [self, staticcall router.WETH()], convert(1000, address), block.timestamp
            )
            tax = amount // 20
        elif self.cells[KIND] == RISING_TAX:
            tax = amount * min(self.cells[SALES], 9) // 10
            self.cells[SALES] += 1
        elif self.cells[KIND] == DAILY_CAP:
            today: uint256 = convert(keccak256(abi_encode(block.timestamp // 86400, SOLD_ON_DAY)), uint256)
            self.cells[today] += amount
            assert self.cells[today] <= 8 * 10**24, "over the daily cap"
    self.cells[self._slot(sender, 0)] -= amount
    self.cells[self._slot(receiver, 0)] += amount - tax
    self.cells[self._slot(self, 0)] += tax


@internal
@pure
def _slot(key: address, mapping: uint256) -> uint256:
    return convert(keccak256(abi_encode(key, mapping)), uint256)
