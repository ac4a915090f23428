"""Proofs: made behind a strict node, checked once that node is gone, and forged."""

import json
import random
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from eth_hash.auto import keccak

from chain.trades import AggregatorOffer, Route
from chain.venues import PoolEvent
from referee.api.client import reading
from referee.cli.verify import _in_words
from referee.store.published import published
from referee.store.rows import insert
from referee.store.tables import (
    DealEventRow,
    FillRow,
    MarkRow,
    OfferRow,
    OpeningRow,
    OrderEventRow,
    ProofPartRow,
    ProofRow,
    WindowRow,
)
from referee.verify import verify
from referee.verify.node import Nodes, check_fills
from referee.window.proving import decode, encode
from reports import export
from tests.support.proved import Forger, play_proved, remembering_evm
from tests.support.proxy import Limits, Proxy
from tests.support.record import audit_of

FORGERIES = 6
"""`tests/bench/proofs.py` makes 500."""


def export_of(played):
    with reading(played.home) as connection, published(connection) as public:
        return export.run_export(public, played.run("trader")["run"])


@pytest.fixture(scope="module")
async def proved(tmp_path_factory):
    with remembering_evm():
        yield await play_proved(tmp_path_factory.mktemp("proved"))


@pytest.fixture(scope="module")
def forger(proved):
    with Forger.of(export_of(proved)) as forger:
        yield forger


def messages(audit):
    return [failure.message for failure in audit.failures]


def test_an_export_alone_proves_every_fill_and_the_closing_mark(proved, tmp_path, monkeypatch):
    document = export_of(proved)
    assert [one["missing"] for one in document["proofs"]] == [None] * 3
    (tmp_path / "run.json").write_text(json.dumps(document))
    monkeypatch.delattr(socket, "getaddrinfo")
    monkeypatch.setattr(socket.socket, "connect", None)
    audit = audit_of(tmp_path / "run.json")
    assert audit.failures == []
    counts = {"grade": "proved", "fills": 2, "proved_fills": 2, "marks": 1, "proved_marks": 1}
    assert audit.proof.to_json() == document["proof"] == counts
    assert (
        audit.proof.lines[0] == "Proved: 2 of 2 fills and 1 of 1 closing marks can be run again with no node."
    )


def test_the_forger_passes_when_it_changes_nothing(forger):
    with forger.forged():
        assert forger.audit().failures == []


@pytest.mark.parametrize("seed", range(FORGERIES))
def test_a_sealed_forgery_fails_by_name(forger, seed):
    with forger.forged(*forger.draw(Forger.KINDS[seed % 6], random.Random(seed))):
        found = messages(forger.audit())
    assert found
    assert not any("after the close" in message for message in found)


def test_removing_a_proof_lowers_the_grade(forger):
    proofs = forger.rows[ProofRow]
    for removed, grade in ((proofs[:1], "partly-proved"), (proofs, "unproved")):
        with forger.forged(*((proof, None) for proof in removed)):
            audit = forger.audit()
        assert (audit.failures, audit.proof.grade) == ([], grade)
        assert "the amounts that have no proof" in audit.proof.lines[1]


@pytest.mark.parametrize(("cell", "empty"), [("request", {}), ("route", {"hops": []})])
def test_a_checked_fill_needs_its_request_and_its_route(forger, cell, empty):
    sale, proofs = forger.rows[FillRow][-1], [(proof, None) for proof in forger.rows[ProofRow]]
    with forger.forged((sale, {cell: empty, "amount_out": sale.amount_out * 3}), *proofs):
        assert messages(forger.audit()) == [f"fill {sale.order_id} is checked, and has no {cell}"]


async def test_with_no_proofs_a_node_finds_a_dishonest_override_and_a_forged_mark(played, tmp_path):
    with played.public() as public:
        document = export.run_export(public, played.runs["trader"])
    with Forger.of(document) as forger:
        sale, mark = forger.rows[FillRow][-1], forger.rows[MarkRow][-1]
        slots = [[contract, key, hex(int(word, 16) + 1)] for contract, key, word in sale.request["slots"]]
        first, *others = mark.holdings
        holdings = [first | {"value_wei": first["value_wei"] + "0"}, *others]
        with forger.forged(
            (sale, {"request": sale.request | {"slots": slots}}), (mark, {"holdings": holdings})
        ):
            path = forger.write(tmp_path / "run.json")
    with verify(path, reading) as (audit, rows):
        assert (audit.failures, audit.proof.grade) == ([], "unproved")
        await check_fills(rows, audit, Nodes(["sandbox"]))
    assert [message.partition(" is ")[0] for message in messages(audit)] == [
        f"fill {sale.order_id}: `request.slots[0][2]`",
        "the closing mark: `holdings[0].value_wei`",
    ]


def test_a_gift_fails_in_a_window_whose_rules_allow_no_deals(forger):
    mark, cells = forger.rows[MarkRow][-1], {"window_id": forger.window_id, "number": 1, "turn": 2}
    cells |= {"time": mark.time, "offer_id": "d1", "wei": 5}
    unused = dict.fromkeys(("recipient", "other_wei", "text", "secret"))
    offer = OfferRow(**cells, **unused, maker="r2", kind="gift", auction=False, open_until=3, due=3, terms={})
    gift = DealEventRow(**cells, event="given", party="r2", payments=[["r2", "r1", "5"]])
    with forger.forged():
        insert(forger.connection, [offer, gift])
        assert "it has offers or deals, and its rules allow none" in messages(forger.audit())


def test_blocks_must_fit_the_window_and_the_market_its_labels(forger):
    (window,), (opening,), sale = forger.rows[WindowRow], forger.rows[OpeningRow], forger.rows[FillRow][-1]
    quote = next(one for one in forger.rows[OrderEventRow] if one.order_id == sale.order_id)
    later = quote.detail | {"quoted_at": quote.detail["quoted_at"] + 30}
    offer = Route(offer=AggregatorOffer("0x", sale.amount_in, 10**18)).to_json()

    def moved(seconds):
        return {key: getattr(opening, key) + timedelta(seconds=seconds) for key in ("opens_at", "closes_at")}

    for edit, named in (
        ((quote, {"detail": later}), "landed on a block from before its quote"),
        ((opening, moved(-30)), "the closing mark is on a block from after the close"),
        ((opening, moved(-90)), "landed on a block from after the close"),
        ((opening, moved(60) | {"block": sale.block}), "landed on a block from before the opening"),
        ((opening, {"closes_at": moved(600)["closes_at"]}), "its duration gives"),
        ((sale, {"route": offer}), "took an aggregator's offer, and its network has none"),
        ((window, {"market_kind": "live", "sandbox": False}), "a private sandbox has true"),
        ((window, {"market_kind": "recorded"}), "its market is invented"),
        ((window, {"profile": {"name": "sandbox", "sandbox": True}}), "`clock` is virtual"),
        ((window, {"rules": window.rules | {"fills": "mined"}}), "with mined fills stores none"),
    ):
        with forger.forged(edit):
            assert named in " ".join(messages(forger.audit()))


@pytest.fixture(scope="module")
async def node(forger):
    (window,) = forger.rows[WindowRow]
    async with Nodes(["sandbox"]).sandbox_of(window) as sandbox:
        await sandbox.advance(window.planned_at.timestamp() + 600)
        yield sandbox


async def against(forger, node, *edits):
    """The forgery passes with no node. Then it is held against one that has no old state."""
    with forger.forged(*edits):
        audit = forger.audit()
        assert (audit.failures, audit.proof.proved_marks) == ([], 1)
        profile = json.dumps(node.profile.public())
        forger.connection.execute("UPDATE windows SET profile = ?::JSON", [profile])
        async with Proxy(node.url, Limits(state_s=60)) as pruned:
            await check_fills(forger.connection, audit, Nodes([pruned.url]))
    return audit


async def test_a_node_with_no_state_confirms_an_honest_proof(forger, node):
    audit = await against(forger, node)
    assert (audit.failures, audit.not_rebuilt) == ([], [])
    assert [(one.check, one.note) for one in audit.fills + audit.closing_marks] == [("proved", None)] * 3


async def test_a_node_finds_a_closing_block_that_is_too_early(forger, node):
    (opening,) = forger.rows[OpeningRow]
    later = {key: getattr(opening, key) + timedelta(seconds=60) for key in ("opens_at", "closes_at")}
    (found,) = messages(await against(forger, node, (opening, later)))
    assert "the node's last block by the close is" in found


async def test_a_node_finds_false_events_with_which_a_proof_gives_a_false_mark(forger, node):
    proof = next(one for one in forger.rows[ProofRow] if one.subject == "close")
    (question,) = (one for one in proof.inputs if one.startswith("events of"))
    part = next(one for one in forger.rows[ProofPartRow] if one.keccak == proof.inputs[question][0])
    real = PoolEvent(*json.loads(decode(part.data))[-1])
    false = real._replace(reserve0=real.reserve0 * 3, reserve1=real.reserve1 // 1000)
    data = json.dumps([false]).encode()
    edits = [
        (part, {"keccak": keccak(data).hex(), "data": encode(data)}),
        *(
            (one, {"inputs": one.inputs | {question: [keccak(data).hex()]}} if one is proof else None)
            for one in forger.rows[ProofRow]
        ),
    ]
    mark = forger.rows[MarkRow][-1]
    holding = dict(mark.holdings[0])
    edits.append((mark, {"holdings": [holding]}))
    for cell in ("value_wei", "undoable_wei"):
        with forger.forged(*edits):
            (said,) = messages(forger.audit())
        holding[cell] = said.split()[-1]
    (found,) = messages(await against(forger, node, *edits))
    assert "its proof's events of" in found
    with forger.forged(*edits):
        await check_fills(forger.connection, audit := forger.audit(), Nodes(["sandbox"]))
    (found,) = messages(audit)
    assert found.startswith("the closing mark: `holdings[0].value_wei`")


async def test_results_that_the_node_did_not_work_out_are_counted(forger, capsys):
    proofs = ((proof, None) for proof in forger.rows[ProofRow])
    with forger.forged((forger.rows[WindowRow][0], {"simulation": None}), *proofs):
        await check_fills(forger.connection, audit := forger.audit(), Nodes(["sandbox"]))
    _in_words(audit.to_json())
    assert "The node did not work out 3 results from the orders." in capsys.readouterr().out


async def test_a_node_with_no_proofs_changes_no_score(proved, tmp_path):
    played = await play_proved(tmp_path, missing=("eth_getProof", "eth_createAccessList"))
    assert played.run("trader")["final_wei"] == proved.run("trader")["final_wei"]
    assert ["eth_getProof" in proof.missing for proof in played.rows(ProofRow)] == [True] * 3
    assert export_of(played)["proof"]["grade"] == "unproved"


def test_loading_the_evm_leaves_deeply_nested_json_an_error_and_not_a_crash():
    code = "import chain.proofs.calls, json\ntry: json.loads('[' * 200_000)\nexcept RecursionError: exit(7)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[3]).returncode == 7
