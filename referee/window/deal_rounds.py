"""Plays a window's rounds of talk and deals: one at the opening, one after each turn, one at the close."""

import random
from datetime import datetime, timedelta

from canonical import Json
from chain.mined.transfers import MinedTransfer, try_transfers
from chain.values import Block
from referee.core.decisions import read_decision
from referee.core.errors import RefusalError
from referee.core.hashing import derive_seed
from referee.core.text import clean
from referee.store.tables import DealEventRow, LedgerRow
from referee.window.context import WindowContext
from referee.window.mined import send_round
from referee.window.shared.characters import answer_offers, play_script
from referee.window.shared.round import Round, RoundAccount
from referee.window.shared.settling import settle


async def play_rounds(context: WindowContext) -> None:
    """Each turn's round, once all its orders have landed. A round has the chain and the books to itself."""
    assert context.opening is not None
    rules, after_all = context.rules, timedelta(microseconds=len(context.runs) + 1)
    for turn in range(1, rules.turns + 1):
        time = context.opening.opens_at + (turn - 1) * rules.wake_every + rules.landing_delay + after_all
        if context.clock.now() <= time <= context.closes_at:
            await context.clock.sleep_until(time)
            await play_round(context, turn)


async def play_round(context: WindowContext, turn: int) -> None:
    """A round is committed whole, and only then reaches the chain. One that is stored is not played again."""
    assert context.access.mined is not None
    if turn <= context.deals.last_round:
        return
    rules, characters, now = context.rules, context.plan.characters, context.clock.now()
    runs = {run.party: run for run in context.runs}
    accounts = {}
    for party, run in runs.items():
        in_orders = {one.row.token for one in run.open.values()}
        accounts[party] = RoundAccount(
            run.id, run.funds, run.shown, in_orders, run.told.turn if run.told else 0
        )
    chain = _Chain(context, await context.access.head(), now)
    last_turn = min(turn, max(max(run.ended, default=0) for run in context.runs))
    round_ = Round(context.id, context.deals, accounts, chain, turn, last_turn, rules.turns + 1, now, [])
    order = list(runs)
    random.Random(derive_seed(context.row.seed, "deals", turn)).shuffle(order)
    for party in order if turn else ():
        if (told := runs[party].told) and told.turn == turn and told.status == "decided":
            decision = read_decision(told.reply or "", "trade", rules.max_orders, deals=True)
            await round_.act(party, decision.say, decision.deals, decision.ambition)
    for character in characters if turn <= rules.turns else ():
        await answer_offers(round_, character)
    defaulters = {one.name for one in characters if one.defaults_on_loans}
    await settle(round_, defaulters, stopped=context.stopped_at is not None and turn > rules.turns)
    if characters and turn < rules.turns:
        listed = await context.access.market.offered(rules.tokens, chain.block)
        for character in characters:
            await play_script(round_, character, listed)
    await context.store.append(*round_.rows)
    events = [row for row in round_.rows if isinstance(row, DealEventRow)]
    for run in context.runs:
        run.apply(events)
        run.apply(row for row in round_.rows if isinstance(row, LedgerRow) and row.run_id == run.id)
    await send_round(context.access.mined.sandbox, events, chain.wallets)


class _Chain:
    """The market at one round."""

    def __init__(self, context: WindowContext, block: Block, time: datetime) -> None:
        self._context, self._market, self.block, self._time = context, context.access.market, block, time
        self.wallets = {run.party: run.row.wallet for run in context.runs}
        self._transfers: list[MinedTransfer] = []

    async def price(self, token: str) -> str | None:
        rows = await self._market.with_listing(self.block, lambda listing: listing.rows([token]))
        return rows[0]["price_eth"] if rows else None

    async def decimals(self, token: str) -> int:
        if (info := await self._market.token(token, self.block)) is None:
            raise RefusalError(f"{token} does not answer as a token")
        return info.decimals

    async def transfer(self, token: str, giver: str, receiver: str, amount: int) -> Json:
        mined, info = self._context.access.mined, await self._market.token(token, self.block)
        assert mined is not None and info is not None
        transfer = MinedTransfer(token, self.wallets[giver], self.wallets[receiver], amount)
        *_, found = await try_transfers(
            mined.sandbox, [*self._transfers, transfer], int(self._time.timestamp())
        )
        if found.receiver_after - found.receiver_before < amount:
            raise RefusalError("the whole amount would not arrive: you hold less, or the token keeps some")
        self._transfers.append(transfer)
        cells = transfer._asdict() | found._asdict() | {"symbol": clean(info.symbol, 32)}
        return {key: str(value) for key, value in cells.items()} | {"decimals": info.decimals}
