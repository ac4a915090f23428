"""Answers one run's tool calls. No tool can see another run."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from chain.priority import Priority, priority
from chain.recording.model import UNKNOWN_TOKEN
from chain.values import Block
from harnesses import tools
from referee.core import triggers
from referee.core.book import Book
from referee.core.checks import Funds
from referee.core.orders import Buy, Sell, read_order
from referee.core.text import clean
from referee.core.tools import ToolReply
from referee.core.units import format_units
from referee.market.tools import answer as answer_from_market
from referee.plan import Plan
from referee.window.context import WindowContext
from referee.window.orders.simulated import ProjectedAccount, label_of
from referee.window.orders.swaps import executable_price, trade_of
from referee.window.run import Run
from referee.window.views import show_book, show_orders

SHARED_FOR = timedelta(seconds=30)


async def answer_tool(
    context: WindowContext, run: Run, preview: Book | None, name: str, arguments: BaseModel
) -> ToolReply:
    """`preview` stands in for the book before the opening."""
    if own := answer_own_tool(context.plan, run, preview, arguments):
        return own
    access = context.access
    with priority(Priority.TOOL):
        if isinstance(arguments, tools.QuoteArguments):
            block = await access.head()
            await access.market.sync(block)
            return await _quote(context, run, _funds(run, preview), arguments, block)
        block = await _shared_block(context)
        reply = await answer_from_market(
            access.market, access.simulator, arguments, context.rules.tokens, block
        )
        if (
            isinstance(arguments, tools.TokenDetailArguments)
            and "sellable" in reply.body
            and access.unknown_tokens.get(arguments.token) == UNKNOWN_TOKEN
        ):
            # The test sale was of a stand-in, which shows nothing about the recorded token.
            unknown = dict.fromkeys(("sellable", "buy_tax_bps", "sell_tax_bps"))
            caveat = {"caveat": f"Fills in this token are flagged: {UNKNOWN_TOKEN}."}
            return ToolReply(reply.body | unknown | caveat, reply.shown)
        return reply


def answer_own_tool(plan: Plan, run: Run, preview: Book | None, arguments: BaseModel) -> ToolReply | None:
    """The reply of a tool that reads the run alone. None if the tool needs the market."""
    if isinstance(arguments, tools.BookArguments):
        return ToolReply(show_book(run, _funds(run, preview)))
    if isinstance(arguments, tools.HistoryArguments):
        if plan.trial and plan.trial.notes_only:
            return ToolReply({"error": "No history is kept here. You have your book and your notes."})
        return ToolReply({"orders": show_orders(list(run.order_states.values())[-arguments.limit :])})
    return None


def _funds(run: Run, preview: Book | None) -> Funds:
    return Funds(preview, run.gas_reserve_wei) if preview else run.funds


async def _shared_block(context: WindowContext) -> Block:
    """Reading the market at a new block takes many requests, so runs share one.

    It changes at fixed times after the wake, so it does not depend on which run asked first.
    """
    now, access = context.clock.now(), context.access
    # After a restart the last wake's block is not known, and the times count from 1970.
    woken, block = context.shown_block or (datetime.fromtimestamp(0, UTC), None)
    since = now - (now - woken) % SHARED_FOR

    async def then() -> Block:
        return await access.network.block_at(since.timestamp(), await access.head())

    if block is None or since != woken:
        block = await context.tool_blocks.get(since, then)
    await context.access.market.sync(block)
    return block


async def _quote(
    context: WindowContext, run: Run, funds: Funds, arguments: tools.QuoteArguments, block: Block
) -> ToolReply:
    """Nothing in the reply counts as shown: the address came from the bot, perhaps from a stranger's text."""
    order = read_order(arguments.model_dump(), ["buy", "sell"])
    assert isinstance(order, Buy | Sell)
    trade = await trade_of(context, run, order, replace(ProjectedAccount.of(run), funds=funds), block)
    quote = await context.swaps.quote(run.wallet, trade, block)
    body = {"action": trade.side, "token": trade.token, "block": block.number, "venue": quote.route.venue}
    body |= {"gas_eth": format_units(quote.gas_wei), "checked": quote.checked}
    if (price := executable_price(trade, quote)) is None:
        return ToolReply(body | {"status": "reverted", "untrusted": {"revert": clean(quote.reason or "")}})
    decimals = (await label_of(context.access, run, trade.token, block)).decimals
    buys = trade.side == "buy"
    filled = {
        "status": "filled",
        "eth": format_units(quote.amount_in if buys else quote.amount_out),
        "amount": format_units(quote.amount_out if buys else quote.amount_in, decimals),
        "price_eth": triggers.price_text(price, decimals),
        "costs": dict(quote.costs),
    }
    return ToolReply(body | filled)
