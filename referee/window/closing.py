"""Ends a window: the closing marks, then the digests that seal its runs into the record log."""

import asyncio
from collections.abc import Sequence
from functools import partial

from duckdb import DuckDBPyConnection

from chain.errors import MarketOutageError, StateLostError
from chain.priority import Priority, priority
from chain.values import Block
from prereg.markets import UNKNOWN_BEHAVIOUR
from referee.store import Store, queries
from referee.store.records import DIGEST_VERSION, append_records, run_digests, window_digest
from referee.store.rows import Row, insert
from referee.store.tables import ClosingRow, FillRow
from referee.window.context import WindowContext
from referee.window.marks import MarkRound
from referee.window.prover import Prover
from referee.window.self_dealing import flag_self_dealing
from referee.window.snapshots import Snapshots

CLOSE_ROUNDS = 12
"""The close is retried for this many times the profile's patience: about as long as a node keeps state."""


async def close(
    context: WindowContext, snapshots: Snapshots, stop_reason: str | None = None, prover: Prover | None = None
) -> None:
    """Mark every book at the closing block, or at the latest one if the window is stopped."""
    access, mark_round, late = context.access, MarkRound(context, context.rules.turns + 1), False
    rounds = 0 if stop_reason or context.clock.virtual else CLOSE_ROUNDS
    if prover:
        prover.marking = True
    with priority(Priority.FILL):
        try:
            try:
                block = await access.retry_outages(
                    access.head if stop_reason else lambda: _closing_block(context), rounds
                )
                await access.retry_outages(lambda: mark_round.value(block), rounds)
            except StateLostError:
                late, later = True, await access.retry_outages(access.head, rounds)
                await access.retry_outages(lambda: mark_round.value(later), rounds)
        except MarketOutageError as error:
            left = "no closing block was found" if mark_round.complete else "books with holdings are unvalued"
            await context.incident("market_outage", f"at the close, {left}: {error}")
    await snapshots.close(None if stop_reason or late else mark_round.block)
    await _flag_changed_blocks(context)
    await _flag_tokens_found_unknown(context)
    now = context.clock.now()
    marks = mark_round.rows(min(now, context.closes_at) if not late else now)
    if not stop_reason:
        with priority(Priority.MARK):
            await flag_self_dealing(context, marks, mark_round.block)
    closing = ClosingRow(
        window_id=context.id,
        time=now,
        state="stopped" if stop_reason else "closed",
        reason=stop_reason,
        block=mark_round.block.number if mark_round.block else None,
        block_hash=mark_round.block.hash if mark_round.block else None,
        late=late,
        no_control=not any(run.trades for run in context.runs if run.row.role == "random"),
    )
    try:
        if prover:
            await prover.prove_close(marks, stopped=bool(stop_reason))
    finally:
        # An interruption costs the proofs that are left, and not the marks.
        await seal(context.store, closing, [*marks, *(await prover.stop() if prover else ())])


async def seal(store: Store, closing: ClosingRow, marks: Sequence[Row] = ()) -> None:
    """Commit the end of a window and its digests as one."""
    await store.transact(partial(_write_seal, closing, marks))


def _write_seal(closing: ClosingRow, marks: Sequence[Row], connection: DuckDBPyConnection) -> list[Row]:
    window_id = closing.window_id
    insert(connection, [closing, *marks])
    about = {"window": window_id, "version": DIGEST_VERSION}
    runs = run_digests(connection, window_id)
    entries = [("run_closed", run_id, about | {"digest": digest}) for run_id, digest in runs.items()]
    whole = about | {"state": closing.state, "digest": window_digest(connection, window_id)}
    return [closing, *marks, *append_records(connection, [*entries, ("window_closed", window_id, whole)])]


async def _closing_block(context: WindowContext) -> Block:
    # Several blocks can share the closing second: the last is known only once a later one exists.
    closes_at = int(context.closes_at.timestamp())
    return await context.access.network.block_at(closes_at, await context.access.head_from(closes_at + 1))


async def _flag_tokens_found_unknown(context: WindowContext) -> None:
    """Record each cause of a flag once, and flag the runs that bought a token before its cause arose."""
    if not (causes := context.access.unknown_tokens):
        return
    fills = await context.store.select(FillRow, window_id=context.id)
    flagged, told = {fill.run_id for fill in fills if UNKNOWN_BEHAVIOUR in fill.flags}, set[str]()
    for fill in fills:
        pooled = (hop[side] for hop in fill.route.get("hops", ()) for side in ("token0", "token1"))
        for token in (fill.token, *pooled):
            if (cause := causes.get(token)) and (cause not in told or fill.run_id not in flagged):
                flagged.add(fill.run_id)
                told.add(cause)
                message = f"token {token} of order {fill.order_id} is flagged: {cause}"
                await context.incident(UNKNOWN_BEHAVIOUR, message, order_id=fill.order_id)


async def _flag_changed_blocks(context: WindowContext) -> None:
    """A fill whose block was replaced or dropped is flagged, and never rewritten."""
    fills = await context.store.read(queries.unflagged_fills, context.id)
    blocks = sorted({(number, block_hash) for _, number, block_hash in fills})
    outages: list[MarketOutageError] = []

    async def check(number: int, block_hash: str) -> bool:
        try:
            return await context.access.network.has_changed(number, block_hash)
        except MarketOutageError as error:
            outages.append(error)
            return False

    with priority(Priority.MARK):
        changed = await asyncio.gather(*(check(*block) for block in blocks))
    if outages:
        message = f"{len(outages)} of the fills' block hashes could not be checked again: {outages[0]}"
        await context.incident("market_outage", message)
    replaced = {block for block, has_changed in zip(blocks, changed, strict=True) if has_changed}
    for order_id, number, block_hash in fills:
        if (number, block_hash) in replaced:
            await context.incident(
                "block_changed", f"block {number} has left the node's chain", order_id=order_id
            )
