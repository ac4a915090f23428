"""The router's encoding, against calldata that was mined on the live router's bytecode."""

from itertools import pairwise

import eth_abi
import pytest

from chain.profiles import Profile
from chain.trades import Hop
from chain.values import Pool
from chain.venues import universal_router as router
from tests.support.recorded import recorded

SWEEP, UNWRAP, V4, TAKE = 0x04, 0x0C, 0x10, 0x0E


def hops_of(route):
    for part in route:
        venue = part["protocol"]
        assets = [a.lower() for a in part.get("currencies") or part["path"][:: 2 if venue == "v3" else 1]]
        for index, pair in enumerate(pairwise(assets)):
            key = {}
            if venue == "v3":
                key = {"fee": int(part["path"][2 * index + 1])}
            if venue == "v4":
                given = part["poolKeys"][index]
                key = {"fee": int(given["fee"]), "tick_spacing": int(given["tickSpacing"])}
            yield Hop(Pool("", venue, *sorted(pair), **key), pair[0])


def commands_of(data):
    codes, inputs, deadline = eth_abi.decode(["bytes", "bytes[]", "uint256"], bytes.fromhex(data[10:]))
    canonical = eth_abi.encode(["bytes", "bytes[]", "uint256"], [codes, inputs, deadline])
    assert (data, deadline) == ("0x3593564c" + canonical.hex(), router.DEADLINE)
    return list(zip(codes, inputs, strict=True))


def actions_of(encoded):
    return list(zip(*eth_abi.decode(["bytes", "bytes[]"], encoded), strict=True))


@pytest.mark.parametrize("index", range(19))
def test_a_swap_is_the_recorded_one_followed_only_by_refunds(index):
    data = recorded("router-calldata.json")
    case = data["cases"][index]
    given = case["inputs"]
    profile = Profile(
        name="recorded",
        chain_id=4663,
        rpc={},
        weth=data["weth"],
        stable=data["stable"],
        permit2=data["permit2"]["address"],
        universal_router=data["router"]["address"],
        v2={"factory": data["weth"]},
    )
    hops, to = list(hops_of(given["route"])), given["recipient"].lower()
    expected = case["calldata"]
    if given["exactOutput"]:
        made = router.swap_exact_out(profile, hops, to, int(given["amountOut"]), int(given["amountInMax"]))
        # The recording sends more ETH than its limit; we send the limit.
        expected = expected.replace(f"{int(case['value']):064x}", f"{int(given['amountInMax']):064x}")
    else:
        made = router.swap(profile, hops, to, int(given["amountIn"]), int(given["amountOutMin"]))
        assert made.value_wei == int(case["value"])

    assert made.to == case["to"].lower()
    ours, theirs = commands_of(made.data), commands_of(expected)
    assert {code for code, _ in ours[len(theirs) :]} <= {SWEEP, UNWRAP}
    for (code, encoded), (their_code, their_encoded) in zip(ours[: len(theirs)], theirs, strict=True):
        assert code == their_code
        if code == V4:
            actions, their_actions = actions_of(encoded), actions_of(their_encoded)
            assert actions[: len(their_actions)] == their_actions
            assert {action for action, _ in actions[len(their_actions) :]} <= {TAKE}
        else:
            assert encoded == their_encoded
