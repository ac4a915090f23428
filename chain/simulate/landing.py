"""Allows for the seconds between a fill's block and its landing, on a chain whose blocks are far apart.

A fill is simulated one second after its block. It is simulated again one second after its landing, so that a
cooldown does not begin early and a time limit has not passed unseen.
"""

from dataclasses import replace

from chain.simulate import fills
from chain.simulate.attempt import Attempt, AttemptOptions, BlockContext, attempt
from chain.simulate.methods import CALL
from chain.trades import TradeOutcome
from chain.wallet import Wallet

WORSE_AT_LANDING = "the trade does worse in the second when it lands than in the second after its block"


async def at_landing(
    context: BlockContext, wallet: Wallet, tried: Attempt | None, min_out: int, late_s: int
) -> TradeOutcome | None:
    """The same trade `late_s` later. None where there is nothing to compare, or no time can pass."""
    if late_s <= 0 or not tried or tried.reason or tried.result.method == CALL:
        return None
    options = AttemptOptions(min_out, kept=True, delay_s=late_s)
    return await fills.outcome_of(
        context, wallet, await attempt(context, wallet, tried.trade, tried.route, options)
    )


def landed(outcome: TradeOutcome, later: TradeOutcome, token: str, late_s: int) -> TradeOutcome:
    """The outcome with the times that the token writes at the landing. Unchecked if the trade does worse."""
    wallet, held = outcome.wallet, outcome.wallet.holdings[token]
    if later.reason or fills.is_more(outcome.amount_out, later.amount_out):
        doubt = outcome.unchecked_reason or WORSE_AT_LANDING
        held = replace(held, doubt=held.doubt or doubt)
        return replace(outcome, wallet=wallet.after({token: held}), unchecked_reason=doubt)
    words = {slot[:2]: slot for slot in later.wallet.holdings[token].slots}
    same_balance = later.held_after == outcome.held_after

    def is_later(word: int, other: int) -> bool:
        """With another balance, as under a tax that falls, only a word that moved with the clock is taken."""
        shifted, rest = divmod(other - word, late_s)
        return same_balance or (shifted > 0 and not rest and shifted.bit_count() == 1)

    slots = tuple(
        other if (other := words.get(slot[:2])) and is_later(slot.word, other.word) else slot
        for slot in held.slots
    )
    if token in wallet.shared:
        owns = {word[:2]: word.own for word in later.wallet.shared.get(token, ())}
        shared = tuple(
            word._replace(own=own) if is_later(word.own, own := owns.get(word[:2], word.own)) else word
            for word in wallet.shared[token]
        )
        wallet = replace(wallet, shared={**wallet.shared, token: shared})
    return replace(outcome, wallet=wallet.after({token: replace(held, slots=slots)}))
