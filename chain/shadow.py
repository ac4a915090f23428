"""A pool as it would be with one wallet's trades and positions in it, after other people's real events.

Logs do not show what other people would have done at another price. So there are two copies of the pool.
`copies[side]` takes whichever possibility is worse for a wallet that pays in that side.
"""

from collections.abc import Sequence
from fractions import Fraction
from math import isqrt, prod
from typing import NamedTuple, Self

from chain.values import Pool
from chain.venues import PoolEvent
from chain.venues.pricing import OwnRange, Point, PoolCopy, Pricing, Swap
from chain.venues.values import MILLION
from chain.wallet import PoolMove

_LEFT_ALONE = "the wallet's position was the pool's only liquidity, and swaps against it left no log"


class Step(NamedTuple):
    """A real event, with the pool's arithmetic before and after it."""

    event: PoolEvent
    earlier: Pricing
    pricing: Pricing


class _Difference(NamedTuple):
    """The tokens by which other people's holdings in a copy differ from their real ones."""

    tokens: int = 0
    rate: Fraction = Fraction(0)
    """The largest share of a real buy by which one differed."""


class _Exposed(NamedTuple):
    """A part of one of the wallet's moves that arbitrage may yet undo. The last two are as in a PoolMove."""

    side: int
    change: Fraction
    """As a share of the root of the price."""
    arbitraged: int
    free_gap: int
    """-1 once the part beyond that gap has been dealt with."""


class Shadow(NamedTuple):
    """The two copies after some of the wallet's moves, and after all real events up to `block`."""

    block: int
    token_side: int
    """The side that is bought on the way from ETH."""
    real: Point
    copies: tuple[PoolCopy, ...]
    differences: tuple[_Difference, ...] = (_Difference(), _Difference())
    exposed: tuple[_Exposed, ...] = ()
    alone: bool = False
    """Other people have withdrawn nearly all the liquidity beside the wallet's positions."""
    doubt: str | None = None
    """Why the logs no longer tell what became of the pool."""
    undoable: tuple[int, ...] = (0, 0)
    """For each side that is paid in, the millionths of a trade's output that rest on the wallet's impact from
    before someone else's swap. A trader who aims at a price would have undone that impact."""

    def followed(self, steps: Sequence[Step], moves: Sequence[PoolMove], pool: Pool, now: Pricing) -> Self:
        """After more events and moves. A move comes after the events of its block."""
        shadow, at = self, 0
        for move in moves:
            while at < len(steps) and steps[at].event.block <= move.block:
                shadow, at = shadow._after_event(steps[at]), at + 1
            pricing = steps[at].earlier if at < len(steps) else now
            shadow = shadow.in_block(move.block, pricing).at_real(move.real or shadow.real, pricing)
            shadow = shadow._after_move(move, int(move.asset_in == pool.token1), pricing)
        for step in steps[at:]:
            shadow = shadow._after_event(step)
        return shadow

    def in_block(self, block: int, pricing: Pricing) -> Self:
        """In a later block, arbitrage may have undone the wallet's moves. It is assumed where that hurts."""
        if block <= self.block:
            return self
        doubt = _LEFT_ALONE if self.alone else self.doubt
        return self._after_arbitrage(pricing, at_any_gap=False)._replace(block=block, doubt=doubt)

    def _after_arbitrage(self, pricing: Pricing, *, at_any_gap: bool) -> Self:
        """At first it undoes only what exceeds the fees. Once others trade, any of it may exceed them."""
        if not any(at_any_gap or one.free_gap >= 0 for one in self.exposed):
            return self
        copies, real, left = list(self.copies), pricing.sqrt_price(self.real), []
        for one in self.exposed:
            price, gap = pricing.sqrt_price(copies[1 - one.side].point), MILLION + one.free_gap
            part = change = int(price * one.change)
            if not at_any_gap:
                excess = price - real * gap // MILLION if one.side else real * MILLION // gap - price
                part = max(0, min(change, excess)) if one.free_gap >= 0 else 0
                left += [one._replace(change=Fraction(change - part, price), free_gap=-1)] * (part < change)
            if part:
                moved = self._part_way(
                    price, max(price - part if one.side else price + part, 1), one.arbitraged
                )
                copies[1 - one.side] = pricing.at_price(copies[1 - one.side], moved)
        return self._replace(copies=tuple(copies), exposed=tuple(left))

    def _part_way(self, start: int, end: int, share: int) -> int:
        """The root of the price after `share` millionths of the tokens between two prices are traded."""
        if self.token_side:
            return start + (end - start) * share // MILLION
        return start * end * MILLION // (end * (MILLION - share) + start * share)

    def at_real(self, real: Point, pricing: Pricing) -> Self:
        """With the real pool in a known state. A change that no log explained counts as one event."""
        return self if real == self.real else self._after_change(real, pricing, pricing)

    def _after_event(self, step: Step) -> Self:
        event, earlier, pricing = step
        shadow, real = self.in_block(event.block, earlier), pricing.after(self.real, event)
        if event.kind == "swap":
            shadow = shadow._after_arbitrage(earlier, at_any_gap=True)
        elif event.kind == "liquidity" and (own := sum(one.liquidity for one in self.copies[0].ranges)):
            was, now = (_liquidity(earlier, self.real), _liquidity(pricing, real))
            withdrawn = now < was or event.liquidity < 0
            shadow = shadow._replace(alone=(withdrawn or self.alone) and now * MILLION < own)
        dry = event.kind == "swap" and pricing.ran_dry(event)
        return shadow._after_change(real, earlier, pricing, dry=dry)

    def _after_change(self, real: Point, earlier: Pricing, pricing: Pricing, *, dry: bool = False) -> Self:
        if (swap := pricing.swap_between(self.real, real)) is None:
            copies = (pricing.resized(self.copies[i], i, self.real, real, earlier) for i in (0, 1))
            return self._replace(real=real, copies=tuple(copies))
        taken = [self._after_swap(side, swap, pricing) for side in (0, 1)]
        after, end = [copy for copy, _ in taken], pricing.sqrt_price(real)
        for side, copy in enumerate(after if dry else ()):
            if (pricing.sqrt_price(copy.point) < end) == swap.side:
                # Its real input may have been of any size, so it may take what the wallet left in its way.
                # It is taken to have had a hundredth more, as the way back from the limit costs gas.
                goes_on = side == swap.side or _input_until(pricing, copy, swap.side, end) * 100 <= swap.paid
                after[side] = pricing.at_price(copy, end) if goes_on else copy
        prices = [pricing.sqrt_price(copy.point) for copy in after]
        undoable = max(self.undoable[0], _gap(end, prices[0])), max(self.undoable[1], _gap(prices[1], end))
        differences = taken[0][1], taken[1][1]
        return self._replace(real=real, copies=tuple(after), differences=differences, undoable=undoable)

    def _after_swap(self, side: int, swap: Swap, pricing: Pricing) -> tuple[PoolCopy, _Difference]:
        """A buyer spends the same. A seller sells the same amount, or the same share of what it bought."""
        (tokens, rate), sign = self.differences[side], 1 if side == self.token_side else -1
        if swap.side == self.token_side:
            part = min(tokens, int(swap.paid * rate)) if tokens else 0
            copy, _ = pricing.swapped(self.copies[side], swap, max(0, swap.paid + sign * part))
            return copy, _Difference(tokens - part, rate) if part < tokens else _Difference()
        copy, got = pricing.swapped(self.copies[side], swap, swap.paid)
        # Two units are rounding.
        if swap.got and (more := sign * (got - swap.got)) > 2:
            return copy, _Difference(tokens + more, max(rate, Fraction(more, swap.got)))
        return copy, self.differences[side]

    def _after_move(self, move: PoolMove, side: int, pricing: Pricing) -> Self:
        if move.position:
            own = OwnRange(*move.position)
            if not move.withdrawn:
                return self._replace(copies=tuple(pricing.deposited(copy, own) for copy in self.copies))
            index = self.index_of(own)
            return self._replace(copies=tuple(pricing.withdrawn(copy, index) for copy in self.copies))
        used, paid = self.copies[side], move.amount_in
        if move.sqrt_price:
            paid = _input_until(pricing, used, side, move.sqrt_price)
        copies = [
            pricing.swapped(copy, Swap(used.point, side, paid, move.amount_out), paid)[0]
            for copy in self.copies
        ]
        for at in (0, 1):
            if move.sqrt_price and (
                self.copies[at].point == used.point
                or abs(_input_until(pricing, copies[at], side, move.sqrt_price)) * MILLION <= paid
            ):
                copies[at] = pricing.at_price(copies[at], move.sqrt_price)
        if not move.arbitraged:
            return self._replace(copies=tuple(copies))
        was, now = (pricing.sqrt_price(one[1 - side].point) for one in (self.copies, copies))
        exposed = _Exposed(side, Fraction(abs(now - was), now), move.arbitraged, move.free_gap)
        return self._replace(copies=tuple(copies), exposed=(*self.exposed, exposed))

    def index_of(self, own: OwnRange) -> int:
        """Where each copy has this position."""
        return [one[:4] for one in self.copies[0].ranges].index(own[:4])


def _gap(low: int, high: int) -> int:
    """The millionths by which one price lies below another, given their roots."""
    return MILLION * (high**2 - low**2) // high**2 if low < high else 0


def _liquidity(pricing: Pricing, real: Point) -> int:
    """Other people's, at the real pool's price."""
    return isqrt(prod(pricing.virtual_reserves(PoolCopy(real))))


def _input_until(pricing: Pricing, copy: PoolCopy, side: int, sqrt_price: int) -> int:
    """What must be paid in on one side to take a copy to a price."""
    return pricing.changes(pricing.at_price(copy, sqrt_price))[side] - pricing.changes(copy)[side]


def steps_of(events: Sequence[PoolEvent], now: Pricing) -> list[Step]:
    """The events up to the present, with the liquidity of their time, which is found by undoing them."""
    steps = []
    for event in reversed(events):
        steps.append(Step(event, now.before(event), now))
        now = steps[-1].earlier
    return steps[::-1]
