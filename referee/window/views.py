"""What a bot is shown: the part of a turn that runs share, and its own book and results."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from canonical import Json
from chain.positions import Position
from chain.values import Block
from referee.core import triggers
from referee.core.book import Book, Holding
from referee.core.checks import Funds
from referee.core.decisions import Phase, decision_schema
from referee.core.hashing import digest
from referee.core.rules import Rules
from referee.core.rules_text import describe_rules
from referee.core.units import format_units
from referee.store.tables import ViewRow
from referee.window.context import WindowContext
from referee.window.orders.state import OrderState
from referee.window.run import Run


@dataclass(frozen=True, slots=True)
class MarketView:
    """The market at one wake."""

    turn: int
    block: Block
    tokens: frozenset[str]
    gas_reserve_wei: int
    views: dict[tuple[str, ...], ViewRow]
    """By the actions that a run may use."""

    @property
    def phase(self) -> Phase:
        return _phase(self.turn)


async def view_market(context: WindowContext, turn: int, time: datetime) -> MarketView:
    """Read the market once for all runs, and store what they will be shown."""
    access, rules = context.access, context.rules
    block = await access.head()
    await access.market.sync(block)
    tokens = await access.market.offered(rules.tokens, block)
    context.shown_block = time, block
    gas_reserve_wei = await access.simulator.gas_reserve_wei(block)
    views = {}
    for actions in {tuple(run.actions) for run in context.runs}:
        body = {
            "phase": _phase(turn),
            "turn": turn,
            "turns_left": rules.turns - turn,
            "time": f"{time:%Y-%m-%dT%H:%M:%SZ}",
            "block": block.number,
            **offer(rules, turn, list(actions), tokens),
        }
        if trial := context.plan.trial:
            body["brief"] = trial.briefs[turn - 1]
        views[actions] = ViewRow(window_id=context.id, view_sha256=digest(body), body=body)
    new = [view for view in views.values() if view.view_sha256 not in context.views]
    await context.store.append(*new)
    context.views.update(view.view_sha256 for view in new)
    return MarketView(turn, block, frozenset(token["address"] for token in tokens), gas_reserve_wei, views)


def offer(rules: Rules, turn: int, actions: list[str], tokens: list[Json]) -> Json:
    """The part of a turn that says what a bot with these actions may do."""
    return {
        "rules": rules.model_dump(mode="json") | {"text": describe_rules(rules, actions)},
        "tokens": tokens,
        "decision_schema": decision_schema(
            _phase(turn), actions, rules.max_orders, ask_forecasts=rules.ask_forecasts, deals=rules.deals
        ),
    }


def show_book(run: Run, funds: Funds) -> Json:
    book = funds.book
    shown = {
        "eth": format_units(book.cash_wei),
        "spendable_eth": format_units(funds.spendable_wei),
        "gas_reserve_eth": format_units(funds.gas_reserve_wei),
        **show_assets(run, book),
        "standing_orders": [_standing(state) for state in run.armed],
    }
    return shown | ({"unchecked_eth": format_units(book.unchecked_wei)} if book.unchecked_wei else {})


def show_assets(run: Run, book: Book) -> Json:
    """The holdings and positions. The run keeps them, so that a wake need not wait for this work."""
    kept = run.shown_assets
    if not (kept and kept[0] is book and kept[1] is run.mark):
        kept = run.shown_assets = book, run.mark, _assets(run, book)
    return kept[2]


def _assets(run: Run, book: Book) -> Json:
    """A holding's value is the last mark's; null if it could not be valued or has changed since."""
    mark = run.mark
    current = mark.holdings if mark and mark.ledger_rows == book.rows else []
    marked = {one.get("position", one["token"]): one for one in current}

    def asset(name: str, token: str) -> Json:
        label, last, holding = run.labels[token], marked.get(name, {}), book.holdings.get(name, Holding())
        worth = last.get("value_wei")
        counted = worth and (holding.headline(int(worth)) if last["checked"] else 0)
        return {
            "token": token,
            "value_eth": None if counted is None else format_units(counted),
            "untrusted": {"symbol": label.symbol},
        }

    holdings = [
        asset(token, token)
        | {
            "amount": format_units(
                int(marked.get(token, {}).get("amount", one.amount)), run.labels[token].decimals
            ),
            "cost_eth": format_units(one.cost_wei),
            "entry_price_eth": triggers.price_text(triggers.entry_price(one), run.labels[token].decimals),
        }
        for token, one in book.holdings.items()
    ]
    positions = [
        asset(name, one.token) | _position(name, one, run.labels[one.token].decimals, marked.get(name, {}))
        for name, one in run.positions.items()
    ]
    return {"holdings": holdings, "positions": positions}


def show_results(run: Run) -> list[Json]:
    """What has happened since the last turn that reached the bot."""
    told = run.told
    if told is None:
        return []
    since = run.woken[told.turn]
    news = (one for one in run.order_states.values() if one.row.turn >= told.turn or one.time > since)
    failed = told.status == "bot_error"
    error = [{"turn": told.turn, "status": told.status, "error": told.error, "reason": told.message}] * failed
    if told.forecasts_refused:
        error.append({"turn": told.turn, "status": "forecasts_refused", "reason": told.forecasts_refused})
    return error + show_orders(news)


def show_orders(states: Iterable[OrderState]) -> list[Json]:
    found = []
    for state in states:
        row = state.row
        shown = {"order": state.name, "turn": row.turn, "action": row.action, "token": row.token}
        shown |= {"status": state.status or "accepted", "reason": state.reason}
        if state.status == "reverted":  # A token writes its own revert message.
            shown |= {"reason": "the transaction reverted", "untrusted": {"revert": state.reason}}
        found.append(shown | state.fill)
    return found


def _position(name: str, position: Position, decimals: int, marked: Json) -> Json:
    lower, upper = (triggers.price_text(bound, decimals) for bound in position.bounds)
    earned = marked.get("fees_earned_wei")
    return {
        "position": name,
        "pool": position.pool.id,
        "lower_eth": lower,
        "upper_eth": upper,
        "fees_earned_eth": earned and format_units(int(earned)),
    }


def _standing(state: OrderState) -> Json:
    armed = state.armed
    level = "peak_eth" if state.row.action == "trailing_stop" else "price_eth"
    given = {key: value for key, value in state.row.request.items() if key in ("amount", "eth", "drop")}
    return {
        "order": state.name,
        "action": state.row.action,
        "token": state.row.token,
        **given,
        level: triggers.price_text(armed.level, armed.decimals),
        "expires_at": armed.expires_at and armed.expires_at.isoformat(),
    }


def _phase(turn: int) -> Phase:
    return "trade" if turn else "research"
