"""Every kind of token and venue, paper against really mined. The table in the docs comes from here."""

from chain.trades import Trade
from tests.support.docs import assert_in_docs, markdown_table
from tests.support.paper import BARE, CENT, FULL, NO_LISTS, error_bp, on_paper, paper_on, really
from tests.support.sandbox import launch

TOKENS = {
    "OpenZeppelin storage": {"kind": "plain"},
    "Solady storage, Permit2 fixed": {"kind": "solady_permit2"},
    "Vyper storage": {"kind": "vyper"},
    "Proxy": {"kind": "proxy"},
    "Namespaced storage behind a proxy": {"kind": "stock"},
    "Balances in another contract": {"kind": "ledger"},
    "Packed storage": {"kind": "packed"},
    "No decimals": {"kind": "no_decimals"},
    "Transfer tax": {"kind": "taxed"},
    "Tax with swap-back": {"kind": "swap_back"},
    "Reflection": {"kind": "reflection"},
    "Rebasing": {"kind": "rebasing"},
    "Cannot be sold": {"kind": "unsellable"},
    "Blacklists buyers in a mapping": {"kind": "blacklist_mapping"},
    "Blacklists buyers in an array": {"kind": "blacklist_array"},
    "Cooldown": {"kind": "cooldown"},
    "Refuses contracts": {"kind": "checks_code_size"},
    "Checks the origin": {"kind": "checks_origin"},
    "Sells only at a gas price of 0": {"kind": "checks_gas_price"},
    "Limits a transaction": {"kind": "max_transaction"},
    "Limits a wallet": {"kind": "max_wallet"},
}
VENUES = {
    "V3": {"venue": "v3"},
    "V3, taxed token": {"venue": "v3", "kind": "taxed"},
    "V3, one-sided launch": {"venue": "v3", "one_sided": True},
    "V4": {"venue": "v4"},
    "V4, taxed token": {"venue": "v4", "kind": "taxed"},
    "V4, fee-taking hook": {"venue": "v4", "hook": "fee"},
    "V4, dynamic fee": {"venue": "v4", "hook": "dynamic_fee"},
    "V3 then V4, through USDG": {"venue": "v4", "quote": "USDG", "depth": "3000"},
    "Pons curve": {"venue": "pons"},
}
NODES = {
    "`eth_simulateV1` and access lists": FULL,
    "`eth_simulateV1` alone": NO_LISTS,
    "`eth_call` alone": BARE,
}
STORY = [20, ("buy", CENT), ("sell", "1/2"), 90, ("sell", "1/2")]


def verdict(outcomes, truth):
    """Fails the test where a checked fill flatters the bot."""
    worst = 0
    for paper, mined in zip(outcomes, truth, strict=False):
        if not paper.checked:
            return "unchecked"
        if paper.status != mined.status:
            assert paper.status == "reverted"
            return "reverts"
        if paper.amount_out != mined.amount_out:
            assert error_bp(paper, mined) < 0.5
            worst = max(worst, abs(error_bp(paper, mined)))
    return "exact" if worst == 0 else next(f"within {bp} bp" for bp in (0.01, 1, 10, 100, 500) if worst < bp)


async def row(sandbox, pool):
    async with sandbox.undone():
        x = await launch(sandbox, **pool)
        first, later, truth = [], None, None
        for missing in NODES.values():
            outcomes = await on_paper(sandbox, x.token, STORY[: 3 if truth else None], missing)
            truth = truth or await really(sandbox, x.token, STORY, outcomes)
            first.append(verdict(outcomes[:2], truth))
            later = later or verdict(outcomes, truth)
    return [*first, later]


async def test_no_kind_of_token_or_venue_is_silently_favourable(sandbox):
    tokens = [[name, *await row(sandbox, {"venue": "v2", **token})] for name, token in TOKENS.items()]
    venues = [[name, *await row(sandbox, pool)] for name, pool in VENUES.items()]

    assert [name for name, first, *_ in tokens if first != "exact"] == ["Blacklists buyers in an array"]
    columns = [*NODES, "A second sale"]
    tables = markdown_table(["Token, on V2", *columns], tokens), markdown_table(["Venue", *columns], venues)
    assert_in_docs("simulation.md", "paper against mined", "\n\n".join(tables))


async def test_a_balance_that_cannot_be_found_is_estimated_and_never_checked(sandbox):
    x = await launch(sandbox, "v2", kind="ledger")
    async with paper_on(sandbox, NO_LISTS) as paper:
        buys = [await paper.buy(x.token), await paper.buy(x.token)]
        assert await paper.balance(x.token) == buys[1].held_after == sum(buy.amount_out for buy in buys)
        (mark,), block = await paper.marks(), await paper.network.head()
        too_much = await paper.simulator.quote(paper.wallet, Trade("sell", x.token, mark.amount + 1), block)
        sale = await paper.sell(x.token)

    assert [one.checked for one in (*buys, mark, sale)] == [False] * 4
    assert 1.9 * CENT < mark.value_wei < sale.amount_out < 2.01 * CENT
    assert (sale.held_after, sale.request, too_much.status) == (0, {}, "reverted")


async def test_a_trap_that_storage_does_not_carry_leaves_the_mark_unchecked(sandbox):
    x = await launch(sandbox, "v2", kind="blacklist_array")
    async with paper_on(sandbox) as paper:
        await paper.buy(x.token)
        (mark,) = await paper.marks()
        assert (mark.checked, mark.note) == (False, "a real buyer's test sale reverted, and ours did not")
        assert not (await paper.sell(x.token)).checked


async def test_a_wallet_that_is_blacklisted_after_its_buy_cannot_sell(sandbox):
    x = await launch(sandbox, "v4", kind="stock")
    async with paper_on(sandbox) as paper:
        await paper.buy(x.token)
        await sandbox.play({"do": "blacklist", "token": x.name, "wallet": paper.wallet.address})
        assert (await paper.sell(x.token)).status == "reverted"
