# pragma version 0.4.3
# pragma evm-version cancun
"""
@title Keeps the balances of tokens that do not keep their own
"""

cells: HashMap[address, HashMap[uint256, uint256]]


@external
@view
def read(slot: uint256) -> uint256:
    return self.cells[msg.sender][slot]


@external
def write(slot: uint256, word: uint256):
    self.cells[msg.sender][slot] = word
