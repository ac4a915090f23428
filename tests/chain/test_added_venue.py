"""A venue is one module and a profile entry, and no code elsewhere tests a venue's name."""

import ast
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import vyper
import yaml

from chain import abi
from chain.doctor import examine_venue
from chain.older_pools import name_pools
from chain.profiles import VENUE_KEYS, Profile
from chain.recording.recorder import Recorder, RecordingError
from chain.scan import scan
from chain.values import Transaction
from referee.core.errors import InputError
from referee.networks import load_profile
from tests.support.fork import venue as fork_module
from tests.support.paper import BARE, CENT, FULL, mine, paper_on
from tests.support.sandbox import RealWallet, launch

ROOT = Path(__file__).parents[2]
FACTORY, ROUTER, ETH_PAIR, DOLLAR_PAIR = (abi.address(0xF04C00 + number) for number in range(4))
ENTRY = {"name": "fork", "factory": FACTORY, "router": ROUTER, "fee": 2500}


def with_venues(profile, folder, *entries):
    """The profile with these entries, read from a file as a user's is."""
    path = folder / "network.yaml"
    path.write_text(yaml.safe_dump(profile.model_dump(mode="json") | {"venues": list(entries)}))
    return load_profile(str(path))


@pytest.fixture(scope="module")
def code():
    sources = Path(fork_module.__file__).parent.glob("*.vy")
    return {
        path.stem: vyper.compile_code(path.read_text(), output_formats=["bytecode_runtime"])[
            "bytecode_runtime"
        ]
        for path in sources
    }


@pytest.fixture
async def fork(sandbox, code, tmp_path):
    """Two tokens that trade only on the fork: one against 1 WETH, the other against dollars."""
    owner, weth, dollar = RealWallet(sandbox), sandbox.tokens["WETH"], sandbox.tokens["USDG"]
    pools = [await launch(sandbox), await launch(sandbox)]
    async with sandbox.undone():
        for address, name in (
            (FACTORY, "Factory"),
            (ROUTER, "Router"),
            (ETH_PAIR, "Pair"),
            (DOLLAR_PAIR, "Pair"),
        ):
            await sandbox.call("anvil_setCode", address, code[name])
        wrapped = await owner.send(
            Transaction(weth, abi.selector("deposit()"), 10**18),
            Transaction(weth, abi.calldata("transfer(address,uint256)", ETH_PAIR, 10**18)),
            Transaction(ROUTER, abi.calldata("open(address,address)", FACTORY, weth)),
        )
        assert all(one.ok for one in wrapped)
        await sandbox.play({"do": "buy", "pool": "eth-usd", "spend": "1", "by": DOLLAR_PAIR})
        for x, pair, quote in zip(pools, (ETH_PAIR, DOLLAR_PAIR), (weth, dollar), strict=True):
            await sandbox.play({"do": "remove_liquidity", "pool": x.name, "share": "100%"})
            await sandbox.play({"do": "transfer", "token": x.name, "to": pair, "amount": "50%"})
            added = await owner.call(FACTORY, "add(address,address,address)", *sorted((x.token, quote)), pair)
            assert added.ok
        profile = with_venues(sandbox.profile, tmp_path, ENTRY)
        yield SimpleNamespace(
            profile=profile, direct=pools[0].token, by_dollars=pools[1].token, block=added.block
        )


async def traded(paper, token):
    """A buy, the mark of what it bought, and its sale. The last two meet the buy's own impact."""
    bought = await paper.buy(token)
    # Where gas is free, a mark is the proceeds of the sale.
    head = replace(await paper.network.head(), base_fee_wei=0)
    ((mark,),) = await paper.simulator.liquidate([(paper.wallet, {token: bought.held_after})], head)
    return [bought, await paper.sell(token)], mark


async def mined(sandbox, token, outcomes):
    sides = zip(("buy", "sell"), outcomes, strict=True)
    return [await mine(sandbox, side, token, one.transactions) for side, one in sides]


@pytest.mark.parametrize("missing", [FULL, BARE], ids=["simulate", "call"])
async def test_fills_and_a_mark_on_a_fork_equal_the_mined_amounts(sandbox, fork, missing):
    async with paper_on(sandbox, missing, profile=fork.profile, market=True) as paper:
        outcomes, mark = await traded(paper, fork.direct)
    real = await mined(sandbox, fork.direct, outcomes)

    assert {(one.route.venue, one.checked, one.flags) for one in outcomes} == {("fork", True, ())}
    assert [(one.amount_in, one.amount_out) for one in outcomes] == [
        (one.amount_in, one.amount_out) for one in real
    ]
    assert all(one.gas_used >= twin.gas_used for one, twin in zip(outcomes, real, strict=True))
    assert (mark.value_wei, mark.checked) == (real[1].amount_out, True)
    assert int(outcomes[0].costs["pool_fee_wei"]) == CENT * 25 // 10_000


async def test_a_route_may_pass_from_uniswap_to_the_fork(sandbox, fork):
    async with paper_on(sandbox, profile=fork.profile, market=True) as paper:
        outcomes, mark = await traded(paper, fork.by_dollars)
    real = await mined(sandbox, fork.by_dollars, outcomes)

    assert [one.route.venue for one in outcomes] == ["v3>fork", "fork>v3"]
    assert outcomes[0].amount_out == real[0].amount_out
    assert [one.amount_out for one in outcomes] == pytest.approx([one.amount_out for one in real], rel=1e-6)
    assert mark.value_wei == outcomes[1].amount_out


async def test_the_doctor_and_the_search_for_older_pools_know_the_fork_and_the_recorder_refuses_it(
    sandbox, fork
):
    async with paper_on(sandbox, profile=fork.profile) as paper:
        network, head = paper.network, await paper.network.head()
        events = [one async for part in scan(network, fork.block, head.number) for one in part.events]
        seen = [(one.pool, one.venue) for one in events]
        assert seen == [(DOLLAR_PAIR, "v2")]
        named = await name_pools(network, network.reader(head), [*seen, (ETH_PAIR, "v2"), (ROUTER, "v2")], 1)
        assert [(one.id, one.venue, one.fee) for one in named.pools] == [
            (DOLLAR_PAIR, "fork", 2500),
            (ETH_PAIR, "fork", 2500),
        ]
        assert named.foreign == [ROUTER]

        check = await examine_venue(network, "fork", named.pools[1:], head)
        assert check.status == "ok"
        assert "both equal the venue's quote" in check.detail
        with pytest.raises(RecordingError, match="cannot play the profile's `venues`"):
            Recorder(network, None, print)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([ENTRY | {"name": "frok"}], "no module in chain/venues/ defines a venue named `frok`"),
        ([ENTRY | {"name": "v2"}], "needs a name of its own"),
        ([ENTRY, ENTRY], "needs a name of its own"),
        ([ENTRY | {"quoter": ROUTER}], "fork: 'quoter': Extra inputs"),
        ([{"name": "fork", "factory": FACTORY, "fee": 2500}], "fork: 'router': Field required"),
        ([ENTRY | {"router": "0x12"}], "router"),
    ],
)
def test_a_bad_entry_is_refused_when_the_profile_is_read(tmp_path, entries, message):
    with pytest.raises(InputError, match=message):
        with_venues(load_profile("base"), tmp_path, *entries)


def test_an_entry_is_stored_with_its_profile_whatever_the_case_of_its_addresses(tmp_path):
    base = load_profile("base")
    stored = with_venues(base, tmp_path, ENTRY | {"router": "0x" + ROUTER[2:].upper()}).public()
    assert stored == base.public() | {"venues": [ENTRY]}
    assert Profile.model_validate(stored).public() == stored


def name_tests(source):
    """The lines that compare with a venue's name, match it, look it up, or read its key of a profile."""

    def has_name(node):
        return any(isinstance(one, ast.Constant) and one.value in VENUE_KEYS for one in ast.walk(node))

    def tests_name(node):
        match node:
            case ast.Compare() | ast.MatchValue():
                return has_name(node)
            case ast.Subscript(value=ast.Name(id="Literal")):
                return False
            case ast.Subscript() | ast.Call(func=ast.Attribute(attr="get" | "startswith" | "endswith")):
                return has_name(node)
        return isinstance(node, ast.Attribute) and node.attr in VENUE_KEYS

    return sorted({node.lineno for node in ast.walk(ast.parse(source)) if tests_name(node)})


def test_only_the_venues_and_the_profile_that_declares_them_test_a_venues_name():
    forms = (
        'a == "v2"\na in ("v3", "v4")\na["pons"]\na.get("v4")\na.v2\n{"v2": 1}[a]\nmatch a:\n case "v2": pass'
    )
    assert name_tests(forms) == [1, 2, 3, 4, 5, 6, 8]

    allowed = [ROOT / "chain" / folder for folder in ("venues", "sandbox/venues", "profiles")]
    found = [
        f"{path.relative_to(ROOT)}:{line}"
        for package in ("chain", "referee", "reports", "prereg", "harnesses")
        for path in (ROOT / package).rglob("*.py")
        if path.parent not in allowed
        for line in name_tests(path.read_text())
    ]
    assert found == []
