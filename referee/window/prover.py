"""Proves a window's fills and closing marks in the time and the requests that its trading leaves."""

import asyncio
import heapq
import importlib
import time
from base64 import b64encode
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import TYPE_CHECKING

import structlog
from duckdb import DuckDBPyConnection

from chain.errors import ChainError
from chain.priority import Priority, priority
from chain.simulate.script import SIMULATION_VERSION
from referee.core.rules import Rules
from referee.core.text import clean
from referee.store import queries
from referee.store.rows import Row
from referee.store.tables import FillRow, MarkRow, ProofPartRow, ProofRow, RunRow
from referee.window.context import WindowContext, log_fault
from referee.window.rebuilding import FillToRebuild, MarkToRebuild, ToRebuild, stored_results
from referee.window.run import Run

if TYPE_CHECKING:
    from referee.window.proving import ProofMaker

log = structlog.get_logger()

_CLOSING_S, _STOPPING_S = 300, 15
"""How long a window's seal waits for its last proofs: after a close, and after a stop."""
_AT_ONCE = 6
"""Proofs that are made side by side share their requests."""
_LONGEST_PAUSE_S, _POLL_S = 120, 0.05


class Prover:
    """A proof that cannot be had is recorded as missing. Nothing here changes a fill or a mark."""

    def __init__(self, context: WindowContext, maker: type["ProofMaker"]) -> None:
        self._context = context
        self._random = {run.id for run in context.runs if run.row.role == "random"}
        self._queue: list[tuple[bool, int, ToRebuild]] = []
        self._unfinished: dict[tuple[str, str], ToRebuild] = {}
        self._numbers, self._workers = count(), set[asyncio.Task[None]]()
        self._stored_parts: set[str] = set()
        self._storing = asyncio.Lock()
        self._writes: set[asyncio.Task[None]] = set()
        self._maker = maker(context.row, context.access, self._turn)
        self._paused_at: float | None = None
        self.marking = False
        """Whether the closing marks are being made."""

    async def start(self) -> None:
        """Take up the fills that were stored before a crash and have no proof yet."""
        context = self._context
        self._stored_parts = await context.store.read(queries.proof_part_hashes, context.id)
        traded = [run.row for run in context.runs if run.fills]
        self.add(await context.store.read(_unproved, context.id, traded, context.rules))

    def add_fill(self, run: Run, fill: FillRow) -> None:
        self.add([FillToRebuild.of(run, fill, self._context.rules)])

    def add(self, results: Iterable[ToRebuild]) -> None:
        for result in results:
            self._unfinished[result.row.run_id, result.subject] = result
            heapq.heappush(self._queue, (result.row.run_id in self._random, next(self._numbers), result))
            if len(self._workers) < _AT_ONCE:
                # A virtual clock stands still for these tasks, so the node cannot lose their state.
                self._workers.add(self._context.clock.spawn(self._work()))

    async def prove_close(self, marks: Iterable[MarkRow], *, stopped: bool) -> None:
        """Prove the closing marks, which are in the runs' order, and wait a limited time for all proofs."""
        context, self.marking = self._context, False
        for run, mark in zip(context.runs, marks, strict=True):
            self.add(MarkToRebuild.of(run, mark, context.rules))
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOPPING_S if stopped else _CLOSING_S):
                while self._workers:
                    await asyncio.wait(self._workers)

    async def stop(self) -> list[Row]:
        """Returns a row for each proof that was not made."""
        workers = list(self._workers)
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, *self._writes, return_exceptions=True)
        reason = "the window was sealed before it was made"
        return [
            ProofRow(run_id=run_id, subject=subject, missing=reason) for run_id, subject in self._unfinished
        ]

    async def _work(self) -> None:
        try:
            with priority(Priority.PROOF):
                while self._queue:
                    result = heapq.heappop(self._queue)[-1]
                    write = asyncio.create_task(self._store(*await self._prove(result)))
                    self._writes.add(write)
                    write.add_done_callback(self._writes.discard)
                    await asyncio.shield(write)
        finally:
            self._workers -= {asyncio.current_task()}
            self._paused_at = self._paused_at if self._workers else None

    async def _prove(self, result: ToRebuild) -> tuple[ProofRow, dict[bytes, bytes]]:
        run_id, subject = result.row.run_id, result.subject
        try:
            return await self._maker.make(result)
        except ChainError as error:
            reason = str(error)
        except Exception as error:
            reason = log_fault("a proof could not be made", error, run=run_id, subject=subject)
        return ProofRow(run_id=run_id, subject=subject, missing=clean(reason, 400)), {}

    async def _store(self, row: ProofRow, parts: dict[bytes, bytes]) -> None:
        async with self._storing:
            new = [
                ProofPartRow(window_id=self._context.id, keccak=key.hex(), data=b64encode(data).decode())
                for key, data in parts.items()
                if key.hex() not in self._stored_parts
            ]
            try:
                await self._context.store.append(row, *new)
            except Exception:
                log.exception("a proof could not be stored", run=row.run_id, subject=row.subject)
                return
            self._stored_parts |= {part.keccak for part in new}
            del self._unfinished[row.run_id, row.subject]

    async def _turn(self) -> None:
        """Wait while any order is on its way, unless orders have left no pause for a long time."""
        while not self._context.clock.virtual and self._trading():
            self._paused_at = self._paused_at or time.monotonic()
            if time.monotonic() - self._paused_at > _LONGEST_PAUSE_S:
                return
            await asyncio.sleep(_POLL_S)
        self._paused_at = None

    def _trading(self) -> bool:
        orders = (state for run in self._context.runs for state in run.open.values())
        return self.marking or any(state.status != "armed" for state in orders)


@asynccontextmanager
async def proving(context: WindowContext) -> AsyncIterator[Prover | None]:
    """None for a window that stores no proofs, or that an earlier version of the simulation began."""
    if not context.plan.stores_proofs or context.row.simulation != SIMULATION_VERSION:
        yield None
        return
    # The EVM takes a second to import, which neither other commands nor the event loop should wait for.
    module = await asyncio.to_thread(importlib.import_module, "referee.window.proving")
    prover = Prover(context, module.ProofMaker)
    try:
        await prover.start()
        yield prover
    finally:
        await prover.stop()


def _unproved(
    connection: DuckDBPyConnection, window_id: str, runs: list[RunRow], rules: Rules
) -> list[ToRebuild]:
    tried = queries.proof_subjects(connection, window_id)
    results = (one for run in runs for one in stored_results(connection, run, rules))
    return [one for one in results if (one.row.run_id, one.subject) not in tried]
