"""A made-up node with Robinhood Chain's busiest reported traffic, which anvil could not mine."""

import random
from bisect import bisect_left, bisect_right
from collections import Counter
from itertools import accumulate

from chain import abi
from chain.profiles import Profile, shipped_profiles
from chain.values import ETH, Pool
from chain.venues import pons, v2, v3, v4
from referee import files

HEAD = 116_860_000
HOUR = 36_000
DAY = 24 * HOUR
TIME = 1_800_000_000
Q96 = 2**96
WEI = 10**18
SWAP_WEI = 10**15


class BusyChain:
    """An upstream for `Proxy`. Every price is 1. It has an hour before HEAD and `ahead` blocks after it."""

    def __init__(self, swaps_an_hour=250_000, pools_a_day=10_000, ahead=6000):
        shipped = files.load(shipped_profiles()["robinhood"], Profile)
        self.profile = at = shipped.with_rpc(urls=["http://127.0.0.1:1"])
        self.head = HEAD
        self._random = rng = random.Random(1)
        self._pools, self._keys, self._logs = {}, {}, []
        self.trades = Counter()
        """By token, in the hour up to HEAD."""

        self._launch("v3", at.stable, at.weth, 9000, fee=100)
        stocks = [
            self._launch("v3", self._address(), at.stable, 10_000 + n).other(at.stable) for n in range(40)
        ]
        tokens = {}
        young = [rng.randrange(HEAD - DAY, HEAD + ahead) for _ in range(pools_a_day * (DAY + ahead) // DAY)]
        old = [rng.randrange(30_000_000, HEAD - DAY) for _ in range(pools_a_day // 10)]
        for block in young + old:
            venue, hooked = rng.choices(
                [("v4", 0), ("v4", 1), ("pons", 0), ("v3", 0), ("v2", 0)], [65, 12, 17, 4, 2]
            )[0]
            quote = rng.choice([*stocks, at.stable]) if hooked else at.weth if venue in ("v2", "v3") else ETH
            token = self._address()
            tokens[self._launch(venue, token, quote, block, hooks=self._address() if hooked else ETH)] = token

        # A quarter of the pools trade, a few of them far more than the rest.
        trading = rng.sample(list(tokens), len(tokens) // 4)
        weights = list(accumulate(1 / rank for rank in range(1, len(trading) + 1)))
        left = swaps_an_hour * (HOUR + ahead) // HOUR
        while left:
            (pool,), block = (
                rng.choices(trading, cum_weights=weights),
                rng.randrange(HEAD - HOUR + 10, HEAD + ahead + 1),
            )
            if block > pool.created_block:
                left -= 1
                self._swap(pool, block)
                self.trades[tokens[pool]] += block <= HEAD
        self._logs.sort(key=lambda log: log[0])
        self._logs = [(*log, index) for index, log in enumerate(self._logs)]
        self._launches = [log for log in self._logs if log[4]]

    async def __call__(self, method, params):
        if method == "eth_getBlockByNumber":
            number = self.head if params[0] == "latest" else int(params[0], 16)
            header = {
                "number": hex(number),
                "hash": abi.word(number),
                "timestamp": hex(TIME + (number - HEAD) // 10),
            }
            return {"result": header | {"baseFeePerGas": hex(20_000_000)}}
        if method == "eth_getLogs":
            return {"result": self._matching(params[0])}
        if method == "eth_call":
            return {"result": self._unpack(abi.to_bytes(params[0]["data"]))}
        return {"result": {"eth_chainId": hex(self.profile.chain_id)}[method]}

    def _address(self):
        return abi.address(self._random.getrandbits(160))

    def _log(self, block, address, topics, words, launch=False):
        data = "0x" + "".join(abi.word(word)[2:] for word in words)
        self._logs.append((block, address, [abi.word(topic) for topic in topics], data, launch))

    def _launch(self, venue, token, quote, block, fee=10_000, hooks=ETH):
        at, pair, address = self.profile, sorted((token, quote)), self._address()
        if venue == "v4":
            pool = Pool(v4.pool_id(*pair, 2500, 25, hooks), venue, *pair, 2500, 25, hooks, block)
            self._log(
                block, at.v4.pool_manager, [v4.INITIALIZE, pool.id, *pair], [2500, 25, hooks, Q96, 0], True
            )
            self._keys[abi.word(int(pool.id, 16) >> 56 << 56),] = pool
        elif venue == "pons":
            pool = Pool(address, venue, quote, token, created_block=block)
            self._log(block, at.pons.factory, [pons.TOKEN_LAUNCHED, token, address, 1], [quote, 0, 0], True)
            self._keys[abi.word(token),] = pool
        elif venue == "v3":
            pool = Pool(address, venue, *pair, fee, 200, created_block=block)
            self._log(block, at.v3.factory, [v3.POOL_CREATED, *pair, fee], [200, address], True)
            self._keys[tuple(map(abi.word, (*pair, fee)))] = pool
        else:
            pool = Pool(address, venue, *pair, 3000, created_block=block)
            self._log(block, at.v2.factory, [v2.PAIR_CREATED, *pair], [address, 1], True)
            self._keys[tuple(map(abi.word, pair))] = pool
        self._pools[pool.id] = pool
        return pool

    def _swap(self, pool, block):
        if pool.venue == "v4":
            self._log(
                block,
                self.profile.v4.pool_manager,
                [v4.SWAP, pool.id, 1],
                [-SWAP_WEI, SWAP_WEI, Q96, 100 * WEI, 0, 2500],
            )
        elif pool.venue == "pons":
            self._log(block, pool.id, [pons.BUY, 1, 1], [SWAP_WEI, SWAP_WEI, 0, 0])
        elif pool.venue == "v3":
            self._log(block, pool.id, [v3.SWAP, 1, 1], [SWAP_WEI, -SWAP_WEI, Q96, 100 * WEI, 0])
        else:
            self._log(block, pool.id, [v2.SYNC], [WEI, WEI])
            self._log(block, pool.id, [v2.SWAP, 1, 1], [SWAP_WEI, 0, 0, SWAP_WEI])

    def _matching(self, query):
        address, wanted = (
            query.get("address"),
            [{one} if isinstance(one, str) else one for one in query["topics"]],
        )
        logs = self._launches if address and len(wanted[0]) == 1 else self._logs
        first = bisect_left(logs, int(query["fromBlock"], 16), key=lambda log: log[0])
        last = bisect_right(logs, int(query["toBlock"], 16), key=lambda log: log[0])
        found = []
        for block, emitter, topics, data, _, index in logs[first:last]:
            if address in (None, emitter) and all(
                not some or topic in some for topic, some in zip(topics, wanted, strict=False)
            ):
                place = {"blockNumber": hex(block), "blockHash": abi.word(block), "logIndex": hex(index)}
                rest = {"transactionHash": abi.word(index), "transactionIndex": "0x1", "removed": False}
                found.append({"address": emitter, "topics": topics, "data": data, **place, **rest})
                if len(found) > 10_000:
                    break
        return found

    def _unpack(self, pack):
        replies, start = [], 0
        while start < len(pack):
            end = start + 26 + int.from_bytes(pack[start + 24 : start + 26])
            to, data = "0x" + pack[start : start + 20].hex(), pack[start + 26 : end]
            words = self._view(to, _VIEWS["0x" + data[:4].hex()], tuple(map(abi.word, abi.words(data[4:]))))
            replies.append(f"01{32 * len(words):04x}" + "".join(abi.word(word)[2:] for word in words))
            start = end
        return "0x" + "".join(replies)

    def _view(self, to, name, arguments):
        pool, keyed = self._pools.get(to), self._keys.get(arguments)
        match name:
            case "getPair" | "getPool":
                return [keyed.id if keyed else 0]
            case "token0" | "token1" | "fee":
                return [getattr(pool, name)]
            case "token":
                return [pool.token1]
            case "poolKeys":
                # As with Doppler, hooked pools never used the position manager.
                return [keyed.token0, keyed.token1, 2500, 25, ETH] if keyed.hooks == ETH else [0] * 5
            case "getLaunchedToken":
                return [keyed.token1, keyed.id, 0, 0, keyed.token0, *[0] * 9, 1] if keyed else [0] * 15
            case "getSlot0":
                return [Q96, 0, 0, 2500] if arguments[0] in self._pools else [0] * 4
        return _CONSTANT[name]


_CONSTANT = {
    "slot0": [Q96, 0, 0, 0, 0, 0, 1],
    "liquidity": [100 * WEI],
    "getLiquidity": [100 * WEI],
    "tickBitmap": [0],
    "getTickBitmap": [0],
    "feeAmountTickSpacing": [200],
    "getReserves": [2 * WEI, 2 * WEI, 0],
    "realQuoteReserve": [WEI],
    "feeBps": [100],
    "creatorTaxBps": [0],
    "readyToGraduate": [0],
    "decimals": [18],
    "balanceOf": [0],
    "totalSupply": [4 * WEI],
    "symbol": [0x41 << 248],
    "name": [0x41 << 248],
}
_PARAMETERS = {
    "getPair": "address,address",
    "getPool": "address,address,uint24",
    "poolKeys": "bytes25",
    "getLaunchedToken": "address",
    "getSlot0": "bytes32",
    "getLiquidity": "bytes32",
    "tickBitmap": "int16",
    "getTickBitmap": "bytes32,int16",
    "feeAmountTickSpacing": "uint24",
    "balanceOf": "address",
}
_VIEWS = {
    abi.selector(f"{name}({_PARAMETERS.get(name, '')})"): name
    for name in (*_CONSTANT, *_PARAMETERS, "token0", "token1", "fee", "token")
}
