"""A RouteFinder over made-up V2 pools, with no node, for more pools than a sandbox can launch quickly."""

from collections import Counter, defaultdict
from types import SimpleNamespace

from chain.memo import Memo
from chain.routes import RouteFinder
from chain.values import ETH, Block, Pool
from chain.venues import PoolState

WETH, STABLE, STOCK, TOKEN = (f"0x{number:040x}" for number in range(1, 5))


class ManyPools:
    """Both the pool source and the venue. No pool has a known age, and later ones have smaller ids."""

    def __init__(self):
        self.asked = Counter()
        self._pools = defaultdict(list)
        self._states = {}
        self._lasting = Memo(10_000)

    def add(self, one, other, reserve_one, reserve_other):
        pool = Pool(f"0x{2**160 - 1 - len(self._states):040x}", "v2", one, other, 3000)
        self._states[pool.id] = PoolState(3000, reserve0=reserve_one, reserve1=reserve_other)
        self._pools[one].append(pool)
        self._pools[other].append(pool)
        return pool

    def add_tokens_quoted_in(self, quote, count, reserve):
        for _ in range(count):
            self.add(quote, f"0x{1000 + len(self._states):040x}", reserve, 10**27)

    def finder(self, number=1):
        profile = SimpleNamespace(weth=WETH, quotes=(ETH, WETH, STABLE), block_time_s=1)
        network = SimpleNamespace(profile=profile, venues={"v2": self}, reader=lambda block: None)
        return RouteFinder(network, self, Block(number, hex(number), number, 1), self._lasting)

    async def pools_of(self, token, block):
        self.asked["pools_of"] += 1
        return self._pools[token]

    async def state(self, reader, pool):
        self.asked["state"] += 1
        return self._states[pool.id]

    async def reserve(self, reader, pool, state, asset):
        self.asked["reserve"] += 1
        return state.reserve0 if asset == pool.token0 else state.reserve1
