"""A harness's view, structured output and memory, a buy by share, and the estimate of a window's cost."""

import asyncio
import json
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import ValidationError

from harnesses import Grant, Harness, Manifest, Setup
from harnesses.choices import RuleName
from harnesses.kinds.model.prompt import write_prompt
from harnesses.kinds.model.structured import decision_schema_for
from referee.core.book import Book
from referee.core.checks import Funds
from referee.core.errors import RefusalError
from referee.core.orders import read_order
from referee.core.rules import Rules
from referee.core.rules_text import describe_rules
from referee.core.tools import ToolReply
from referee.estimate import describe_cost, estimate_cost, sample_turn
from referee.plan import resolve
from referee.store import connect, queries
from referee.store.rows import select
from referee.store.tables import FillRow, OrderEventRow, RunRow, WakeRow, WindowRow
from referee.window.turn import _latest_notes, _may_tell_the_future
from referee.window_file import WindowFile
from tests.support.commands import referee
from tests.support.providers import Say
from tests.support.turns import preflight, shipped, take
from tests.support.windows import buy, market

SMALL, OPENAI = shipped("small").harness, "openai:gpt-4o-mini"
GRANT = Grant(run="a", seed=1, seconds=60)
HOLD = {"orders": [], "reason": "Wait.", "notes": None}


def changed(name, **keys):
    harness = shipped(name).harness
    return Harness.from_files(Manifest.model_validate(harness.manifest.to_json() | keys), harness.files)


def options(schema):
    found = (one["properties"] for one in schema["properties"]["orders"]["items"].get("anyOf", ()))
    return {fields["action"]["enum"][0]: fields for fields in found}


def test_each_choice_is_hashed_in_one_spelling():
    def hashed(**keys):
        return changed("minimal", **keys).sha256

    assert hashed(structured_output=False, memory=0) == hashed()
    assert len({hashed(), hashed(structured_output=True), hashed(memory=9), hashed(view={"tokens": 9})}) == 4
    assert hashed(view={"fields": ["Name", "symbol"]}) == hashed(view={"fields": ["symbol", "name", "name"]})
    assert hashed(structured_output={"sale_sizes": ["all", "5.0 %"]}) == hashed(
        structured_output={"sale_sizes": ["5%", "100%"]}
    )


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("minimal", {"memory": True}, "most characters"),
        ("minimal", {"memory": 8001}, "8000"),
        ("minimal", {"view": {"fields": ["price"]}}, "price_eth"),
        ("minimal", {"view": {"tokens": True}}, "true or false"),
        ("minimal", {"structured_output": {"buy_sizes": ["101%"]}}, "up to 100%"),
        ("example", {"view": {}}, "means nothing"),
    ],
)
def test_a_bad_choice_is_refused(name, keys, message):
    with pytest.raises(ValidationError, match=message):
        changed(name, **keys)


def test_a_view_can_name_every_paragraph_of_the_rules():
    text = "\n".join(describe_rules(rules) for rules in (Rules(), Rules(fills="mined", deals=True)))
    names = {line.partition(":")[0].lower().replace(" ", "_") for line in text.split("\n")}
    assert names == set(RuleName.__args__)


def test_a_table_shows_the_first_tokens_and_the_held_ones_and_a_name_stays_one_cell():
    turn = sample_turn(Rules(), SMALL)
    tokens = turn["tokens"]
    turn["book"]["holdings"][0]["token"] = tokens[20]["address"]
    tokens[0] |= {"untrusted": {"symbol": '1.239",9\n0xbad\u2028'}, "change_1h": None}
    system, user = write_prompt(SMALL, turn, GRANT)
    header, *rows = user.partition("tokens:\n")[2].partition("\n\n")[0].splitlines()
    assert header == "address,untrusted.symbol,liquidity_eth,change_5m,change_1h"
    assert [row[:42] for row in rows] == [one["address"] for one in [*tokens[:10], tokens[20]]]
    assert json.loads(f"[{rows[0][43:]}]") == [tokens[0]["untrusted"]["symbol"], 3.1, -0.012, None]
    assert ("Aim: " in system, "Fills: " in system, '"amount":"4500000"' in user) == (True, False, True)


def test_the_turn_of_an_estimate_asks_for_all_that_a_real_turn_does():
    for rules, key in ((Rules(ask_forecasts=True), "forecasts"), (Rules(deals=True, fills="mined"), "deals")):
        assert key in sample_turn(rules, SMALL)["decision_schema"]["properties"]


def test_what_is_the_same_on_every_turn_comes_first():
    harness = shipped("minimal").harness
    turn = sample_turn(Rules(), harness)
    later = turn | {"turn": 3, "tokens": [], "notes": "Other."}
    one = "".join(write_prompt(harness, turn, GRANT))
    shared = one.partition('"turn":')[0]
    assert "".join(write_prompt(harness, later, Grant(run="a", seed=1, seconds=9))).startswith(shared)
    assert all(text in shared for text in ("No trade:", '"max_orders"', '"maxItems"', turn["plan"]))


def test_the_schema_offers_only_what_the_run_can_do():
    turn = sample_turn(Rules(), SMALL)
    addresses = [one["address"] for one in turn["tokens"]]
    offered = options(decision_schema_for(SMALL.manifest, turn))
    assert [offered[action]["token"]["enum"] for action in ("buy", "sell")] == [addresses[:10], addresses[:1]]
    assert (offered["buy"]["eth"]["enum"], len(offered["buy"])) == (["10%", "25%", "50%"], 3)
    turn["book"]["holdings"] = []
    assert list(options(decision_schema_for(SMALL.manifest, turn))) == ["buy"]
    turn["book"]["spendable_eth"] = "0"
    assert decision_schema_for(SMALL.manifest, turn)["properties"]["orders"]["maxItems"] == 0


@pytest.mark.parametrize(
    ("model", "settings", "field"),
    [
        (OPENAI, {}, "response_format"),
        (OPENAI, {"api": "responses"}, "text"),
        ("anthropic:claude-haiku-4-5", {}, "output_config"),
        ("google:gemini-2.5-flash", {}, "generationConfig"),
        ("openrouter:openai/gpt-4o-mini", {}, "response_format"),
        ("openrouter:qwen/qwen3-32b", {}, "response_format"),
        ("ollama:qwen3", {}, "response_format"),
        ("local:a", {}, "response_format"),
    ],
)
async def test_each_provider_gets_the_schema_in_its_own_field(turns, provider, model, settings, field):
    setup, turn = shipped("small", model, **settings), sample_turn(Rules(), SMALL)
    provider.probe, provider.script = Say(HOLD), [Say(HOLD)]
    await preflight(turns, setup)
    assert json.loads((await take(turns, setup, turn)).answer.reply) == HOLD
    addresses = json.dumps([one["address"] for one in turn["tokens"][:10]])
    assert f'"enum": {addresses}' in json.dumps(provider.requests[0].body[field])
    assert '"25%"' in json.dumps(provider.probes[0].body[field])


@pytest.mark.parametrize("model", [OPENAI, "anthropic:claude-haiku-4-5"])
async def test_with_tools_the_call_to_decide_is_strict_and_takes_what_they_listed(turns, provider, model):
    harness, found = changed("trader", structured_output=True), "0x" + "77" * 20

    async def listing(name, arguments):
        return ToolReply({"tokens": [{"address": found}]}, frozenset({found}))

    provider.script = [Say(calls=[("list_tokens", {})]), Say(calls=[("decide", HOLD)])]
    await preflight(turns, setup := Setup(harness=harness, model=model))
    await take(turns, setup, sample_turn(Rules(), harness), answer_tool=listing)
    sent = [json.dumps(asked.body["tools"][-1]) for asked in provider.requests]
    assert [('"strict": true' in tool, found in tool) for tool in sent] == [(True, False), (True, True)]


def test_a_share_is_of_spendable_cash_and_rounds_down():
    def spent(eth, cash=1023):
        return Funds(Book(cash_wei=cash), 10).buy_wei(read_order(buy(eth, "0x" + "ab" * 20), ["buy"]).eth)

    assert [spent("25%"), spent(" 100% "), spent("1e-18")] == [250, 1003, 1]
    for eth, cash in (("101%", 1023), ("0%", 1023), ("-5%", 1023), ("all", 1023), ("50%", 21)):
        with pytest.raises(RefusalError):
            spent(eth, cash)


def test_a_recording_takes_no_notes_from_its_own_time_or_a_later_one():
    def hour(number):
        times = {"opens_at": f"2026-01-01T0{number}:00:00Z", "ends_at": f"2026-01-01T0{number + 1}:00:00Z"}
        return SimpleNamespace(recording=times)

    written_in = [hour(1), hour(2), hour(3), SimpleNamespace(recording=None)]
    assert [_may_tell_the_future(one, hour(2)) for one in written_in] == [False, True, True, True]


def test_a_script_that_a_copy_has_played_takes_no_notes_even_by_way_of_another(monkeypatch):
    first, between, again, new = (
        SimpleNamespace(window_id=place, market={"script": name}, recording=None)
        for place, name in enumerate("abac")
    )
    monkeypatch.setattr(queries, "earlier_notes", lambda *_: [(between, "a rises"), (first, "a rises")])
    assert [_latest_notes(None, window, None) for window in (again, new)] == ["", "a rises"]


def test_the_estimate_counts_every_turn_copy_and_window_and_never_prices_the_unknown():
    def estimate(*bots, **more):
        prices = {"local:a": {"input_usd_per_mtok": 1, "output_usd_per_mtok": 10}}
        file = {"network": "sandbox", "bots": ["hold", *bots], "repeat": 10, "prices": prices} | more
        return estimate_cost(resolve(WindowFile.model_validate(file), Path(), "test"))

    trader = {"harness": "trader", "model": "local:a"}
    found = estimate(trader)
    # Three copies take seven turns of three calls. Each call reads 1,300 more tokens, and writes 300.
    turn_usd = Decimal(3 * found["setups"][0]["input_tokens"] + 3900 + 3 * 300 * 10) / 10**6
    assert Decimal(found["usd"]) == 21 * turn_usd
    assert f"${210 * turn_usd:.2f} for 10" in list(describe_cost(found))[-1]
    assert round(Decimal(estimate(trader, rules={"compute_cap_usd": 0})["usd"]) / turn_usd, 1) == 3
    assert estimate(trader, trader | {"model": "local:b"})["usd"] is None
    assert list(describe_cost(estimate())) == []


async def test_a_series_carries_each_copys_notes_fills_shares_and_refuses_a_hidden_token(provider, tmp_path):
    (folder := tmp_path / "bot").mkdir()
    (folder / "system.md").write_text("Trade.")
    manifest = {"name": "a", "kind": "model", "prompts": {"system": "system.md"}, "view": {"tokens": 1}}
    (folder / "harness.yaml").write_text(json.dumps(manifest | {"memory": 8, "structured_output": True}))
    listed = []

    def answer(asked):
        turn, number = asked.turn, len(provider.requests)
        if "rules" in turn:
            listed[:] = [one["address"] for one in turn["tokens"]]
        if turn["phase"] == "research":
            return Say({"plan": "Buy."})
        if "rules" in turn:
            return Say({"orders": [], "notes": "Not carried."})
        shown = turn["tokens"][0]["address"]
        hidden = next(one for one in listed if one != shown)
        orders = [buy("25%", shown, slippage_bps=None), buy("100%", shown), buy("0.001", hidden)]
        return Say({"orders": orders, "notes": f"note {number:03} and more"})

    provider.probe, provider.policy = Say(HOLD), answer
    for name in ("WIF", "BONK"):
        (tmp_path / f"{name}.yaml").write_text(market(tokens={"PEPE": {}, name: {}}).model_dump_json())
    bots = [{"harness": "./bot", "copies": 2}, {"harness": "minimal", "copies": 1}]
    window = {
        "network": "sandbox",
        "markets": ["WIF.yaml", "BONK.yaml"],
        "duration": "1m",
        "random_traders": 0,
    }
    window |= {"bots": [bot | {"model": OPENAI} for bot in bots]}
    (tmp_path / "window.yaml").write_text(json.dumps(window))
    done = await asyncio.to_thread(referee, "run", "window.yaml", "--home", "home", cwd=tmp_path)
    assert "Likely cost of a: about $0.00" in done.stderr

    with connect(tmp_path / "home/referee.duckdb", read_only=True) as connection:
        windows = sorted(select(connection, WindowRow), key=lambda row: row.repeat)
        before, after = (select(connection, RunRow, window_id=row.window_id) for row in windows)
        written = dict(connection.execute("SELECT run_id, notes FROM turns WHERE turn = 1").fetchall())
        seen = [
            [wake.seen["notes"] for wake in select(connection, WakeRow, run_id=run.run_id)]
            for run in before + after
        ]
        run = before[0].run_id
        book = select(connection, WakeRow, run_id=run, turn=1)[0].seen["book"]
        fills, refused = (
            select(connection, FillRow, run_id=run),
            select(connection, OrderEventRow, run_id=run),
        )
    first, second = (written[one.run_id][:8] for one in before[:2])
    assert first != second and seen == [["", ""]] * 3 + [[first] * 2, [second] * 2, ["", ""]]
    assert first in [asked.turn["notes"] for asked in provider.requests]
    spendable, reserve = (int(Decimal(book[key]).scaleb(18)) for key in ("spendable_eth", "gas_reserve_eth"))
    rest = spendable - fills[0].amount_in - fills[0].gas_wei - reserve
    assert [(fill.status, fill.amount_in) for fill in fills] == [("filled", spendable // 4), ("filled", rest)]
    assert ["was not shown" in one.reason for one in refused if one.event == "refused"] == [True]
