"""A book: the sum of a run's ledger, the entries that a fill adds to it, and its value."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, TypeAlias

Account: TypeAlias = Literal["cash", "unchecked", "tokens", "position"]


@dataclass(frozen=True, slots=True)
class LedgerEntry:
    """One signed change to one account."""

    kind: str
    account: Account
    token: str | None
    amount: int
    checked: bool = True
    position: str | None = None
    """Whose liquidity it is, in the position account."""


@dataclass(frozen=True, slots=True)
class Holding:
    amount: int = 0
    cost_wei: int = 0
    """What was paid for the tokens still held, gas apart."""
    cap_wei: int | None = None
    """After an unchecked buy: the most that the holding may still return in the headline."""

    def headline(self, wei: int) -> int:
        return wei if self.cap_wei is None else min(wei, self.cap_wei)


class Amounts(Protocol):
    """What a book needs to know of a simulated swap, fresh or stored."""

    @property
    def status(self) -> str: ...
    @property
    def checked(self) -> bool: ...
    @property
    def amount_in(self) -> int: ...
    @property
    def amount_out(self) -> int: ...
    @property
    def gas_wei(self) -> int: ...
    @property
    def held_before(self) -> int: ...
    @property
    def held_after(self) -> int: ...


@dataclass(frozen=True, slots=True)
class Worth:
    """What selling one holding or position would bring, less gas."""

    asset: str
    """A token's address, or a position's name."""
    value_wei: int
    checked: bool


@dataclass(frozen=True, slots=True)
class BookValue:
    """A book's two values: the headline, without unchecked amounts, and the value with every fill."""

    headline_wei: int
    every_fill_wei: int


@dataclass(frozen=True, slots=True)
class Book:
    cash_wei: int = 0
    unchecked_wei: int = 0
    """Unchecked proceeds. They count only in the every-fill value, and cannot be spent."""
    holdings: Mapping[str, Holding] = field(default_factory=dict)
    positions: Mapping[str, int] = field(default_factory=dict)
    """Liquidity, by the position's name."""
    rows: int = 0
    """How many ledger entries have been applied to it."""

    @property
    def assets(self) -> list[str]:
        """All that a mark must price."""
        return [*self.holdings, *self.positions]

    def held(self, token: str) -> int:
        return self.holdings.get(token, Holding()).amount

    def after(self, entries: Iterable[LedgerEntry]) -> "Book":
        """The book with these entries added. Raises ValueError if an account would go negative."""
        cash, unchecked, rows = self.cash_wei, self.unchecked_wei, self.rows
        holdings, positions = dict(self.holdings), dict(self.positions)
        for entry in entries:
            rows, left = rows + 1, 0
            cash += entry.amount if entry.account == "cash" else 0
            unchecked += entry.amount if entry.account == "unchecked" else 0
            if entry.position is not None:
                left = positions[entry.position] = positions.get(entry.position, 0) + entry.amount
                if not left:
                    del positions[entry.position]
            elif entry.token is not None:
                holdings[entry.token] = _moved(holdings.get(entry.token, Holding()), entry)
                if not (left := holdings[entry.token].amount):
                    del holdings[entry.token]
            if min(cash, unchecked, left) < 0:
                raise ValueError(f"ledger row {rows} takes the {entry.account} account below zero")
        return Book(cash, unchecked, holdings, positions, rows)

    def entries(
        self, action: str, token: str, fill: Amounts, position: Mapping[str, Any] | None = None
    ) -> list[LedgerEntry]:
        """The ledger entries of one fill. Gas comes first: it is paid from cash, never from proceeds.

        `position` has the `name` and `liquidity` of the position that the fill opens or closes.
        """
        found = [LedgerEntry("gas", "cash", None, -fill.gas_wei, fill.checked)]
        if fill.status != "filled":
            return [entry for entry in found if entry.amount]

        def add(kind: str, account: Account, amount: int, of: str | None = token) -> None:
            found.append(LedgerEntry(kind, account, of, amount, fill.checked))

        add("rebase", "tokens", fill.held_before - self.held(token))
        gained = fill.held_after - fill.held_before
        if position is not None:
            opening = action == "open_position"
            liquidity = int(position["liquidity"]) * (1 if opening else -1)
            found.append(LedgerEntry(action, "position", token, liquidity, fill.checked, position["name"]))
            # This ETH is the position's cost or return, not that of any holding of the token.
            wei = -fill.amount_in if opening else fill.amount_out
            add(action, "cash" if fill.checked else "unchecked", wei, None)
            add(action, "tokens", gained)
        elif action == "buy":
            add("buy", "tokens", fill.amount_out)
            add("buy", "cash", -fill.amount_in)
            add("rebase", "tokens", gained - fill.amount_out)
        else:
            counted = self.holdings.get(token, Holding()).headline(fill.amount_out) if fill.checked else 0
            add("sell", "cash", counted)
            add("sell", "unchecked", fill.amount_out - counted)
            # A token may keep or return part of a sale, so the holding is set to its reported balance.
            add("sell", "tokens", gained)
        return [entry for entry in found if entry.amount]

    def value(self, worths: Iterable[Worth]) -> BookValue:
        """Cash plus every asset. An asset with no worth given is an error, never a zero."""
        by_asset = {worth.asset: worth for worth in worths}
        headline, every_fill = self.cash_wei, self.cash_wei + self.unchecked_wei
        for asset in self.assets:
            wei = max(by_asset[asset].value_wei, 0)
            every_fill += wei
            headline += self.holdings.get(asset, Holding()).headline(wei) if by_asset[asset].checked else 0
        return BookValue(headline, every_fill)


def worths_of(holdings: Sequence[dict[str, Any]], column: str) -> list[Worth] | None:
    """A mark's assets, by one of their values. None if any is unvalued."""
    if any(one.get(column) is None for one in holdings):
        return None
    return [Worth(one.get("position", one["token"]), int(one[column]), one["checked"]) for one in holdings]


def _moved(holding: Holding, entry: LedgerEntry) -> Holding:
    if entry.account == "tokens":
        amount, cost = holding.amount + entry.amount, holding.cost_wei
        if entry.kind in ("sell", "swap") and entry.amount < 0 < holding.amount:
            cost = cost * amount // holding.amount
        return replace(holding, amount=amount, cost_wei=cost)
    if entry.account != "cash":
        return holding
    cap = holding.cost_wei if holding.cap_wei is None and not entry.checked else holding.cap_wei
    return replace(
        holding,
        cost_wei=holding.cost_wei + max(-entry.amount, 0),
        cap_wei=None if cap is None else cap - entry.amount,
    )
