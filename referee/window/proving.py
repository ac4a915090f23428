"""Makes the proof of one fill or closing mark, and checks one."""

from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, MutableMapping

from chain.errors import ProofError
from chain.memo import Memo
from chain.profiles import Profile
from chain.proofs.fetching import StateFetcher
from chain.proofs.header import EncodedHeader
from chain.proofs.inputs import Inputs, PoolLogs, RecordedOffers, RecordedPools
from chain.proofs.local import LocalNetwork, Upstream
from chain.proofs.state import ProvedState, StateKey
from chain.simulate import Simulator
from referee.market_access import MarketAccess
from referee.store.tables import FillRow, ProofRow, WindowRow
from referee.window.rebuilding import Difference, ToRebuild

_PROFILE = "profile"
"""A private sandbox's window has no profile of its own, so its proofs hold one."""
_BLOCKS_KEPT, _TOKENS_KEPT = 16, 500


class ProofMaker:
    """Simulates on the local EVM, and fetches whatever state that reads."""

    def __init__(self, window: WindowRow, access: MarketAccess, turn: Callable[[], Awaitable[None]]) -> None:
        self._window, self._access, self._turn = window, access, turn
        self._code: dict[bytes, bytes] = {}
        self._fetchers, self._usual_keys = Memo(_BLOCKS_KEPT), Memo(_TOKENS_KEPT)

    async def make(self, result: ToRebuild) -> tuple[ProofRow, dict[bytes, bytes]]:
        """The proof and its parts. Raises ChainError unless the local EVM gives exactly what is stored."""
        row, network = result.row, self._access.network
        assert row.block is not None and row.block_hash
        number, block_hash, profile = row.block, row.block_hash, network.profile
        fetcher = await self._fetchers.get(block_hash, lambda: self._fetcher(number, block_hash))
        # What a token's last proof read is fetched at once, which saves most of the rounds of finding it.
        tokens = [row.token] if isinstance(row, FillRow) else [one["token"] for one in row.holdings]
        usual: list[set[StateKey]] = [self._usual_keys.peek(token) or set() for token in tokens]
        await fetcher.fetch(set().union(*usual))
        state, block = fetcher.state, fetcher.state.header.block
        # L1 gas takes a request for each simulation, and is often 0, so it is asked for only if it is needed.
        for asks_l1_gas in (False, True)[: 1 + (profile.l1_fee == "arbitrum")]:
            parts: dict[bytes, bytes] = {}
            inputs = Inputs({}, parts)
            upstream = Upstream(network, fetcher.fetch, self._turn, asks_l1_gas)
            local = LocalNetwork(profile, state, inputs, upstream)
            pools = RecordedPools(inputs, self._access.market)
            offers = RecordedOffers(inputs, self._access.simulator.aggregators)
            found = await result.difference(Simulator(local, pools, aggregators=offers), pools, block)
            if not found:
                break
        else:
            assert found
            raise ProofError(f"the local EVM gives another `{found.where}` than the node gave")
        if isinstance(row, FillRow):
            self._usual_keys.put(row.token, local.touched.keys)
        if self._window.profile is None:
            inputs.put(_PROFILE, [profile.with_rpc(urls=["http://127.0.0.1"]).public()])
        proof = ProofRow(
            run_id=row.run_id,
            subject=result.subject,
            header=encode(state.header.encoded),
            nodes=[encode(state.nodes[one]) for one in sorted(local.touched.nodes)],
            inputs=dict(sorted(inputs.hashes.items())),
        )
        return proof, parts | {one: self._code[one] for one in local.touched.code}

    async def _fetcher(self, number: int, block_hash: str) -> StateFetcher:
        await self._turn()
        header = await self._access.network.ask("eth_getBlockByNumber", [hex(number), False])
        return StateFetcher(
            self._access.network, EncodedHeader.from_json(header, block_hash), self._code, self._turn
        )


def header_of(proof: ProofRow, result: ToRebuild) -> EncodedHeader:
    """Raises ProofError unless it is that of the result's block."""
    header = EncodedHeader(decode(proof.header or ""), result.row.block_hash or "")
    if header.block.number != result.row.block:
        raise ProofError(f"the header is of block {header.block.number}, not of block {result.row.block}")
    return header


async def check_proof(
    window: WindowRow, proof: ProofRow, parts: MutableMapping[bytes, bytes], result: ToRebuild
) -> tuple[Difference | None, list[PoolLogs]]:
    """The first difference, and the events that were taken on trust. It makes no request to anyone.

    `parts` must be keyed by their true hashes. Raises ProofError.
    """
    state = ProvedState(header_of(proof, result), map(decode, proof.nodes or ()), parts)
    for node_hash in state.unlinked():
        raise ProofError(f"the trie node {node_hash.hex()} is not under the header's state root")
    inputs = Inputs(proof.inputs or {}, parts)
    for question in inputs.hashes:
        inputs.stored(question)
    profile = Profile.model_validate(window.profile or inputs.stored(_PROFILE)[0])
    pools, offers = RecordedPools(inputs, None), RecordedOffers(inputs, None)
    simulator = Simulator(LocalNetwork(profile, state, inputs), pools, aggregators=offers)
    return await result.difference(simulator, pools, state.header.block), pools.read


def encode(data: bytes) -> str:
    return b64encode(data).decode()


def decode(text: str) -> bytes:
    if encode(data := b64decode(text, validate=True)) != text:
        raise ValueError("its base64 has bits to spare")
    return data
