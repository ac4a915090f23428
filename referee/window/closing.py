"""Ends a window: the closing marks, then the digests that seal its runs into the chain of records."""

import asyncio
from collections.abc import Sequence

from duckdb import DuckDBPyConnection

from chain.errors import MarketOutageError, StateLostError
from chain.priority import Priority, priority
from chain.values import Block
from prereg.markets import UNKNOWN_BEHAVIOUR
from referee.store import Store
from referee.store.records import DIGEST_VERSION, OF_WINDOW, extend_chain, run_digests, window_digest
from referee.store.rows import Row, insert
from referee.store.tables import ClosingRow, FillRow, MarkRow
from referee.window.marks import Marking
from referee.window.stage import Stage

CLOSE_ROUNDS = 12
"""The close is retried for this many times the profile's patience: about as long as a node keeps state."""


async def close(stage: Stage, stop_reason: str | None = None) -> None:
    """Mark every book at the closing block, or at the latest one if the window is stopped."""
    arena, marking, late = stage.arena, Marking(stage, stage.rules.turns + 1), False
    rounds = 0 if stop_reason or stage.clock.virtual else CLOSE_ROUNDS
    with priority(Priority.FILL):
        try:
            try:
                block = await arena.patiently(
                    arena.head if stop_reason else lambda: _closing_block(stage), rounds
                )
                await arena.patiently(lambda: marking.value(block), rounds)
            except StateLostError:
                late, later = True, await arena.patiently(arena.head, rounds)
                await arena.patiently(lambda: marking.value(later), rounds)
        except MarketOutageError as error:
            left = "no closing block was found" if marking.complete else "books with holdings are unvalued"
            await stage.incident("market_outage", f"at the close, {left}: {error}")
    await _flag_changed_blocks(stage)
    await _flag_tokens_found_unknown(stage)
    now = stage.clock.now()
    closing = ClosingRow(
        window_id=stage.id,
        time=now,
        state="stopped" if stop_reason else "closed",
        reason=stop_reason,
        block=marking.block.number if marking.block else None,
        block_hash=marking.block.hash if marking.block else None,
        late=late,
        no_control=not any(run.trades for run in stage.runs if run.row.role == "random"),
    )
    await seal(stage.store, closing, marking.rows(min(now, stage.closes_at) if not late else now))


async def seal(store: Store, closing: ClosingRow, marks: Sequence[MarkRow] = ()) -> None:
    """Commit the end of a window and its digests as one."""
    window_id = closing.window_id

    def write(connection: DuckDBPyConnection) -> list[Row]:
        insert(connection, [closing, *marks])
        about = {"window": window_id, "version": DIGEST_VERSION}
        runs = run_digests(connection, window_id)
        entries = [("run_closed", run_id, about | {"digest": digest}) for run_id, digest in runs.items()]
        whole = about | {"state": closing.state, "digest": window_digest(connection, window_id)}
        return [closing, *marks, *extend_chain(connection, [*entries, ("window_closed", window_id, whole)])]

    await store.transact(write)


async def _closing_block(stage: Stage) -> Block:
    # Several blocks can share the closing second: the last is known only once a later one exists.
    closes_at = int(stage.closes_at.timestamp())
    return await stage.arena.network.block_at(closes_at, await stage.arena.head_from(closes_at + 1))


async def _flag_tokens_found_unknown(stage: Stage) -> None:
    """A recording can fail to act out a token after a run has bought it, which affects the run's marks."""
    if not stage.arena.unknown_tokens:
        return
    fills = await stage.store.select(FillRow, OF_WINDOW, stage.id)
    flagged = {fill.run_id for fill in fills if UNKNOWN_BEHAVIOUR in fill.flags}
    for fill in fills:
        if fill.token in stage.arena.unknown_tokens and fill.run_id not in flagged:
            flagged.add(fill.run_id)
            message = f"after order {fill.order_id}, a pool of its token was not acted out exactly"
            await stage.incident(UNKNOWN_BEHAVIOUR, message, order_id=fill.order_id)


async def _flag_changed_blocks(stage: Stage) -> None:
    """A fill whose block was replaced or dropped is flagged, and never rewritten."""
    fills = await stage.store.read(
        lambda connection: connection.execute(
            f"SELECT order_id, block, block_hash FROM fills ANTI JOIN incidents USING (order_id) "
            f"WHERE {OF_WINDOW} ORDER BY order_id",
            [stage.id],
        ).fetchall()
    )
    blocks = sorted({(number, block_hash) for _, number, block_hash in fills})
    outages: list[MarketOutageError] = []

    async def check(number: int, block_hash: str) -> bool:
        try:
            return await stage.arena.network.has_changed(number, block_hash)
        except MarketOutageError as error:
            outages.append(error)
            return False

    with priority(Priority.MARK):
        changed = await asyncio.gather(*(check(*block) for block in blocks))
    if outages:
        message = f"{len(outages)} of the fills' block hashes could not be checked again: {outages[0]}"
        await stage.incident("market_outage", message)
    replaced = {block for block, has_changed in zip(blocks, changed, strict=True) if has_changed}
    for order_id, number, block_hash in fills:
        if (number, block_hash) in replaced:
            await stage.incident(
                "block_changed", f"block {number} has left the node's chain", order_id=order_id
            )
