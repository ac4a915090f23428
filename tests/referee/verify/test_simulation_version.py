"""A proof holds only while the simulator makes the requests that it made then, and gives the same results."""

import json
from datetime import UTC, datetime
from hashlib import sha256
from unittest.mock import patch

import pytest

from chain.rpc import Rpc
from chain.simulate.methods import CALL, SIMULATE
from chain.simulate.script import SIMULATION_VERSION
from referee.api.client import reading
from referee.store.tables import FillRow, MarkRow
from referee.verify import verify
from referee.verify.node import Nodes, check_fills
from tests.support.proved import behind_strict_proxy
from tests.support.windows import buy, market, play, script, sell

DIGESTS = {
    1: {SIMULATE: "858184c499d747a7", CALL: "b6047e33da80bed7"},
}
"""By version and method. Add an entry for each new version, and never change one that has been released."""
CHAIN = "0xd3fd5234225beec05cda15df1bab852257ba0dcf6bf1fb9aac3a5bc593ff1e36"
"""The hash of the closing block. The requests depend on it, so a changed sandbox needs new digests too."""

TOKENS = {"TAXED": {"kind": "taxed"}, "THREE": {}, "FOUR": {}, "CURVE": {}}
POOLS = {"THREE": {"venue": "v3"}, "FOUR": {"venue": "v4"}, "CURVE": {"venue": "pons"}}


async def played_on_every_venue(path, method):
    """Each token is bought, traded by someone else, half sold, and held at the close beside a position."""
    others = ({"at": 30, "do": "buy", "pool": name, "spend": "0.05", "by": "bob"} for name in TOKENS)
    opening = {"action": "open_position", "token": "THREE", "eth": "0.003"}
    closing = {"action": "close_position", "position": "t1-5"}
    bot = script(
        t1=[*(buy("0.003", name) for name in TOKENS), opening, opening | {"token": "FOUR"}],
        t2=[*(sell("50%", name) for name in TOKENS), closing],
    )
    rules = {"max_orders": 6, "tokens": {"min_liquidity_eth": 0}}
    terms = {"turns": 2, "start": datetime(2027, 1, 4, tzinfo=UTC), "rules": rules}
    with behind_strict_proxy(missing=(SIMULATE,) * (method == CALL)):
        return await play(path, {"trader": bot}, market(*others, tokens=TOKENS, **POOLS), **terms)


async def requests_of(played):
    """The simulations by which `verify` works the results out again. Plain reads have no sender."""
    found, call = set(), Rpc.call

    async def noted(self, method, params=(), **more):
        if method in (SIMULATE, "eth_createAccessList") or (method == CALL and "from" in params[0]):
            found.add(json.dumps([method, params], sort_keys=True))
        return await call(self, method, params, **more)

    with verify(played.home.path, reading) as (audit, rows), patch.object(Rpc, "call", noted):
        await check_fills(rows, audit, Nodes(["sandbox"]))
    assert (audit.failures, audit.not_rebuilt) == ([], [])
    return sorted(found)


@pytest.mark.parametrize("method", [SIMULATE, CALL])
async def test_a_change_to_a_request_or_a_result_needs_a_new_version(method, tmp_path):
    played = await played_on_every_venue(tmp_path, method)
    fills, mark = played.rows(FillRow), played.rows(MarkRow)[-1]
    assert [(fill.status, fill.request.get("method", method)) for fill in fills] == [("filled", method)] * 11
    assert mark.block_hash == CHAIN, (
        "the sandbox has changed; pin it again in a commit that changes nothing else"
    )
    uncompared = dict.fromkeys(("order_id", "run_id", "reply"))
    made = [await requests_of(played), [vars(fill) | uncompared for fill in fills], mark.holdings]
    digest = sha256(json.dumps(made, sort_keys=True, default=str).encode()).hexdigest()[:16]
    assert digest == DIGESTS.get(SIMULATION_VERSION, {}).get(method), (
        f"stored proofs would no longer hold: raise SIMULATION_VERSION, and add {digest} under it"
    )
