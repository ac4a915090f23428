"""Deploys Uniswap and our launchpad once, with web3, and keeps the resulting state in the cache."""

import asyncio
import gzip
import hashlib
import json
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chain import abi
from chain.sandbox import contracts, packages
from chain.sandbox.errors import SandboxError
from chain.sandbox.node import BASE_FEE_WEI, Node, start_node
from chain.values import ETH, Address

ADMIN: Address = "0x" + "ad" * 20
"""Deploys and owns the factories."""

_PERMIT2 = "0x000000000022d473030f116ddee9f6b43ac78ba3"
# V4 reads a hook's permissions from the last 14 bits of its address.
_HOOKS = {
    "pons_hook": "0x" + "b1" * 18 + "2044",  # beforeInitialize, afterSwap and its returned delta
    "fee_hook": "0x" + "b2" * 18 + "2044",
    "dynamic_fee_hook": "0x" + "b3" * 18 + "2080",  # beforeInitialize, beforeSwap
}
_DEPLOY_GAS = 20_000_000


@dataclass(frozen=True, slots=True)
class Deployment:
    """The contracts that every sandbox starts with."""

    addresses: dict[str, Address]
    code: dict[Address, str]
    storage: dict[Address, dict[str, str]]

    async def install(self, node: Node) -> None:
        """Write them into an empty chain's genesis state."""
        calls: list[tuple[str, list[Any]]] = [("anvil_setCode", [*entry]) for entry in self.code.items()]
        for address, slots in self.storage.items():
            calls += [("anvil_setStorageAt", [address, slot, abi.word(slots[slot])]) for slot in slots]
        await node.call_in_any_order(calls)


async def load_deployment() -> Deployment:
    """From the cache, unless a package, one of our contracts or this file has changed."""
    sources = [Path(__file__), *sorted(contracts.FOLDER.glob("*.hex"))]
    content = repr(packages.UNISWAP).encode() + b"".join(source.read_bytes() for source in sources)
    path = packages.cache_folder() / f"deployment-{hashlib.sha256(content).hexdigest()[:16]}.json"
    try:
        return Deployment(**json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        deployment = await _build()
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as work:
            draft = Path(work) / path.name
            draft.write_text(json.dumps({key: getattr(deployment, key) for key in Deployment.__slots__}))
            draft.replace(path)
    except OSError as error:
        raise packages.unwritable_cache(error) from None
    return deployment


async def _build() -> Deployment:
    _, *fetched = await asyncio.gather(
        asyncio.to_thread(packages.anvil),
        *(asyncio.to_thread(packages.fetch, package) for package in packages.UNISWAP),
    )
    files = {name: path for found in fetched if isinstance(found, dict) for name, path in found.items()}
    async with start_node(genesis_time=0, kept_blocks=8) as node:
        await node.call("evm_setAutomine", True)
        await node.call("anvil_setBalance", ADMIN, hex(10**24))
        deployer = _Deployer(node, files)
        try:
            addresses = await deployer.deploy_all()
        finally:
            await deployer.web3.provider.disconnect()
        dump = json.loads(gzip.decompress(abi.to_bytes(await node.call("anvil_dumpState"))))
    accounts = {address: dump["accounts"][address] for address in addresses.values()}
    return Deployment(
        addresses,
        code={address: account["code"] for address, account in accounts.items()},
        storage={address: account["storage"] for address, account in accounts.items()},
    )


class _Deployer:
    def __init__(self, node: Node, files: dict[str, Path]) -> None:
        limit = sys.getrecursionlimit()
        from web3 import AsyncHTTPProvider, AsyncWeb3

        # The import lifts the limit so far that a stranger's deeply nested JSON would crash the interpreter.
        sys.setrecursionlimit(limit)
        self.web3 = AsyncWeb3(AsyncHTTPProvider(node.url, exception_retry_configuration=None))
        self._checksum = AsyncWeb3.to_checksum_address
        self._admin = self._checksum(ADMIN)
        self._node = node
        self._files = files

    async def deploy_all(self) -> dict[str, Address]:
        """Deploy everything, and return the addresses by name."""
        permit2 = self._checksum(_PERMIT2)
        runtime = re.findall(r'hex"(\w+)"', self._files["DeployPermit2.sol"].read_text())[0]
        await self._node.call("anvil_setCode", permit2, f"0x{runtime}")
        weth = await self._uniswap("WETH9")
        v2 = await self._uniswap("UniswapV2Factory", self._admin)
        v3 = await self._uniswap("UniswapV3Factory")
        v4 = await self._uniswap("PoolManager", self._admin)
        # The zero address stands for what we never call: the NFT descriptors and a bridge.
        v3_positions = await self._uniswap("NonfungiblePositionManager", v3, weth, ETH)
        v4_positions = await self._uniswap("PositionManager", v4, permit2, 300_000, ETH, weth)
        init_hashes = [abi.keccak(self._artifact(name)[1]) for name in ("UniswapV2Pair", "UniswapV3Pool")]
        router_settings = (permit2, weth, v2, v3, *init_hashes, v4, v3_positions, v4_positions, ETH)
        await self._send({"to": v3, "data": abi.calldata("enableFeeAmount(uint24,int24)", 100, 1)})
        await self._send({"to": v4, "data": abi.calldata("setProtocolFeeController(address)", ADMIN)})

        hook = await self.web3.eth.get_code(await self._own("Hook", v4))
        for address in _HOOKS.values():
            await self._node.call("anvil_setCode", address, hook.to_0x_hex())
        addresses = {
            "weth": weth,
            "permit2": permit2,
            "universal_router": await self._uniswap("UniversalRouter", router_settings),
            "v2_factory": v2,
            "v2_router": await self._uniswap("UniswapV2Router02", v2, weth),
            "v3_factory": v3,
            "v3_quoter": await self._uniswap("QuoterV2", v3, weth),
            "v3_position_manager": v3_positions,
            "v4_pool_manager": v4,
            "v4_quoter": await self._uniswap("V4Quoter", v4),
            "v4_state_view": await self._uniswap("StateView", v4),
            "v4_position_manager": v4_positions,
            "pons_factory": await self._own("Factory", v4, _HOOKS["pons_hook"]),
            "ledger": await self._own("Ledger"),
        }
        return {name: address.lower() for name, address in (addresses | _HOOKS).items()}

    def _artifact(self, name: str) -> tuple[Any, str]:
        artifact = json.loads(self._files[f"{name}.json"].read_bytes())
        code = artifact["bytecode"]
        return artifact["abi"], code["object"] if isinstance(code, dict) else code

    async def _uniswap(self, name: str, *arguments: Any) -> Any:
        interface, code = self._artifact(name)
        constructor = self.web3.eth.contract(abi=interface, bytecode=code).constructor(*arguments)
        return await self._send({"data": constructor.data_in_transaction})

    async def _own(self, name: str, *addresses: str) -> Any:
        code = contracts.bytecode(name) + abi.encode(["address"] * len(addresses), addresses)
        return await self._send({"data": code})

    async def _send(self, fields: Any) -> Any:
        """Mine a transaction, and return the address of the contract that it made."""
        common = {"from": self._admin, "gas": _DEPLOY_GAS, "gasPrice": BASE_FEE_WEI}
        sent = await self.web3.eth.send_transaction(common | fields)
        receipt = await self.web3.eth.wait_for_transaction_receipt(sent, poll_latency=0.01)
        if not receipt["status"]:
            raise SandboxError(f"a deployment reverted; delete {packages.cache_folder()} and try again")
        return receipt["contractAddress"]
