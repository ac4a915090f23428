# Lists pairs that the test has placed and funded, and announces them as Uniswap V2 does.
interface Pair:
    def open(token0: address, token1: address): nonpayable

event PairCreated:
    token0: indexed(address)
    token1: indexed(address)
    pair: address
    count: uint256

getPair: public(HashMap[address, HashMap[address, address]])


@external
def add(token0: address, token1: address, pair: address):
    self.getPair[token0][token1] = pair
    self.getPair[token1][token0] = pair
    log PairCreated(token0=token0, token1=token1, pair=pair, count=0)
    extcall Pair(pair).open(token0, token1)
