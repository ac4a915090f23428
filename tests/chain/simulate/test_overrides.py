"""Tokens that keep a narrow balance in a packed word, as USDG does."""

import pytest

from chain import abi
from chain.simulate.attempt import NOT_OVERRIDDEN
from chain.simulate.probe import PROBE_ADDRESS
from tests.support.paper import BARE, CENT, FULL, NO_LISTS, error_bp, mine, paper_on
from tests.support.sandbox import launch, read

BUY_WEI = 5 * CENT


def key_of(owner, mapping):
    return abi.keccak(abi.encode(["address", "uint256"], [owner, mapping]))


def balance_reader(mapping, width, offset):
    """Code that answers any call with `(mapping[argument] >> offset) % 2**width`."""
    load_word = f"600435 5f52 60{mapping:02x} 602052 60405f20 54"
    return "0x" + f"{load_word} 60{offset:02x}1c 7f{2**width - 1:064x}16 5f52 60205ff3".replace(" ", "")


async def test_the_sandboxs_stable_keeps_its_balance_in_the_low_64_bits_of_mapping_1(sandbox):
    stable, holder = sandbox.profile.stable, sandbox.actor("holder")
    await sandbox.call("anvil_setStorageAt", stable, key_of(holder, 1), abi.word(7 * 2**64 + 5))
    await sandbox.play({"do": "transfer", "token": "USDG", "by": "owner", "to": "holder", "amount": "1"})

    assert await read(sandbox, stable, "balanceOf(address)", holder) == [1_000_005]
    word = await sandbox.call("eth_getStorageAt", stable, key_of(holder, 1), "latest")
    assert int(word, 16) == 7 * 2**64 + 1_000_005


@pytest.mark.parametrize(
    ("width", "offset", "missing"),
    [
        *((width, offset, FULL) for width, offset in [(64, 0), (96, 0), (112, 8), (64, 128), (96, 160)]),
        *((width, offset, FULL) for width, offset in [(40, 3), (8, 100), (128, 0), (255, 0), (256, 0)]),
        (64, 0, NO_LISTS),
        (48, 77, BARE),
    ],
)
async def test_an_override_fills_much_of_a_field_of_any_width_at_any_offset(sandbox, width, offset, missing):
    token = "0x" + "70" * 20
    await sandbox.call("anvil_setCode", token, balance_reader(201, width, offset))
    # Anyone can send the probe a token, and that must not mislead the search.
    await sandbox.call("anvil_setStorageAt", token, key_of(PROBE_ADDRESS, 201), abi.word(3 << offset))
    await sandbox.play()
    async with paper_on(sandbox, missing) as paper:
        (slot,) = await paper.simulator.context(await paper.network.head()).storage.balance_override(token)

    assert slot[:2] == (token, int(key_of(PROBE_ADDRESS, 201), 16))
    assert min(2**110, 2**width // 4) <= (slot.word >> offset) % 2**width <= 2**width // 2


@pytest.mark.parametrize(
    ("pool", "missing"),
    [
        ({"venue": "pons", "depth": "5040"}, FULL),
        ({"venue": "pons", "depth": "5040"}, BARE),
        ({"venue": "v4", "depth": "3000", "one_sided": True}, FULL),
        ({"venue": "v3", "depth": "3000"}, FULL),
    ],
    ids=str,
)
async def test_three_buys_in_a_pool_quoted_in_the_stable_are_marked_at_what_they_sell_for(
    sandbox, pool, missing
):
    x = await launch(sandbox, quote="USDG", **pool)
    await sandbox.play(after=20)
    async with sandbox.undone(), paper_on(sandbox, missing) as paper:
        buys = [await paper.buy(x.token, BUY_WEI) for _ in range(3)]
        (mark,) = await paper.marks()
        sale = await paper.sell(x.token, "999/1000")
    mined = [await mine(sandbox, "buy", x.token, one.transactions) for one in buys]
    mined.append(await mine(sandbox, "sell", x.token, sale.transactions))

    # Nobody has bought in the one-sided pool, so it really holds none of the stable.
    flags = {"larger_than_pool"} if pool.get("one_sided") else set()
    assert all(one.checked for one in (*buys, sale))
    assert {flag for one in (*buys, sale) for flag in one.flags} == flags
    assert max(abs(error_bp(*pair)) for pair in zip((*buys, sale), mined, strict=True)) < 1
    assert (mark.checked, mark.note) == (True, None)
    assert mark.value_wei == pytest.approx(mined[-1].amount_out / 0.999, rel=0.002)
    assert 14.6 * CENT < mark.value_wei < 15 * CENT


@pytest.mark.parametrize("venue", ["pons", "v3"])
async def test_nothing_is_checked_that_needed_an_override_which_was_not_found(sandbox, venue):
    # Without access lists, balances that are kept in another contract cannot be found.
    quote = await launch(sandbox, "v2", kind="ledger", depth="100")
    x = await launch(sandbox, venue, quote=quote.name, depth="10000000")
    await sandbox.play(after=20)
    async with paper_on(sandbox, NO_LISTS) as paper:
        first = await paper.buy(x.token)
        (mark,) = await paper.marks()
        sale = await paper.quote("sell", x.token, first.amount_out)
        second = await paper.buy(x.token)

    assert first.checked
    assert (mark.checked, mark.note) == (False, NOT_OVERRIDDEN)
    assert sale.status == {"pons": "reverted", "v3": "filled"}[venue]
    assert sale.unchecked_reason == second.unchecked_reason == NOT_OVERRIDDEN


async def test_a_search_that_failed_while_a_token_was_broken_is_repeated(sandbox):
    x = await launch(sandbox)
    async with paper_on(sandbox) as paper:
        found = []
        for broken in ("reverts", None):
            await sandbox.play({"do": "set_token", "token": x.name, "set": {"broken": broken}}, after=300)
            storage = paper.simulator.context(await paper.network.head()).storage
            found.append(len(await storage.balance_override(x.token)))
    assert found == [0, 1]


async def test_a_script_can_tax_and_pause_the_stable(sandbox):
    def transfer(by, to, **more):
        return {"do": "transfer", "token": "USDG", "by": by, "to": to, "amount": "1"} | more

    def change(**settings):
        return {"do": "set_token", "token": "USDG", "set": settings}

    for action in (
        change(tax_bps=1000),
        transfer("owner", "alice", amount="2"),
        transfer("alice", "bob"),
        change(paused=True),
        transfer("alice", "bob", may_revert=True),
    ):
        await sandbox.play(action)
    holders = map(sandbox.actor, ("alice", "bob"))
    balances = [await read(sandbox, sandbox.profile.stable, "balanceOf(address)", one) for one in holders]
    assert balances == [[1_000_000], [900_000]]
