"""A book: the fold of a run's ledger, the entries that a fill adds to it, and its value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol, TypeAlias

Account: TypeAlias = Literal["cash", "unchecked", "tokens"]


@dataclass(frozen=True, slots=True)
class Entry:
    """One signed change to one account."""

    kind: str
    account: Account
    token: str | None
    amount: int
    checked: bool = True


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
    """What selling one holding would bring, less gas."""

    token: str
    value_wei: int
    checked: bool


@dataclass(frozen=True, slots=True)
class Value:
    """The two lines."""

    headline_wei: int
    every_fill_wei: int


@dataclass(frozen=True, slots=True)
class Book:
    cash_wei: int = 0
    unchecked_wei: int = 0
    """Proceeds that count only in the second line, and cannot be spent."""
    holdings: Mapping[str, Holding] = field(default_factory=dict)
    rows: int = 0
    """How many entries it is the fold of."""

    def held(self, token: str) -> int:
        return self.holdings.get(token, Holding()).amount

    def after(self, entries: Iterable[Entry]) -> "Book":
        """The book with these entries added. Raises ValueError if an account would go negative."""
        cash, unchecked, holdings, rows = self.cash_wei, self.unchecked_wei, dict(self.holdings), self.rows
        for entry in entries:
            rows += 1
            cash += entry.amount if entry.account == "cash" else 0
            unchecked += entry.amount if entry.account == "unchecked" else 0
            holding = Holding()
            if entry.token is not None:
                holding = holdings[entry.token] = _moved(holdings.get(entry.token, holding), entry)
                if not holding.amount:
                    del holdings[entry.token]
            if min(cash, unchecked, holding.amount) < 0:
                raise ValueError(f"ledger row {rows} takes the {entry.account} account below zero")
        return Book(cash, unchecked, holdings, rows)

    def entries(self, side: str, token: str, fill: Amounts) -> list[Entry]:
        """The ledger entries of one swap. Gas comes first: it is paid from cash, never from proceeds."""
        found = [Entry("gas", "cash", None, -fill.gas_wei, fill.checked)]
        if fill.status != "filled":
            return [entry for entry in found if entry.amount]

        def add(kind: str, account: Account, amount: int) -> None:
            found.append(Entry(kind, account, token, amount, fill.checked))

        add("rebase", "tokens", fill.held_before - self.held(token))
        if side == "buy":
            add("buy", "tokens", fill.amount_out)
            add("buy", "cash", -fill.amount_in)
            add("rebase", "tokens", fill.held_after - fill.held_before - fill.amount_out)
        else:
            counted = self.holdings.get(token, Holding()).headline(fill.amount_out) if fill.checked else 0
            add("sell", "cash", counted)
            add("sell", "unchecked", fill.amount_out - counted)
            # A token may keep back or hand back part of a sale; its own balance has the last word.
            add("sell", "tokens", fill.held_after - fill.held_before)
        return [entry for entry in found if entry.amount]

    def value(self, worths: Iterable[Worth]) -> Value:
        """Cash plus every holding. A holding with no worth given is an error, never a zero."""
        by_token = {worth.token: worth for worth in worths}
        headline, every_fill = self.cash_wei, self.cash_wei + self.unchecked_wei
        for token, holding in self.holdings.items():
            worth = by_token[token]
            every_fill += max(worth.value_wei, 0)
            headline += holding.headline(max(worth.value_wei, 0)) if worth.checked else 0
        return Value(headline, every_fill)


def _moved(holding: Holding, entry: Entry) -> Holding:
    if entry.account == "tokens":
        amount, cost = holding.amount + entry.amount, holding.cost_wei
        if entry.kind == "sell" and entry.amount < 0 < holding.amount:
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
