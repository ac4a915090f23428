"""Proofs: made behind a strict node, checked once that node is gone, and forged."""

import json
import random
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from referee.api.client import reading
from referee.store.published import published
from referee.store.tables import FillRow, MarkRow, ProofRow
from referee.verify import verify
from referee.verify.node import Nodes, check_fills
from reports import export
from tests.support.proved import Forger, play_proved, remembering_evm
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


async def test_a_node_with_no_proofs_changes_no_score(proved, tmp_path):
    played = await play_proved(tmp_path, missing=("eth_getProof", "eth_createAccessList"))
    assert played.run("trader")["final_wei"] == proved.run("trader")["final_wei"]
    assert ["eth_getProof" in proof.missing for proof in played.rows(ProofRow)] == [True] * 3
    assert export_of(played)["proof"]["grade"] == "unproved"


def test_loading_the_evm_leaves_deeply_nested_json_an_error_and_not_a_crash():
    code = "import chain.proofs.calls, json\ntry: json.loads('[' * 200_000)\nexcept RecursionError: exit(7)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[3]).returncode == 7
