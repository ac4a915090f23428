"""Fills checked against a node: simulated again, or held to its logs."""

import json
import shutil

import duckdb
import pytest

from chain.sandbox import Sandbox
from referee.api.client import reading
from referee.core.errors import InputError
from referee.store.rows import select
from referee.store.tables import WindowRow
from referee.verify import verify
from referee.verify.node import Nodes, check_fills
from referee.window.script import private_script
from tests.support.proxy import Limits, Proxy


async def checked(path, *nodes):
    """The audit, with the failures that the node alone found."""
    with verify(path, reading) as (audit, rows):
        audit.failures.clear()
        await check_fills(rows, audit, Nodes(nodes))
    return audit


@pytest.fixture(scope="module")
async def chain(played):
    """The played windows' chain, mined to an hour past their opening, as a node of its own."""
    with duckdb.connect(played.path / "referee.duckdb", read_only=True) as store:
        (window,) = select(store, WindowRow, "window_id = ?", [played.closed])
    opens_at = int(window.planned_at.timestamp())
    async with Sandbox(private_script(window), opens_at) as sandbox:
        await sandbox.advance(opens_at + 600)
        yield sandbox


@pytest.fixture
def on_node(played, chain, tmp_path):
    """A copy of the home whose closed window names that node's network, after some more edits."""

    def make(edits=None):
        shutil.copy(played.path / "referee.duckdb", tmp_path)
        with duckdb.connect(tmp_path / "referee.duckdb") as store:
            profile = chain.profile.public() | {"rpc": {"patience_s": 0, "urls_env": "HOME"}}
            store.execute(
                "UPDATE windows SET profile = ?::JSON WHERE window_id = ?",
                [json.dumps(profile), played.closed],
            )
            for order, edit in (edits or {}).items():
                order_id = f"{played.runs['trader']}-{order}"
                store.execute(f"UPDATE fills SET {edit} WHERE order_id = ?", [order_id])
        return tmp_path

    return make


def checks_of(audit, window_or_run):
    return {(fill.check, fill.ok) for fill in audit.fills if fill.order_id.startswith(window_or_run)}


async def test_a_sandbox_is_rebuilt_and_every_fill_is_simulated_again(played):
    audit = await checked(played.path, "sandbox")
    assert audit.failures == []
    assert {(one.check, one.ok, one.note) for one in audit.fills + audit.closing_marks} == {
        ("simulated", True, None)
    }
    assert {played.runs["trader"], played.runs["provider"]} <= {one.order_id for one in audit.closing_marks}
    assert len(audit.fills) == audit.checked["fills"]


async def test_a_fill_that_the_node_does_not_give_fails_by_name(played, chain, on_node):
    edits = {
        "t1-1": "amount_out = amount_out + 1::BIGNUM",
        "t1-2": "gas_wei = '1'",
        "t1-3": "block_hash = '0x01'",
        "t2-1": "token = '0x01'",
    }
    audit = await checked(on_node(edits), chain.url)
    assert [failure.message.partition("` is")[0] for failure in audit.failures] == [
        f"fill {played.runs['trader']}-{order}: `{edit.split()[0]}" for order, edit in edits.items()
    ]
    assert checks_of(audit, played.open) == {("none", None)}


async def test_without_the_state_a_fill_is_held_to_its_pools_logs(played, chain, on_node):
    async with Proxy(chain.url, Limits(state_s=60)) as pruned:
        audit = await checked(on_node(), pruned.url)
        assert (audit.failures, checks_of(audit, played.runs["trader"])) == ([], {("pool_logs", True)})
        (failure,) = (
            await checked(on_node({"t2-1": "amount_out = '20000000000000000'"}), pruned.url)
        ).failures
    assert "its pools' last price allows at most" in failure.message


async def test_a_node_that_checks_nothing_is_a_failure(chain, on_node):
    async with Proxy(chain.url) as down:
        down.down = "500"
        (failure,) = (await checked(on_node(), down.url)).failures
    assert failure.message.startswith("no fill could be checked")


@pytest.mark.parametrize("named", [["ws://127.0.0.1:9"], ["no-such-network"], ["robinhood", "base"]])
def test_a_node_that_cannot_be_meant_is_bad_input(named):
    with pytest.raises(InputError):
        Nodes(named)
