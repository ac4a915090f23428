"""Takes each setup's snapshots: what it holds after a turn, and what the listed tokens then sell for."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from fractions import Fraction
from typing import NamedTuple

from canonical import Json
from chain.errors import MarketOutageError, StateLostError
from chain.gathering import gather_list
from chain.memo import Memoized
from chain.priority import Priority, priority
from chain.simulate.reference import ReferenceSale, ReferenceSales
from chain.values import Block
from chain.wallet import Wallet
from prereg.snapshots import LEAST_PEERS
from referee.clock import FifoLock, Group, Lockstep
from referee.core.text import clean
from referee.store import queries
from referee.store.tables import SnapshotQuotesRow, SnapshotRow
from referee.window.context import WindowContext, faults_as_outages
from referee.window.run import Run

REFERENCE_SHARE = Fraction(1, 10)
"""Of the stake: what each quoted amount is worth at the token's last known price."""
LIQUIDITY_SHARE = Fraction(1, 100)
"""Of a listed token's liquidity, at most. A larger sale damps its growth, which would lend others a lead."""
YIELD_S = 20
"""A snapshot's block is fixed, so its quotes wait this long, at most, for other setups' orders to land."""


class _Listed(NamedTuple):
    price_wei: Fraction
    """For one unit."""
    liquidity_wei: Fraction


@dataclass(eq=False, slots=True)
class _Copies:
    """One setup's runs, and how far its snapshots have got."""

    runs: list[Run]
    lock: FifoLock
    turn: int = 0
    """The latest turn that has a snapshot."""
    unquoted: dict[int, list[SnapshotRow]] = field(default_factory=dict)
    starts: list[Json] = field(default_factory=list)
    """The quotes that began the open interval."""


class Snapshots:
    """Exams and trials have none. Nor have mined fills, with which a run moves the prices itself."""

    def __init__(self, context: WindowContext, tasks: Group, rounds: float) -> None:
        """A failed call is retried for `rounds` times the profile's patience."""
        self._context, self._tasks, self._clock, access = context, tasks, context.clock, context.access
        self._rounds = 0 if context.clock.virtual else rounds
        self._sales = ReferenceSales(access.network, access.market, halvings=context.rules.halvings)
        self._listed = Memoized(self._read_listed, size=4)
        self._quoting = Lockstep(virtual=context.clock.virtual)
        self._setups: list[_Copies] = []
        self._trading: list[asyncio.Task[None]] = []

    async def load(self) -> None:
        context, by_setup = self._context, defaultdict(list)
        for run in context.runs if context.plan.purpose == "window" and not context.access.mined else ():
            by_setup[run.row.role, run.row.name, run.row.setup_id].append(run)
        self._setups = [_Copies(runs, FifoLock(self._clock)) for runs in by_setup.values()]
        owners = {run.id: copies for copies in self._setups for run in copies.runs}
        for quotes in await context.store.select(SnapshotQuotesRow, window_id=context.id):
            owners[quotes.run_id].turn, owners[quotes.run_id].starts = quotes.turn, quotes.starts
        quoted = {copies: copies.turn for copies in self._setups}
        for row in await context.store.select(SnapshotRow, window_id=context.id):
            if row.turn > quoted[copies := owners[row.run_id]]:
                copies.unquoted.setdefault(row.turn, []).append(row)
                copies.turn = max(copies.turn, row.turn)

    def follow(self, turn: int, trading: Mapping[str, asyncio.Task[None]]) -> None:
        """Take each setup's snapshot of a turn once the tasks of its runs, given by run id, have ended."""
        self._trading = list(trading.values())
        for copies in self._setups:
            waiting = [trading[run.id] for run in copies.runs if run.id in trading]
            self._tasks.spawn(self._after_turn(copies, turn, waiting))

    async def close(self, block: Block | None) -> None:
        """Finish every snapshot. Without a closing block, the open intervals are left with no end."""
        await self._tasks.join()
        for copies in self._setups if block else ():
            self._tasks.spawn(self._take(copies, self._context.rules.turns + 1, block))
        await self._tasks.join()

    async def _after_turn(self, copies: _Copies, turn: int, waiting: Iterable[asyncio.Task[None]]) -> None:
        for task in waiting:
            await self._clock.wait(task)
        if self._clock.now() < self._context.closes_at and any(turn in run.woken for run in copies.runs):
            if self._clock.virtual:
                # A standing order that lands at this same instant is then always in the book.
                await self._clock.sleep_until(self._clock.now() + timedelta(microseconds=1))
            await self._take(copies, turn, None)

    async def _take(self, copies: _Copies, turn: int, closing: Block | None) -> None:
        wallets = {run.id: run.wallet for run in copies.runs}
        try:
            block = await self._store_books(copies, turn, closing) if turn > copies.turn else None
        except MarketOutageError as error:
            await self._drop(copies, turn, str(error))
            return
        if self._trading and not self._clock.virtual:
            await asyncio.wait(self._trading, timeout=YIELD_S)
        async with copies.lock.hold():
            for due in sorted(due for due in copies.unquoted if due <= turn):
                await self._settle(copies, copies.unquoted.pop(due), wallets, block if due == turn else None)

    async def _store_books(self, copies: _Copies, turn: int, closing: Block | None) -> Block | None:
        """The books are read before the block is chosen, so that none is ahead of it."""
        context, books = self._context, {run.id: run.book for run in copies.runs}
        earliest = max(max(run.woken_on, run.filled_on) for run in copies.runs)

        async def head() -> Block:
            if (block := await context.access.head()).number < earliest:
                raise MarketOutageError(f"the head has gone back to block {block.number}")
            return block

        with priority(Priority.MARK):
            block = closing or await context.access.retry_outages(head, min(self._rounds, 1))
        if turn <= copies.turn or block.time > context.closes_at.timestamp():
            return None
        time = min(self._clock.now(), context.closes_at).replace(microsecond=0)
        rows = [
            SnapshotRow(
                run_id=run_id,
                turn=turn,
                closing=closing is not None,
                time=time,
                block=block.number,
                block_hash=block.hash,
                ledger_rows=book.rows,
                holdings=[
                    {"token": token, "amount": str(one.amount), "cost_wei": str(one.cost_wei)}
                    for token, one in sorted(book.holdings.items())
                ],
            )
            for run_id, book in books.items()
        ]
        copies.turn = turn
        await context.store.append(*rows)
        copies.unquoted[turn] = rows
        return block

    async def _settle(
        self, copies: _Copies, books: list[SnapshotRow], wallets: Mapping[str, Wallet], block: Block | None
    ) -> None:
        """Store all of a snapshot's quotes, or none of them."""
        try:
            with faults_as_outages("a snapshot could not be quoted", window=self._context.id):
                async with self._quoting.step():
                    row = await self._context.access.retry_outages(
                        lambda: self._quote(copies, books, wallets, block), self._rounds
                    )
        except MarketOutageError as error:
            await self._drop(copies, books[0].turn, str(error))
        else:
            await self._context.store.append(row)
            copies.starts = row.starts

    async def _drop(self, copies: _Copies, turn: int, cause: str) -> None:
        message = f"snapshot {turn} of {copies.runs[0].row.name} is dropped: {cause}"
        await self._context.incident("snapshot_dropped", message)

    async def _quote(
        self, copies: _Copies, books: list[SnapshotRow], wallets: Mapping[str, Wallet], known: Block | None
    ) -> SnapshotQuotesRow:
        access, first = self._context.access, books[0]
        listed = await self._listed(first.turn)
        amounts = self._amounts(copies, books, listed)
        ending = [one for one in copies.starts if int(one["proceeds_wei"])]
        if not (amounts or ending):
            return SnapshotQuotesRow(run_id=copies.runs[0].id, turn=first.turn, starts=[], ends=[], stuck=[])
        block = known or await access.network.block(first.block)
        await access.market.sync(block)

        async def start(token: str, amount: int) -> Json:
            found = await self._sales.quote(token, amount, block)
            word = {"word": str(found.word)} if found.word != found.amount else {}
            return _stored(token, amount, found) | word | {"listed": token in listed}

        async def end(began: Json) -> Json:
            found = await self._sales.quote_again(
                began["token"], int(began.get("word") or began["amount"]), block
            )
            return _stored(began["token"], int(began["amount"]), found)

        async def stuck_of(book: SnapshotRow) -> set[str]:
            held = {one["token"]: int(one["amount"]) for one in book.holdings}
            return await self._sales.stuck(wallets[book.run_id], held, block)

        sales = await gather_list(*(start(*one) for one in amounts.items()), *map(end, ending))
        stuck = await gather_list(*map(stuck_of, books))
        # State is read by block number, so check that the block with this number has not been replaced.
        if await access.network.has_changed(first.block, first.block_hash):
            raise StateLostError(f"block {first.block} has left the node's chain")
        return SnapshotQuotesRow(
            run_id=copies.runs[0].id,
            turn=first.turn,
            starts=sales[: len(amounts)],
            ends=sales[len(amounts) :],
            stuck=sorted({token for tokens in stuck for token in tokens}),
        )

    def _amounts(
        self, copies: _Copies, books: list[SnapshotRow], listed: Mapping[str, _Listed]
    ) -> dict[str, int]:
        """The reference amount of each listed or held token. None is quoted if nothing could be scored."""
        holdings = [one for book in books for one in book.holdings]
        forecast = any(books[0].turn in run.forecast_turns for run in copies.runs)
        if not (forecast or (holdings and len(listed) >= LEAST_PEERS)):
            return {}
        assert self._context.opening is not None
        worth_wei = REFERENCE_SHARE * self._context.opening.stake_wei
        # A token's last known price is the list's, else the last snapshot's, else what was paid for it.
        known = [
            *((one["token"], Fraction(int(one["cost_wei"]), int(one["amount"]))) for one in holdings),
            *((one["token"], Fraction(one["price_wei"])) for one in copies.starts),
            *((token, one.price_wei) for token, one in listed.items()),
        ]
        prices = {token: price for token, price in known if price}
        held = {one["token"]: int(one["amount"]) for one in holdings}
        worths = dict.fromkeys(held, worth_wei) | {
            token: min(worth_wei, LIQUIDITY_SHARE * one.liquidity_wei) for token, one in listed.items()
        }
        amounts = {token: max(1, int(worths[token] / prices[token])) for token in worths if token in prices}
        return dict(sorted((held | amounts).items()))

    async def _read_listed(self, turn: int) -> dict[str, _Listed]:
        tokens = await self._context.store.read(queries.listed_tokens, self._context.id, turn)
        return {
            one["address"]: _Listed(
                Fraction(one["price_eth"] or 0) * 10**18 / 10 ** one["decimals"],
                Fraction(one["liquidity_eth"]) * 10**18,
            )
            for one in tokens
        }


def _stored(token: str, wanted: int, sale: ReferenceSale) -> Json:
    return {
        "token": token,
        "amount": str(sale.amount or wanted),
        "proceeds_wei": str(sale.proceeds_wei),
        "price_wei": repr(float(sale.price_wei)),
    } | ({"note": clean(sale.note)} if sale.note else {})
