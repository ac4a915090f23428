"""Entrants' signed receipts, held against the record."""

import codecs
import hashlib
import json
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from harnesses.entrant import Key
from referee.api.client import reading
from referee.core.errors import InputError
from referee.home import Home
from referee.receipts import KeptReceipt, read_receipts
from referee.store.published import published
from referee.store.tables import TurnRow
from referee.verify.receipts import check_receipts
from reports import export
from tests.support.entrants import hosting, join, next_turn, play_out
from tests.support.proved import Forger
from tests.support.record import audit_of

BODY = '{"orders": [], "reason": "caf\N{LATIN SMALL LETTER E WITH ACUTE}"}'


@pytest.fixture(scope="module")
async def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("receipts")
    async with hosting(folder / "home") as host:
        client = await host.client()
        run = await join(client, await host.window())
        await next_turn(client, run)
        answer = (await client.request("POST", f"/runs/{run}/turns/1/decision", BODY)).body
        await play_out(client, run, lambda _: {"orders": []})
    with reading(Home(folder / "home")) as connection, published(connection) as public:
        document = export.run_export(public, run)
    (path := folder / "run.json").write_text(json.dumps(document))
    return SimpleNamespace(answer=answer, document=document, path=path)


def failures(kept, receipt, *edits):
    with (
        Forger.of(kept.document) as forger,
        forger.forged(*((forger.rows[TurnRow][0], cells) for cells in edits)),
    ):
        audit = forger.audit()
        assert audit.ok
        check_receipts(forger.connection, audit, [KeptReceipt.model_validate(receipt)])
    return " ".join(one.message for one in audit.failures)


def signed_form(signed):
    fields = {name: value for name, value in signed.items() if name != "signature"}
    return json.dumps(fields, sort_keys=True, separators=(",", ":")).encode()


def test_a_receipt_signs_the_body_with_the_key_on_the_record(kept):
    signed = kept.answer["signed"]
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(signed["key"]))
    key.verify(bytes.fromhex(signed["signature"]), signed_form(signed))
    assert signed["reply_sha256"] == hashlib.sha256(BODY.encode()).hexdigest()
    named = [one["body"] for one in kept.document["records"] if one["kind"] == "receipt_key"]
    assert named == [{"key": signed["key"]}]


def test_a_receipt_shows_a_decision_that_was_changed_or_dropped_and_sealed_again(kept):
    assert failures(kept, kept.answer | {"sent": json.loads(BODY)}) == ""
    assert "the record's `reply_sha256`" in failures(kept, kept.answer, {"reply": '{"orders": []}'})
    assert "the record's `status`" in failures(kept, kept.answer, {"status": "referee_outage"})
    assert "the record does not have it" in failures(kept, kept.answer, None)
    assert "says that it sent" in failures(kept, kept.answer | {"sent": {"orders": []}})


def test_a_receipt_that_the_entrant_made_is_told_apart(kept):
    edited, key = kept.answer["signed"] | {"reply_sha256": "0" * 64}, Key()
    assert "its signature does not hold" in failures(kept, {"signed": edited})
    edited["key"] = key.id
    edited["signature"] = key.private.sign(signed_form(edited)).hex()
    assert "no record names its key" in failures(kept, {"signed": edited})
    with pytest.raises(InputError, match="this export is of another run"):
        failures(kept, {"signed": edited | {"run": "another"}})


def test_a_file_of_receipts_is_read_however_it_was_saved(kept, tmp_path):
    line, path = json.dumps(kept.answer), tmp_path / "receipts"
    for data in (
        f"{line}\n{line}\n".encode(),
        codecs.BOM_UTF8 + f"{line}\r\n\r\n{line}".encode(),
        (json.dumps(kept.answer, indent=2) * 2).encode("utf-16"),
        f"[{line}, {line}]".encode(),
    ):
        path.write_bytes(data)
        assert read_receipts(path) == [KeptReceipt.model_validate(kept.answer)] * 2
    audit = audit_of(kept.path, receipts=read_receipts(path))
    assert (audit.failures, audit.receipts) == ([], 2)
    for text, said in (
        ("", "holds no receipt"),
        (line[:-9], "not valid JSON"),
        ("{}", "receipt 1: .*signed"),
    ):
        path.write_text(text)
        with pytest.raises(InputError, match=said):
            read_receipts(path)
