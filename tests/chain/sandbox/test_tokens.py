"""Each awkward token is awkward in the way that its name says."""

import pytest

from chain import abi
from chain.sandbox import TOKEN_KINDS, SandboxError
from chain.sandbox.specs import TokenSpec
from tests.support.sandbox import RealWallet, launch, read

ONE = 10**18
ERC7201 = 0x52C63247E1F47DB19D5CE0460030C497F067CA4CEBF71BA98EEADABE20BACE00
CANNOT_SELL = {"unsellable", "blacklist_mapping", "blacklist_array", "checks_gas_price"}
BROKEN = {"reverts", "burns_gas"}


async def holder(sandbox, venue="v2", **keys):
    pool, wallet = await launch(sandbox, venue, **keys), RealWallet(sandbox)
    await sandbox.play({"do": "buy", "pool": pool.name, "by": wallet.address, "spend": "0.01"})
    return pool, wallet


async def sells(sandbox, pool, wallet, amount="all", after=1):
    before = await wallet.balance(pool.token)
    sale = {"do": "sell", "pool": pool.name, "by": wallet.address, "amount": amount, "may_revert": True}
    await sandbox.play(sale, after=after)
    return await wallet.balance(pool.token) < before


def hashed(*words):
    return abi.keccak(b"".join(abi.to_bytes(abi.word(word)) for word in words))


@pytest.mark.parametrize("kind", [kind for kind in TOKEN_KINDS if kind not in BROKEN])
async def test_every_kind_is_bought_and_only_honeypots_cannot_be_sold(sandbox, kind):
    pool, wallet = await holder(sandbox, kind=kind)
    assert await wallet.balance(pool.token) > 0
    assert await sells(sandbox, pool, wallet, after=60) == (kind not in CANNOT_SELL)


@pytest.mark.parametrize(
    ("kind", "slot", "shift"),
    [
        ("plain", lambda owner: hashed(owner, 0), 0),
        ("proxy", lambda owner: hashed(owner, 51), 0),
        ("stock", lambda owner: hashed(owner, ERC7201), 0),
        ("vyper", lambda owner: hashed(0, owner), 0),
        ("solady", lambda owner: abi.keccak(owner + "00" * 8 + "87a211a2"), 0),
        ("packed", lambda owner: hashed(owner, 0), 64),
    ],
)
async def test_a_balance_lies_where_the_imitated_layout_keeps_it(sandbox, kind, slot, shift):
    pool, wallet = await holder(sandbox, kind=kind)
    stored = await sandbox.call("eth_getStorageAt", pool.token, slot(wallet.address), "latest")
    assert int(stored, 16) >> shift == await wallet.balance(pool.token)


async def test_a_ledger_token_keeps_no_balance_itself(sandbox):
    pool, wallet = await holder(sandbox, kind="ledger")
    assert (
        int(await sandbox.call("eth_getStorageAt", pool.token, hashed(wallet.address, 0), "latest"), 16) == 0
    )


async def test_a_fixed_permit2_allowance_cannot_be_lowered(sandbox):
    pool, wallet, permit2 = (
        await launch(sandbox, kind="solady_permit2"),
        RealWallet(sandbox),
        sandbox.profile.permit2,
    )
    assert await read(sandbox, pool.token, "allowance(address,address)", wallet.address, permit2) == [
        2**256 - 1
    ]
    assert not (await wallet.call(pool.token, "approve(address,uint256)", permit2, ONE)).ok


async def test_taxes_apply_by_direction_and_the_owner_can_change_one(sandbox):
    plain = await (one := await holder(sandbox))[1].balance(one[0].token)
    pool, wallet = await holder(sandbox, buy_tax_bps=300, sell_tax_bps=700)
    assert await wallet.balance(pool.token) == plain - plain * 300 // 10_000

    async def arrives():
        [before] = await read(sandbox, pool.token, "balanceOf(address)", pool.pool.id)
        assert await sells(sandbox, pool, wallet, "1000")
        return (await read(sandbox, pool.token, "balanceOf(address)", pool.pool.id))[0] - before

    assert await arrives() == 930 * ONE
    await sandbox.play({"do": "set_token", "token": pool.name, "set": {"tax_bps": 5000}})
    assert await arrives() == 430 * ONE


@pytest.mark.parametrize(("venue", "works"), [("v3", False), ("v4", True)])
async def test_a_taxed_token_sells_on_v4_but_not_on_v3(sandbox, venue, works):
    assert await sells(sandbox, *await holder(sandbox, venue, kind="taxed")) == works


async def test_a_swap_back_token_sells_its_tax_ahead_of_the_seller(sandbox):
    pool, wallet = await holder(sandbox, kind="swap_back")
    await sells(sandbox, pool, wallet)
    swaps = await sandbox.call("eth_getLogs", {"address": pool.pool.id})
    assert sum(log["topics"][0].startswith("0xd78ad95f") for log in swaps) == 2


async def test_balances_move_by_reflection_and_by_rebase(sandbox):
    pool, wallet = await holder(sandbox, kind="reflection", rebases=True)
    first = await wallet.balance(pool.token)
    await sandbox.play({"do": "buy", "pool": pool.name, "spend": "1"})
    second = await wallet.balance(pool.token)
    assert second > first * 1.01
    await sandbox.play({"do": "rebase", "token": pool.name, "change": "-25%"})
    assert abs(await wallet.balance(pool.token) - second * 3 // 4) <= 1
    assert await sells(sandbox, pool, wallet)


@pytest.mark.parametrize("blacklist", ["mapping", "array"])
async def test_the_owner_can_blacklist_a_holder(sandbox, blacklist):
    pool, wallet = await holder(sandbox, blacklist=blacklist)
    await sandbox.play({"do": "blacklist", "token": pool.name, "wallet": "someone else"})
    assert await sells(sandbox, pool, wallet, "10%")
    await sandbox.play({"do": "blacklist", "token": pool.name, "wallet": wallet.address})
    assert not await sells(sandbox, pool, wallet)


async def test_a_cooldown_ends(sandbox):
    pool, wallet = await holder(sandbox, cooldown=60)
    assert not await sells(sandbox, pool, wallet, after=59)
    assert await sells(sandbox, pool, wallet)


@pytest.mark.parametrize(("kind", "reason"), [("max_transaction", "transaction"), ("max_wallet", "wallet")])
async def test_limits_stop_a_large_buy(sandbox, kind, reason):
    pool = await launch(sandbox, "pons", kind=kind)
    with pytest.raises(SandboxError, match=f"{reason} too large"):
        await sandbox.play({"do": "buy", "pool": pool.name, "spend": "0.1"}, after=3)


async def test_checks_tell_a_simulation_from_a_wallet(sandbox):
    async def passes(kind, *, overrides=None, **fields):
        pool, wallet = await holder(sandbox, kind=kind)
        sale = abi.calldata("transfer(address,uint256)", pool.pool.id, 1)
        request = {"from": wallet.address, "to": pool.token, "data": sale} | fields
        try:
            await sandbox.call("eth_call", request, "latest", {wallet.address: overrides or {}})
        except SandboxError:
            return False
        return True

    assert await passes("checks_gas_price", gasPrice="0x0")
    assert not await passes("checks_gas_price", gasPrice=hex(10**9))
    assert await passes("checks_code_size")
    assert not await passes("checks_code_size", overrides={"code": "0x00"})

    curve, wallet = await launch(sandbox, "pons", kind="checks_origin"), RealWallet(sandbox)
    for recipient, works in [(wallet.address, True), (RealWallet(sandbox).address, False)]:
        buy = await wallet.call(curve.pool.id, "buy(uint256,uint256,address)", ONE, 0, recipient, wei=ONE)
        assert buy.ok == works


async def test_symbols_come_in_every_form(sandbox):
    async def symbol(form):
        token = (await launch(sandbox, symbol="MKR", symbol_form=form)).token
        request = {"to": token, "data": abi.selector("symbol()")}
        return abi.to_bytes(await sandbox.call("eth_call", request, "latest"))

    assert abi.decode(["string"], await symbol("string")) == ("MKR",)
    assert await symbol("bytes32") == b"MKR".ljust(32, b"\0")
    assert abi.decode(["bytes"], await symbol("not_utf8")) == (b"MKR\xff\xfe",)
    assert abi.decode(["string"], await symbol("long")) == ("A" * 100_000,)
    with pytest.raises(SandboxError, match="revert"):
        await symbol("missing")


async def test_the_longest_name_passes_through_a_proxy(sandbox):
    token = (await launch(sandbox, kind="proxy", name="é" * 512, symbol="S" * 128)).token
    reply = await sandbox.call("eth_call", {"to": token, "data": abi.selector("name()")}, "latest")
    assert abi.decode(["string"], reply) == ("é" * 512,)
    with pytest.raises(ValueError, match="longer than 1024 bytes"):
        TokenSpec(name="é" * 513)


@pytest.mark.parametrize("kind", sorted(BROKEN))
async def test_a_broken_token_has_a_pool_and_answers_nothing(sandbox, kind):
    pool, wallet = await launch(sandbox, kind=kind), RealWallet(sandbox)
    assert min((await read(sandbox, pool.pool.id, "getReserves()"))[:2]) == ONE
    for signature in ("symbol()", "name()", "decimals()", "totalSupply()"):
        receipt = await wallet.call(pool.token, signature)
        assert not receipt.ok
        assert (receipt.gas_used > 1_000_000) == (kind == "burns_gas")
