"""Where a recording's tokens and pools are on the sandbox, and what they are called there."""

import re
from collections.abc import Mapping
from dataclasses import replace

from chain import abi
from chain.recording.model import RecordedMarket, RecordedToken
from chain.sandbox.errors import SandboxError
from chain.sandbox.venues.played import PLAYED
from chain.values import ETH, Address, Pool
from chain.venues import venue_type


class Addresses:
    """Without a mask, tokens and curves keep their addresses. Uniswap's pools get the sandbox's own."""

    def __init__(self, market: RecordedMarket, contracts: Mapping[str, Address], mask: int | None) -> None:
        self._market = market
        self._contracts = contracts
        self._mask = mask
        # Masks keep the order of the addresses, so that every pool keeps its token0 and its ticks.
        sources = sorted({market.weth, market.stable, *market.quote_assets, *market.token_at} - {ETH})
        self.tokens = dict(zip(sources, sorted(map(self._masked, sources)), strict=True))
        """By their addresses in the source."""
        self.pools = {one.pool.id: self._pool(one.pool) for one in market.pools}
        """By their ids in the source."""

    def names(self, token: RecordedToken) -> tuple[str, str]:
        """A token's name and symbol."""
        if self._mask is None:
            return token.name, token.symbol
        if token.address == self._market.stable:
            return "Dollar", "USD"
        symbol = f"T{self.tokens[token.address][-5:].upper()}"
        return f"Token {symbol}", symbol

    def _masked(self, source: Address) -> Address:
        return source if self._mask is None else abi.address(abi.keccak(f"{self._mask}/{source}".encode()))

    def _pool(self, source: Pool) -> Pool:
        token0, token1 = (self.tokens.get(token, ETH) for token in (source.token0, source.token1))
        if not _can_exist(source):
            raise SandboxError(
                f"the recording's pool {source.id!r:.70} has a key that cannot exist; record it again"
            )
        pool = replace(source, token0=token0, token1=token1, created_block=0)
        return PLAYED[source.venue].placed(pool, self._contracts, self._masked)


def _can_exist(pool: Pool) -> bool:
    if not all(re.fullmatch("0x([0-9a-f]{40}|[0-9a-f]{64})", one) for one in (pool.id, pool.hooks)):
        return False
    spaced = not venue_type(pool).range_topics or (0 < pool.tick_spacing < 2**15 and 0 <= pool.fee < 2**24)
    return spaced and (venue_type(pool).is_curve or pool.token0 < pool.token1)
