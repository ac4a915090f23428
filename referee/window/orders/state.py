"""One order's state: the fold of its events."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from referee.core.orders import Order, read_order
from referee.store.tables import OrderRow


@dataclass(eq=False)
class OrderState:
    """An order and what has happened to it."""

    row: OrderRow
    actions: list[str]
    time: datetime
    """Of its last event, or of the decision."""
    status: str | None = None
    reason: str | None = None
    detail: dict[str, Any] = field(default_factory=dict)
    """Its events' details, the later over the earlier."""
    fill: dict[str, Any] = field(default_factory=dict)
    """Its fill, as the bot is told."""
    _order: Order | None = None

    @property
    def id(self) -> str:
        return self.row.order_id

    @property
    def name(self) -> str:
        """What the bot calls it."""
        return f"t{self.row.turn}-{self.row.position}"

    @property
    def order(self) -> Order:
        """Raises RefusalError if the bot's request is malformed."""
        self._order = self._order or read_order(self.row.request, self.actions)
        return self._order
