"""Stamps by OpenSSL's timestamp authority: how they are made, and what `verify` makes of them."""

import asyncio
import json
from dataclasses import replace
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from referee.api.client import reading
from referee.cli.verify import _in_words
from referee.core.errors import InputError
from referee.home import Home
from referee.registered.registrar import freeze_test
from referee.stamps import stamper, tokens
from referee.store import Store
from referee.store.published import published
from referee.store.rows import select
from referee.store.tables import FillRow, OrderEventRow, StampRow, TurnRow
from referee.wiring import open_referee
from reports import dataset, export
from tests.support.authority import Authority
from tests.support.planted import write_test
from tests.support.proved import Forger
from tests.support.record import audit_of, failures_of
from tests.support.windows import Functions, buy, market, plan_for, play, referee_with, script


@pytest.fixture(scope="module")
async def running(tmp_path_factory):
    async with Authority(tmp_path_factory.mktemp("stamps") / "authority").serving() as authority:
        yield authority


@pytest.fixture
def authority(running):
    yield running
    running.instead = None


@pytest.fixture(scope="module")
async def stamped(running, tmp_path_factory):
    """A window on the wall clock, with proofs. Its one run buys in the first of two turns."""
    folder = tmp_path_factory.mktemp("stamped")
    running.configure(folder / "home")
    rules = {"duration": "12s", "wake_every": "6s"}
    bots = {"trader": script(t1=[buy()])}
    played = await play(folder / "home", bots, rules=rules, clock="wall", proofs=True)
    with reading(played.home) as connection, published(connection) as public:
        document = export.run_export(public, f"{played.window_id}-r1")
        dataset.write_dataset(public, folder / "data")
    (folder / "run.json").write_text(json.dumps(document))
    return SimpleNamespace(folder=folder, played=played, document=document)


def stamps_in(home):
    with reading(Home(home)) as connection:
        return select(connection, StampRow)


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.02)


def test_openssl_accepts_each_stored_stamp(stamped, authority):
    rows = stamped.document["shared"]["stamps"]
    assert [(row["kind"], len(row["turns"])) for row in rows] == [("turns", 1), ("turns", 1), ("close", 0)]
    for row in rows:
        said = {key: value for key, value in row.items() if key not in ("time", "token")}
        (authority.folder / "said").write_text(json.dumps(said, sort_keys=True, separators=(",", ":")))
        (authority.folder / "response").write_bytes(tokens.from_token(row["token"])[0])
        assert b"Verification: OK" in authority.openssl("ts -verify -data said -in response -CAfile root.pem")


@pytest.mark.parametrize("source", ["run.json", "data", "home"])
def test_verify_says_how_long_after_its_landing_block_a_decision_was_stamped(stamped, authority, source):
    audit = audit_of(stamped.folder / source, roots=tokens.read_roots(authority.root, "root"))
    assert audit.failures == [] and not audit.authorities
    (sent,) = (row for row in stamped.played.rows(OrderEventRow) if row.event == "sent")
    signed = datetime.fromisoformat(stamped.document["shared"]["stamps"][0]["time"])
    decision, close = audit.stamps
    assert (decision.what, decision.turn, close.what) == ("decision", 1, "close")
    assert decision.delay_s == signed.timestamp() - sent.detail["landing"]["time"]
    assert audit.proof.to_json() == stamped.document["proof"]
    assert "by the time of the stamp: 2 of 2 turns; the close." in audit.proof.lines[1]


def test_an_authority_that_the_operator_chose_is_named_and_another_fails(stamped, tmp_path, capsys):
    _in_words(audit_of(stamped.folder / "run.json").to_json())
    said = " ".join(capsys.readouterr().out.split())
    assert "The operator chose the authority's root, CN=root" in said and "its landing block" in said
    other = tokens.read_roots(Authority(tmp_path / "other").root, "root")
    failures = failures_of(stamped.folder / "run.json", roots=other)
    assert len(failures) == 3 and all("the authority that you gave did not sign" in one for one in failures)


def test_a_record_that_is_edited_and_sealed_again_no_longer_fits_its_stamps(stamped):
    with Forger.of(stamped.document) as forger:
        first, second, close = forger.rows[StampRow] = select(forger.connection, StampRow)
        turn = forger.rows[TurnRow][1]
        other = replace(turn, reply='{"orders": [], "reason": "hindsight"}')
        relisted = [[turn.run_id, turn.turn, tokens.turn_digest(other)]]
        (sent,) = (row for row in forger.rows[OrderEventRow] if row.event == "sent")
        later = {"landing": sent.detail["landing"] | {"time": sent.detail["landing"]["time"] + 60}}
        for edits, named in (
            ([(turn, {"reply": other.reply}), (close, None)], "turn 2 is not the one that stamp 2"),
            ([(turn, None), (close, None)], "turn 2 is missing; stamp 2"),
            ([(turn, {"reply": other.reply}), (second, {"turns": relisted})], "did not sign it"),
            ([(turn, {"reply": other.reply}), (second, None)], f"record {close.record}'s digest"),
            ([(first, {"time": first.time - timedelta(seconds=1)})], "the authority signed"),
            ([(first, {"token": second.token})], "did not sign it"),
            ([(first, {"token": first.token | {"response": "AAAA"}})], "not an RFC 3161 timestamp"),
            ([(first, {"token": first.token | {"roots": []}})], "did not sign it"),
            ([(first, {"subject": "another"})], "its window is missing"),
            ([(sent, {"detail": later}), (close, None)], "its landing block's time"),
        ):
            with forger.forged(*edits):
                assert named in " ".join(one.message for one in forger.audit().failures)
        with forger.forged((first, None), (close, None)):
            audit = forger.audit()
    assert audit.ok and [(one.what, one.time) for one in audit.stamps] == [("decision", None)]
    assert "1 of 2 turns." in audit.proof.lines[1]
    assert "the turns that have no stamp" in " ".join(audit.proof.lines)


async def test_a_window_ends_while_the_authority_hangs_and_the_next_referee_has_it_stamped(
    authority, tmp_path, monkeypatch
):
    answering = asyncio.Event()

    async def hang(query):
        await answering.wait()
        return web.Response(status=503)

    # Had anything waited for the authority, the window would not end.
    monkeypatch.setattr(stamper, "TIMEOUT_S", 3600)
    monkeypatch.setattr(stamper, "FLUSH_S", 0)
    authority.configure(tmp_path)
    authority.instead, before = hang, authority.queries
    played = await play(tmp_path, {"trader": script(t1=[buy()])}, turns=2)
    assert len(played.rows(FillRow)) == 1 and authority.queries == before + 1 and not stamps_in(tmp_path)
    assert "which orders the bots gave and when" in " ".join(audit_of(tmp_path).proof.lines)

    answering.set()
    authority.instead = None
    monkeypatch.setattr(stamper, "FLUSH_S", 60)
    for _ in range(2):
        async with open_referee(Home(tmp_path)):
            pass
    assert [(row.kind, len(row.turns)) for row in stamps_in(tmp_path)] == [("close", 2)]
    audit = audit_of(tmp_path)
    assert audit.ok and [(one.what, one.delay_s) for one in audit.stamps] == [
        ("decision", None),
        ("close", None),
    ]


async def test_a_wrong_answer_is_not_stored_and_the_authority_is_asked_again(
    authority, tmp_path, monkeypatch
):
    other = authority.reply(authority.openssl("ts -query -sha256 -cert", b"something else"))
    refusal = authority.reply(authority.openssl("ts -query -sha512 -cert", b"no such digest here"))
    answers = [web.Response(body=body) for body in (other, refusal, b"<html>", b"", bytes(70_000))]
    answers.append(web.Response(status=500))

    async def wrong(query):
        if len(answers) == 1:
            authority.instead = None
        return answers.pop()

    monkeypatch.setattr(stamper, "PAUSE_S", 0.001)
    authority.instead, store = wrong, Store()
    variables = {"REFEREE_TSA_URL": authority.url, "REFEREE_TSA_ROOT": str(authority.root)}
    with capture_logs() as logs:
        async with stamper.stamping(store, variables):
            record = await store.record("freeze", "ab" * 32, {})
            await until(lambda: store.select(StampRow))
    assert not answers and [row.head for row in await store.select(StampRow)][:1] == [record.digest]
    assert [one["cause"] for one in logs if "cause" in one] == ["HTTP 500"]
    await store.close()


async def test_a_freeze_is_stamped_and_an_open_windows_stamps_are_withheld(authority, tmp_path):
    authority.configure(home := tmp_path / "home")
    async with referee_with(home, Functions({"idle": script()})) as referee:
        test = (await freeze_test(referee, str(write_test(tmp_path))))["test"]
        plan = plan_for({"idle": None}, market(), clock="wall").model_copy(update={"registration": test})
        window = (await referee.start(plan)).window_id
        await until(lambda: referee.store.select(StampRow, subject=window))
    with reading(Home(home)) as connection, published(connection) as public:
        shared = export.run_export(public, f"{window}-r1")["shared"]
    assert [(row["kind"], row["subject"]) for row in shared["stamps"]] == [("freeze", test)]
    audit = audit_of(home)
    (freeze,) = audit.stamps
    assert audit.ok and (freeze.what, freeze.subject) == ("freeze", test) and freeze.delay_s is not None
    assert "the test's freeze." in audit.proof.lines[1]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("REFEREE_TSA_URL=tsa.example", "REFEREE_TSA_URL is not an http or https URL"),
        ("REFEREE_TSA_URL={url}", "needs REFEREE_TSA_ROOT"),
        ("REFEREE_TSA_URL={url}\nREFEREE_TSA_ROOT={folder}/none.pem", "none.pem cannot be read"),
        ("REFEREE_TSA_URL={url}\nREFEREE_TSA_ROOT={folder}/root.key", "holds no certificate"),
    ],
)
async def test_a_wrong_setting_is_named(authority, tmp_path, settings, said):
    (tmp_path / ".env").write_text(settings.format(url=authority.url, folder=authority.folder))
    with pytest.raises(InputError, match=said):
        async with open_referee(Home(tmp_path)):
            pass
