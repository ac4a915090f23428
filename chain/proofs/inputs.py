"""What a simulation needs that no Merkle proof covers. It is recorded once, and then taken on trust."""

import json
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import astuple
from itertools import groupby
from typing import Any, NamedTuple, Self

from eth_hash.auto import keccak

from chain.aggregators import Aggregators
from chain.errors import NoRouteError, ProofError
from chain.profiles import Profile
from chain.scan import PoolHistory
from chain.trades import AggregatorOffer, Route, Trade
from chain.values import Address, Block, Pool
from chain.venues import PoolEvent

_BLOCKS_IN_PART = 512
"""A pool's events are stored in parts that span this many blocks, so that later proofs share most of them."""


class Inputs:
    """Answers by their questions. Each answer is a list of parts, which are stored by hash as code is."""

    def __init__(self, hashes: Mapping[str, Sequence[str]], parts: MutableMapping[bytes, bytes]) -> None:
        self.hashes, self._parts = dict(hashes), parts

    def put(self, question: str, answer: Sequence[Any]) -> None:
        texts = [json.dumps(part, separators=(",", ":")).encode() for part in answer]
        self._parts.update({keccak(text): text for text in texts})
        self.hashes[question] = [keccak(text).hex() for text in texts]

    def stored(self, question: str) -> list[Any]:
        try:
            return [json.loads(self._parts[bytes.fromhex(one)]) for one in self.hashes[question]]
        except KeyError:
            raise ProofError(f"the proof lacks the input `{question}`") from None


class PoolLogs(NamedTuple):
    """A digest of one pool's events after a block, with which a node's logs can be compared."""

    pool: Pool
    since_block: int
    digest: bytes

    @classmethod
    def of(cls, pool: Pool, since_block: int, events: Sequence[PoolEvent]) -> Self:
        """Not all nodes give a log's time, and a fork's events may be decoded under either venue's name."""
        plain = [event._replace(time=0, venue=pool.venue) for event in events]
        return cls(pool, since_block, keccak(json.dumps(plain).encode()))


class RecordedPools:
    """Pools and their events, which come from logs. With no `source`, only stored answers are given."""

    def __init__(self, inputs: Inputs, source: PoolHistory | None) -> None:
        self._inputs, self._source = inputs, source
        self.read: list[PoolLogs] = []

    async def pools_of(self, token: Address, block: Block) -> Sequence[Pool]:
        question = f"pools of {token}"
        if self._source and question not in self._inputs.hashes:
            pools = await self._source.pools_of(token, block)
            self._inputs.put(question, [[astuple(pool) for pool in pools]])
        return [Pool(*pool) for pool in self._inputs.stored(question)[0]]

    async def swaps(self, pool: Pool, since_block: int, block: Block) -> Sequence[PoolEvent]:
        question = f"events of {pool.id} after {since_block}"
        if self._source and question not in self._inputs.hashes:
            found = await self._source.swaps(pool, since_block, block)
            parts = groupby(found, lambda event: event.block // _BLOCKS_IN_PART)
            self._inputs.put(question, [list(part) for _, part in parts])
        events = [PoolEvent(*event) for part in self._inputs.stored(question) for event in part]
        if not self._source:
            self.read.append(PoolLogs.of(pool, since_block, events))
        return events


class RecordedOffers(Aggregators):
    """Aggregators' offers. Their transactions are simulated, but which ones they offered is not proved."""

    def __init__(self, inputs: Inputs, source: Aggregators | None) -> None:
        self._inputs, self._source = inputs, source

    async def offer(self, wallet: Address, trade: Trade) -> AggregatorOffer:
        question = f"offer to {trade.side} {trade.amount_in} of {trade.token}"
        if self._source and question not in self._inputs.hashes:
            try:
                route = Route(offer=await self._source.offer(wallet, trade))
            except NoRouteError:
                route = Route()
            self._inputs.put(question, [route.to_json()])
        if (offer := Route.from_json(self._inputs.stored(question)[0]).offer) is None:
            raise NoRouteError(f"no route trades {trade.token}")
        return offer


def no_offers(profile: Profile) -> Aggregators:
    """For a result with no proof, which therefore has no record of what aggregators offered."""
    if profile.aggregators:
        return RecordedOffers(Inputs({}, {}), None)
    return Aggregators(profile.chain_id, ())
