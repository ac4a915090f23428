"""Where a recording's tokens and pools are on the sandbox, and what they are called there."""

import re
from collections.abc import Mapping
from dataclasses import replace

from chain import abi
from chain.recording.model import RecordedMarket, RecordedToken
from chain.sandbox.errors import SandboxError
from chain.values import ETH, Address, Pool
from chain.venues.v4 import pool_id

PLAYER: Address = "0x" + "9a" * 20
"""The contract that moves the pools. It is also the launchpad's factory."""
DYNAMIC_FEE = 0x800000

_PAIR_CODE_HASH = "0x96e8ac4277198ff8b6f785478aa9a39f403cb768dd02cbee326c3e7da348845f"
_V3_POOL_CODE_HASH = "0xe34f199b19b2b4f47f68442619d555527d244f78a3297ea89325f843f87b8b54"
# V4 reads a hook's permissions from the end of its address: to take a fee, and also to set the pool's fee.
_TAKES_FEE, _ALSO_SETS_FEE = "2044", "20c4"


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
        hooks = ETH
        if source.venue == "v2":
            salt = abi.to_bytes(token0) + abi.to_bytes(token1)
            at = _created(self._contracts["v2_factory"], salt, _PAIR_CODE_HASH)
        elif source.venue == "v3":
            salt = abi.encode(["address", "address", "uint24"], [token0, token1, source.fee])
            at = _created(self._contracts["v3_factory"], salt, _V3_POOL_CODE_HASH)
        elif source.venue == "v4":
            if source.hooks != ETH:
                permissions = _ALSO_SETS_FEE if source.fee == DYNAMIC_FEE else _TAKES_FEE
                hooks = self._masked(source.hooks)[:-4] + permissions
            at = pool_id(token0, token1, source.fee, source.tick_spacing, hooks)
        else:
            at = self._masked(source.id)
        return replace(source, id=at, token0=token0, token1=token1, hooks=hooks, created_block=0)


def _can_exist(pool: Pool) -> bool:
    if not all(re.fullmatch("0x([0-9a-f]{40}|[0-9a-f]{64})", one) for one in (pool.id, pool.hooks)):
        return False
    spaced = pool.venue not in ("v3", "v4") or (0 < pool.tick_spacing < 2**15 and 0 <= pool.fee < 2**24)
    return spaced and (pool.venue == "pons" or pool.token0 < pool.token1)


def _created(factory: Address, salt: bytes, code_hash: str) -> Address:
    """The address that CREATE2 gives."""
    parts = ("0xff", factory, abi.keccak(salt), code_hash)
    return abi.address(abi.keccak(b"".join(map(abi.to_bytes, parts))))
