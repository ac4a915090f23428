# pragma version 0.4.3
# pragma evm-version cancun
"""
@title An EIP-1967 proxy
"""

# keccak256("eip1967.proxy.implementation") - 1
IMPLEMENTATION: constant(bytes32) = 0x360894a13ba1a3210667c828492db98dca3e2076cc3735a920a3ca505d382bbc

cells: uint256[max_value(uint256)]


@deploy
def __init__(implementation: address):
    self.cells[convert(IMPLEMENTATION, uint256)] = convert(implementation, uint256)


@external
@raw_return
def __default__() -> Bytes[1088]:
    implementation: address = convert(self.cells[convert(IMPLEMENTATION, uint256)], address)
    return raw_call(implementation, msg.data, max_outsize=1088, is_delegate_call=True)
