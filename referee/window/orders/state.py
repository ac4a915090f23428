"""An order's events, the table of which event may follow which, and the state that they leave it in."""

from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, TypeAlias, cast, get_args

from pydantic import BaseModel, PlainSerializer, PlainValidator

from chain.positions import PositionTerms
from chain.trades import Route
from chain.values import Block
from prereg.causes import Cause, order_cause
from referee.core.orders import Order, read_order
from referee.core.text import clean
from referee.core.triggers import price_text
from referee.store.tables import OrderEventRow, OrderRow

TRANSITIONS: dict[str | None, set[str]] = {
    None: {"accepted", "refused", "outage"},
    "accepted": {"sent", "armed", "filled", "refused", "outage"},
    "armed": {"armed", "triggered", "cancelled", "expired"},
    "triggered": {"sent", "outage"},
    "sent": {"filled", "reverted", "refused", "outage"},
}
"""The events that may follow each status. None is an order with no event yet. The rest are final."""

FinalStatus: TypeAlias = Literal["filled", "reverted", "refused", "outage", "cancelled", "expired"]
FINAL = frozenset(get_args(FinalStatus))

_Digits = Annotated[int, PlainSerializer(str)]


def _from_json(kind: type[Route | PositionTerms]) -> PlainValidator:
    return PlainValidator(lambda value: value if isinstance(value, kind) else kind.from_json(value))


class SwapTerms(BaseModel, frozen=True):
    """The route and the minimum output that a quote fixed for a buy or a sale."""

    route: Annotated[Route, _from_json(Route), PlainSerializer(Route.to_json)]
    amount_in: _Digits
    quoted_out: _Digits
    min_out: _Digits

    def least_for(self, amount_in: int) -> int:
        """A share's size can differ from its quote, if an earlier order filled at another price."""
        return self.min_out * amount_in // self.amount_in


class OpeningTerms(BaseModel, frozen=True):
    """The pool and the range that a quote fixed for a new position, and the minimum output of its swap."""

    opening: Annotated[PositionTerms, _from_json(PositionTerms), PlainSerializer(PositionTerms.to_json)]
    quoted_out: _Digits
    min_out: _Digits


class ClosingTerms(BaseModel, frozen=True):
    """A position is withdrawn for whatever it holds when the order lands."""

    min_out: _Digits = 0


Terms: TypeAlias = SwapTerms | OpeningTerms | ClosingTerms

_TERMS: dict[str | None, type[Terms]] = {
    "buy": SwapTerms,
    "sell": SwapTerms,
    "open_position": OpeningTerms,
    "close_position": ClosingTerms,
}
"""The terms of each action that sends a transaction straight after it is accepted."""


@dataclass(frozen=True, slots=True)
class Accepted:
    """The order passed its checks on a block of the time `quoted_at`, and waits until `lands_at`."""

    status: ClassVar[str] = "accepted"
    quoted_at: int
    lands_at: datetime
    terms: Terms | None
    """None if landing sends no transaction, because it arms or cancels a standing order."""


class Triggered(Accepted):
    """A standing order's price was reached, and its swap waits until `lands_at`."""

    status = "triggered"


@dataclass(frozen=True, slots=True)
class Armed:
    """A standing order waits for the price `level`. A trailing stop is armed again at each new peak."""

    status: ClassVar[str] = "armed"
    level: Fraction
    decimals: int
    expires_at: datetime | None = None
    cannot_sell: bool = False
    """Its sale had no price at the latest look, so it could not have fired."""


@dataclass(frozen=True, slots=True)
class Sent:
    """The order's transaction is bound to the block on which it gets its fill."""

    status: ClassVar[str] = "sent"
    quote: Accepted
    block: Block


@dataclass(frozen=True, slots=True)
class Ended:
    """The order is over. One that was filled or reverted has no cause."""

    status: FinalStatus
    cause: Cause | None = None


OrderEvent: TypeAlias = Accepted | Armed | Sent | Ended


@dataclass(eq=False)
class OrderState:
    """An order, and where its events have left it."""

    row: OrderRow
    actions: list[str]
    time: datetime
    """The time of its last event, or of the decision if it has none."""
    last: OrderEvent | None = None
    reason: str | None = None
    fill: dict[str, Any] = field(default_factory=dict)
    """Its fill, as the bot is shown it."""

    @property
    def id(self) -> str:
        return self.row.order_id

    @property
    def name(self) -> str:
        """The name by which the bot refers to it."""
        return f"t{self.row.turn}-{self.row.position}"

    @property
    def status(self) -> str | None:
        return self.last.status if self.last else None

    @property
    def quote(self) -> Accepted | None:
        """The quote on which it is waiting to land, if it is."""
        quote = self.last.quote if isinstance(self.last, Sent) else self.last
        return quote if isinstance(quote, Accepted) else None

    @property
    def lands_at(self) -> int:
        """The Unix time at which it is to land, or 0 if it is not waiting to."""
        return int(self.quote.lands_at.timestamp()) if self.quote else 0

    @property
    def armed(self) -> Armed:
        """What an armed order is waiting for."""
        assert isinstance(self.last, Armed)
        return self.last

    @cached_property
    def order(self) -> Order:
        """Raises RefusalError if the bot's request is malformed."""
        return read_order(self.row.request, self.actions)

    def row_of(
        self, event: OrderEvent, number: int, time: datetime, reason: str | None, block: Block | None
    ) -> OrderEventRow:
        """The row that stores its next event. Raises ValueError if `TRANSITIONS` does not allow it."""
        if event.status not in TRANSITIONS.get(self.status, ()):
            raise ValueError(f"order {self.id} cannot go from {self.status} to {event.status}")
        return OrderEventRow(
            run_id=self.row.run_id,
            number=number,
            order_id=self.id,
            time=time,
            event=event.status,
            reason=reason and clean(reason, 400),
            block=block.number if block else None,
            detail=_detail(event),
            cause=event.cause if isinstance(event, Ended) else None,
        )

    def apply(self, row: OrderEventRow) -> None:
        """Take in an event that has been committed."""
        self.last, self.reason, self.time = self._read(row), row.reason, row.time

    def _read(self, row: OrderEventRow) -> OrderEvent:
        detail = row.detail or {}
        match row.event, self.last:
            case "accepted" | "triggered", _:
                kind = Accepted if row.event == "accepted" else Triggered
                model = _TERMS.get(self.row.action) if kind is Accepted else SwapTerms
                terms = model.model_validate(detail) if model else None
                return kind(detail["quoted_at"], datetime.fromisoformat(detail["lands_at"]), terms)
            case "armed", Armed() as armed:
                return Armed(
                    Fraction(detail["level"]), armed.decimals, armed.expires_at, "cannot_sell" in detail
                )
            case "armed", _:
                expires_at = datetime.fromisoformat(text) if (text := detail.get("expires_at")) else None
                return Armed(Fraction(detail["level"]), detail["decimals"], expires_at)
            case "sent", Accepted() as quote:
                block = detail["landing"]
                return Sent(quote, Block(**block | {"base_fee_wei": int(block["base_fee_wei"])}))
        return Ended(cast(FinalStatus, row.event), order_cause(row.event, row.reason, row.cause))


def level_detail(level: Fraction, decimals: int) -> dict[str, Any]:
    return {"level": str(level), "level_eth": price_text(level, decimals), "decimals": decimals}


def _detail(event: OrderEvent) -> dict[str, Any] | None:
    match event:
        case Accepted(quoted_at, lands_at, terms):
            timing = {"quoted_at": quoted_at, "lands_at": lands_at.isoformat()}
            return timing | (terms.model_dump() if terms else {})
        case Armed(level, decimals, expires_at, cannot_sell):
            expiry = {"expires_at": expires_at.isoformat()} if expires_at else {}
            return level_detail(level, decimals) | expiry | ({"cannot_sell": True} if cannot_sell else {})
        case Sent(_, block):
            header = {"hash": block.hash, "number": block.number, "time": block.time}
            return {"landing": header | {"base_fee_wei": str(block.base_fee_wei)}}
    return None
