"""Puts stand-ins for a recording's tokens, curves and hooks at their addresses."""

from collections.abc import Iterator
from typing import Any

from chain import abi
from chain.recording.model import RecordedMarket, RecordedToken
from chain.sandbox.contracts import bytecode
from chain.sandbox.deployment import Deployment
from chain.sandbox.node import BLOCK_GAS, Node
from chain.sandbox.playing.addresses import Addresses
from chain.sandbox.specs import TokenSettings
from chain.sandbox.tokens import DESIGN, settings_word
from chain.sandbox.venues.played import PLAYER, PlayedCurve, PlayedPair, PlayedPool, call
from chain.values import ETH, Address, Transaction

_LARGE_BALANCE = 2**180
_WETH_BALANCES_SLOT = 3
_WRITES_AT_ONCE = 100


class StandIns:
    """Code and balances are written outside any transaction, so the node also shows them in its copy of
    the block before. No pool uses them until a transaction of the next block, so no result there changes.
    """

    def __init__(self, node: Node, market: RecordedMarket, addresses: Addresses) -> None:
        self._node = node
        self._market = market
        self._addresses = addresses
        self._weth = addresses.tokens[market.weth]
        self._placed = {ETH, self._weth}
        self._writes: list[tuple[str, list[Any]]] = []

    async def install(self, deployment: Deployment) -> None:
        """Write Uniswap, with WETH moved to the recording's address for it, and the player contract."""
        old, new = deployment.addresses["weth"], self._weth
        code = {at: runtime.replace(old[2:], new[2:]) for at, runtime in deployment.code.items()}
        storage = dict(deployment.storage)
        code[new], storage[new] = code.pop(old), storage.pop(old)
        await Deployment(deployment.addresses, code, storage).install(self._node)
        uniswap = [deployment.addresses["v4_pool_manager"], deployment.addresses["v4_state_view"]]
        await self._place(PLAYER, "Player", ["address", "address"], uniswap)
        self._writes.append(("anvil_setBalance", [self._weth, hex(_LARGE_BALANCE << 32)]))
        self._fund(PLAYER, ETH)
        self._fund(PLAYER, self._weth)

    async def prepare(self, played: PlayedPool) -> list[Transaction]:
        """Place all that a new pool needs, and return the calls that finish the work."""
        pool, source, calls = played.pool, played.recorded.pool, list[Transaction]()
        for asset, at in ((source.token0, pool.token0), (source.token1, pool.token1)):
            if at not in (ETH, self._weth):
                token = self._market.token_at[asset]
                if at not in self._placed:
                    await self._place_token(token, at)
                calls += _taxes(token, at, played.holder)
            if isinstance(played, PlayedPair):
                slot = abi.mapping_slot(PLAYER, abi.mapping_slot(pool.id, self._balances_slot(at) + 1))
                self._store(at, slot, 2**256 - 1)
            elif isinstance(played, PlayedCurve):
                self._fund(pool.id, at)
        if isinstance(played, PlayedCurve):
            types = ["address", "address", "uint256", "uint256", "uint256"]
            await self._place(pool.id, "RecordedCurve", types, [pool.token1, pool.token0, *played.terms])
        if pool.hooks not in self._placed:
            await self._place(pool.hooks, "RecordedHook", ["address"], [played.holder])
        if len(self._writes) >= _WRITES_AT_ONCE:
            await self.flush()
        return calls

    async def flush(self) -> None:
        """Send what has been prepared to the node."""
        if self._writes:
            await self._node.call_in_any_order(self._writes)
            self._writes = []

    async def _place_token(self, token: RecordedToken, at: Address) -> None:
        name, symbol = self._addresses.names(token)
        design = (0, token.decimals, 0, ETH, ETH, 0, 0, 0)
        await self._place(
            at, "Token", [DESIGN, "bytes", "bytes"], [design, _text(name, 1024), _text(symbol, 128)]
        )
        self._fund(PLAYER, at)

    async def _place(self, at: Address, contract: str, types: list[str], arguments: list[Any]) -> None:
        creation = bytecode(contract) + abi.encode(types, arguments)
        request = {"from": PLAYER, "data": f"0x{creation.hex()}", "gas": hex(BLOCK_GAS)}
        self._writes.append(("anvil_setCode", [at, await self._node.call("eth_call", request, "latest")]))
        self._placed.add(at)

    def _fund(self, holder: Address, asset: Address) -> None:
        if asset == ETH:
            self._writes.append(("anvil_setBalance", [holder, hex(_LARGE_BALANCE)]))
        else:
            self._store(asset, abi.mapping_slot(holder, self._balances_slot(asset)), _LARGE_BALANCE)

    def _balances_slot(self, asset: Address) -> int:
        """The allowances are in the next slot."""
        return _WETH_BALANCES_SLOT if asset == self._weth else 0

    def _store(self, contract: Address, slot: int, value: int) -> None:
        self._writes.append(("anvil_setStorageAt", [contract, abi.word(slot), abi.word(value)]))


def _taxes(token: RecordedToken, at: Address, holder: Address) -> Iterator[Transaction]:
    settings = TokenSettings(
        buy_tax_bps=token.buy_tax_bps or 0,
        sell_tax_bps=token.sell_tax_bps or 0,
        unsellable=token.sellable is False,
    )
    if word := settings_word(settings):
        yield call(at, "configure(uint256)", word)
        yield call(at, "addMarket(address)", holder)


def _text(text: str, most_bytes: int) -> bytes:
    """What a view of a string returns."""
    return abi.encode(["bytes"], [text.encode(errors="replace")[:most_bytes]])
