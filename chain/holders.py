"""Who holds a token, rebuilt from its Transfer logs and used only if the token's own balances agree."""

from collections import Counter
from collections.abc import Collection
from fractions import Fraction
from typing import NamedTuple

from chain import abi
from chain.logs import LogFilter, pages
from chain.network import Network
from chain.reads import Read
from chain.values import ETH, Address, Block

_BURNT = (ETH, abi.address(0xDEAD))
_MAX_LOGS = 20_000
_MAX_PAGES = 12
_TOP = 10


class Concentration(NamedTuple):
    """Shares are of the total supply. Pools and burn addresses are not holders."""

    holders: int
    largest: Fraction
    top_ten: Fraction
    in_pools: Fraction


async def concentration(
    network: Network, token: Address, born: int, pools: Collection[Address], block: Block
) -> Concentration | None:
    """None where the logs are too many, begin too long before block `born`, or do not add up."""
    wanted, balances = LogFilter(token, ((abi.TRANSFER,),)), Counter[Address]()
    logs_read = pages_read = 0
    for first, last in ((max(0, born - wanted.span(network.profile.rpc)), born - 1), (born, block.number)):
        async for page in pages(network.rpc, wanted, first, last):
            logs_read, pages_read = logs_read + len(page.logs), pages_read + 1
            if logs_read > _MAX_LOGS or pages_read > _MAX_PAGES:
                return None
            for log in page.logs:
                if len(log["topics"]) == 3 and len(log["data"]) == 66:
                    balances[abi.address(log["topics"][1])] -= int(log["data"], 16)
                    balances[abi.address(log["topics"][2])] += int(log["data"], 16)
    del balances[ETH]
    held = sorted(
        ((amount, owner) for owner, amount in balances.items() if amount and owner not in (*pools, *_BURNT)),
        reverse=True,
    )
    checked = [owner for _, owner in held[:_TOP]] + [owner for owner in pools if owner in balances]
    supply, *told = await network.reader(block).words(
        Read(token, abi.selector("totalSupply()")),
        *(Read(token, abi.calldata("balanceOf(address)", owner)) for owner in checked),
    )
    total = sum(balances.values())
    if (
        not total
        or supply != [total]
        or min(balances.values()) < 0
        or told != [[balances[owner]] for owner in checked]
    ):
        return None
    largest, top_ten = (sum(amount for amount, _ in held[:count]) for count in (1, _TOP))
    in_pools = sum(balances[pool] for pool in set(pools))
    return Concentration(
        len(held), Fraction(largest, total), Fraction(top_ten, total), Fraction(in_pools, total)
    )
