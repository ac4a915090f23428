"""The CPU time of finding a token's routes among many pools, with no node."""

import asyncio
import statistics
import time

from tests.support.many_pools import STOCK, TOKEN, WETH, ManyPools

ONE = 10**18


async def ms_per_block(count, same_token):
    """The first block, and the median of the next five."""
    pools = ManyPools()
    pools.add(WETH, STOCK, 100 * ONE, 100 * ONE)
    for _ in range(count if same_token else 1):
        pools.add(STOCK, TOKEN, ONE, ONE)
    pools.add_tokens_quoted_in(STOCK, 0 if same_token else count, ONE)
    times = []
    for number in range(1, 7):
        start = time.process_time()
        assert await pools.finder(number).routes(TOKEN)
        times.append(1000 * (time.process_time() - start))
    return f"{times[0]:.0f} ms, then {statistics.median(times[1:]):.0f} ms"


async def main():
    for count in (300, 3000, 30_000):
        for same_token, name in ((False, "each of another token"), (True, "all of the token")):
            print(
                f"{count} pools against one unlisted asset, {name}: {await ms_per_block(count, same_token)}"
            )


if __name__ == "__main__":
    asyncio.run(main())
