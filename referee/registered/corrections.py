"""Corrections to wrong numbers, and how a running test adopts them without a pause."""

from collections.abc import Mapping
from pathlib import Path

from harnesses import Harness, shipped_harnesses
from harnesses.kinds.model.settings import one_spelling
from prereg.registration import Registration
from referee.registered.file import Draft
from referee.turns import load_harness

CORRECTIONS: Mapping[str, str] = {
    "narrow_balances": (
        "A wallet's own price impact is carried in pools quoted in a token that packs its balances, as USDG "
        "does, so such holdings are not marked too low. A result whose balance override fails is unchecked."
    ),
    "pools_by_depth": "A token's pools are chosen by depth, so dust pools do not hide an old launch pool.",
    "old_v4_pools": "A token's old V4 pools are searched for even if it also has a young or a traded pool.",
    "own_tax": "`token_detail` does not count a curve's creator tax or snipe tax as the token's own tax.",
    "another_chain": (
        "While a node serves another chain, holdings are unvalued instead of worth 0. A fill on a block that "
        "the chain has dropped is flagged."
    ),
    "node_charges": (
        "The L1 fee is paid once where a node counts it as gas, and a node's refund of gas is not proceeds."
    ),
    "node_errors": (
        "A node's throttle is retried, and never turns `eth_simulateV1` off. KyberSwap's answer that its "
        "filters left no pool means no route."
    ),
    "own_impact": (
        "A run's own price impact and its positions are followed through other people's real swaps, taking "
        "the worse for the run where their reaction is not known. What its trades change in a token's shared "
        "storage is carried. A fill or mark whose impact cannot be applied is unchecked, as is a position "
        "that other providers left alone in its pool."
    ),
    "cooldowns": (
        "A token's cooldown begins when the order lands, and not at the block before. A fill that would do "
        "worse by then is unchecked."
    ),
    "wallet_limits": "A withdrawal reverts if it would take the wallet past a token's limit on a holding.",
    "halted_curves": "A holding on a halted curve is marked in the pool that will open, which is shallower.",
    "self_dealing": (
        "A gain that rests on one counterparty, brief depth or a pair's surplus is flagged, and a claim must "
        "also hold without such runs. Under a `min_age`, `token_detail` shows no quote asset that fails the "
        "filters."
    ),
    "isolation": (
        "No run's calls change another's result: each fill has its own test sale, and a closing mark is "
        "never packed. A simulation shows a token the wallet's real ETH, and the block's base fee and number."
    ),
    "unsellable_stops": "A bot is told when its stop or take-profit cannot sell, and the order records it.",
    "base_blocks": "Base's profile has 0.2 s blocks, log spans of 500 and an endpoint that serves logs.",
    "model_replies": (
        "A model's reasoning is never read as its decision, and a server's wrapping of a decision is undone. "
        "Nor is JSON that a sentence only mentions a decision. A tool's null argument counts as left out."
    ),
    "newest_tokens": "`sort: newest` goes by a token's first known pool, so a new pool does not make it new.",
    "share_buys": "A buy of a share of spendable cash, such as 25%, is filled instead of refused.",
    "model_settings": "A model's settings have one spelling, and one that would not be sent is refused.",
    "model_bills": (
        "A call costs no less than its provider counts or reports. An unlisted model that was served, an "
        "unknown surcharge and a gateway's time-out are unpriced."
    ),
    "model_blame": (
        "Output that a server cannot parse, a content filter's refusal, an answer past its limit and a cut "
        "context are bot errors. An empty or broken-off answer is an outage."
    ),
    "referee_outages": (
        "A turn that the referee's machine could not start, or that a restart cut from `first-money`, is the "
        "referee's outage and not the provider's."
    ),
    "bot_limits": "A command bot is held to the machine's limits on memory and on a file's size.",
}
"""Each correction since format 1, by a name that never changes, with what it changes in a result."""

SUPERSEDED: Mapping[str, frozenset[str]] = {
    "claude-code": frozenset({"14c349b0a49ed04f52becad76ce6e39032dc0b4d7b8e93cc846c86a79258c09c"}),
    "base": frozenset({"0f854d4b070c18a4caba431023c42b35529e42db4235965675d4672ad7f19a51"}),
}
"""By the name of a shipped harness or profile, the hashes that it had before a correction edited it."""


def corrected(registered: Registration, draft: Draft) -> Registration:
    """The registration with the hashes that corrections have changed, and with no change of its author's."""
    now, setups = draft.registration, dict(registered.setups)
    for entry in draft.plan.entries:
        old, new = registered.setups.get(entry.name), now.setups[entry.name]
        if old is None:
            continue
        settings = one_spelling(old.settings) if entry.setup.harness.kind == "model" else old.settings
        if (old.model, settings) != (new.model, new.settings):
            continue
        if old.harness_sha256 in earlier_hashes(entry.setup.harness):
            setups[entry.name] = new.model_copy(update={"copies": old.copies})
    changed: dict[str, object] = {"setups": setups, "random_setup_id": now.random_setup_id}
    if registered.profile_sha256 in SUPERSEDED.get(draft.plan.network, ()):
        changed["profile_sha256"] = now.profile_sha256
    return registered.model_copy(update=changed)


def earlier_hashes(harness: Harness) -> set[str]:
    """The hashes that the same harness had before corrections."""
    found = set(harness.earlier_hashes)
    if harness.name in shipped_harnesses() and load_harness(harness.name, Path()).sha256 == harness.sha256:
        found |= SUPERSEDED.get(harness.name, set())
    return found
