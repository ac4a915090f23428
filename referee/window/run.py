"""One run's state, computed from its stored rows in the same way in play and after a crash."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal

from canonical import Json
from chain.positions import Position
from chain.wallet import Wallet
from harnesses import Setup
from referee.core.book import Book, LedgerEntry
from referee.core.checks import Funds
from referee.core.deals import party_of
from referee.core.orders import StandingBuy, allowed_actions
from referee.core.rules import Rules
from referee.core.units import format_units
from referee.store.rows import Row
from referee.store.tables import (
    DealEventRow,
    FillRow,
    LedgerRow,
    MarkRow,
    ModelCallRow,
    OrderEventRow,
    OrderRow,
    RunRow,
    TurnRow,
    WakeRow,
)
from referee.window.orders.state import FINAL, OrderState

RUN_TABLES = (WakeRow, TurnRow, ModelCallRow, OrderRow, OrderEventRow, FillRow, LedgerRow, MarkRow)
"""What a run is folded from, in an order that works."""


@dataclass(frozen=True, slots=True)
class TokenLabel:
    symbol: str
    decimals: int


class Run:
    def __init__(self, row: RunRow, setup: Setup, seed: int, rules: Rules) -> None:
        self.row, self.id, self.setup, self.seed = row, row.run_id, setup, seed
        self.party = party_of(row.position)
        self.actions = allowed_actions(rules, setup.harness.manifest.actions)
        self._own_impact = rules.own_impact
        self.book = Book()
        self._wallet = Wallet(row.wallet)
        self._filled_at: datetime | None = None
        self._opened: dict[str, Position] = {}
        self.labels: dict[str, TokenLabel] = {}
        self.plan = self.notes = ""
        self.notes_turn = 0
        self.shown: set[str] = set()
        self.gas_reserve_wei = 0
        self.spent_usd = Decimal(0)
        self.woken: dict[int, datetime] = {}
        self.woken_on = 0
        """The block that its latest turn showed."""
        self.filled_on = 0
        """The block of its latest fill."""
        self.forecast_turns: set[int] = set()
        self.ended: dict[int, datetime] = {}
        self.told: TurnRow | None = None
        """The last turn that reached the bot. Its next turn shows the results since then."""
        self.order_states: dict[str, OrderState] = {}
        self.open: dict[str, OrderState] = {}
        self.mark: MarkRow | None = None
        self.shown_assets: tuple[Book, MarkRow | None, Json] | None = None
        """How a turn shows that book's assets at that mark."""
        self.events = self.fills = self.trades = 0

    @property
    def funds(self) -> Funds:
        # A standing buy's ETH is set aside from when it is armed until it ends.
        waiting = (one for one in self.open.values() if one.status in ("armed", "triggered", "sent"))
        limits = {one.id: one.order.eth for one in waiting if isinstance(one.order, StandingBuy)}
        return Funds(self.book, self.gas_reserve_wei, limits)

    @property
    def positions(self) -> dict[str, Position]:
        return {name: self._opened[name] for name in self.book.positions}

    @property
    def armed(self) -> list[OrderState]:
        return [order_state for order_state in self.open.values() if order_state.status == "armed"]

    @property
    def wallet(self) -> Wallet:
        """The wallet for an order now. Without `own_impact`, an earlier turn's impact is gone."""
        if self._own_impact or not self._filled_at or self._filled_at >= max(self.woken.values()):
            return self._funded
        return self._funded.without_impact()

    @property
    def wallet_to_mark(self) -> Wallet:
        return self._funded if self._own_impact else self._funded.without_impact()

    @property
    def _funded(self) -> Wallet:
        return replace(self._wallet, cash_wei=self.book.cash_wei)

    def apply(self, rows: Iterable[Row]) -> None:
        """Take in rows that are committed."""
        for row in rows:
            match row:
                case WakeRow():
                    self.woken[row.turn], self.woken_on = row.time, row.block
                    self.gas_reserve_wei = _gas_reserve_wei(row)
                case TurnRow():
                    self._end_turn(row)
                case ModelCallRow():
                    self.spent_usd += row.cost_usd or 0
                case OrderRow():
                    order_state = OrderState(row, self.actions, self.ended[row.turn])
                    self.order_states[row.order_id] = self.open[row.order_id] = order_state
                case OrderEventRow():
                    self._take_event(row)
                case FillRow():
                    self._take_fill(row)
                case LedgerRow():
                    self.book = self.book.after([entry_of(row)])
                case DealEventRow(transfer=dict(moved)) if moved["receiver"] == self.row.wallet:
                    self.labels[moved["token"]] = TokenLabel(moved["symbol"], moved["decimals"])
                case MarkRow():
                    self.mark = row

    def _end_turn(self, row: TurnRow) -> None:
        self.ended[row.turn] = row.time
        self.shown.update(row.shown or ())
        if row.forecasts:
            self.forecast_turns.add(row.turn)
        self.plan = self.plan if row.plan is None else row.plan
        if row.notes is not None:
            self.notes, self.notes_turn = row.notes, row.turn
        if row.status in ("decided", "bot_error"):
            self.told = row

    def _take_event(self, row: OrderEventRow) -> None:
        self.order_states[row.order_id].apply(row)
        self.events = max(self.events, row.number)
        if row.event in FINAL:
            del self.open[row.order_id]

    def _take_fill(self, row: FillRow) -> None:
        self.labels[row.token] = TokenLabel(row.symbol, row.decimals)
        self.filled_on = max(self.filled_on, row.block)
        self.trades += row.status == "filled"
        if row.number > self.fills:
            self.fills, self._wallet, self._filled_at = row.number, Wallet.from_json(row.wallet), row.time
        paid = row.action in ("buy", "open_position")
        units = row.amount_in if row.action == "sell" else max(row.held_after - row.held_before, 0)
        told = {
            "block": row.block,
            "eth": format_units(row.amount_in if paid else row.amount_out),
            "amount": format_units(units, row.decimals),
            "gas_eth": format_units(row.gas_wei),
            "checked": row.checked,
        }
        if row.position:
            told["position"] = name = row.position["name"]
            self._opened[name] = Position.from_json({k: v for k, v in row.position.items() if k != "name"})
        if earned := row.costs.get("fees_earned_wei"):
            told["fees_earned_eth"] = format_units(int(earned))
        self.order_states[row.order_id].fill = told


def _gas_reserve_wei(row: WakeRow) -> int:
    """Format 1 has no column for it, and kept it only in the book that the bot was shown."""
    stored = row.gas_reserve_wei
    return int(Decimal(row.seen["book"]["gas_reserve_eth"]).scaleb(18)) if stored is None else stored


def entry_of(row: LedgerRow) -> LedgerEntry:
    return LedgerEntry(row.kind, row.account, row.token, row.amount, row.checked, row.position)
