"""`referee entrant` against `referee serve`, and local harnesses against a referee elsewhere."""

import json
import re
import stat
from decimal import Decimal

import pytest
from mcp import Client as McpClient
from mcp import StdioServerParameters

from harnesses import Harness, Manifest, Setup
from harnesses.entrant import Key
from harnesses.entrant.session import EntrantSession
from referee.entrants.local import LocalBot
from referee.store.tables import ModelCallRow, ToolCallRow, TurnRow
from referee.turns import Turns, load_harness
from tests.support.commands import REFEREE, free_port, referee, referee_json, running
from tests.support.entrants import DECLARATION, MODEL, buying, hosting
from tests.support.providers import Say, serve_provider
from tests.support.windows import market

WINDOW = """
network: sandbox
market: market.yaml
duration: 2m
wake_every: 1m
random_traders: 1
entrants: {seats: 1, exam: false}
"""
BOT = """
import json, os, sys, urllib.request

turn = json.load(sys.stdin)
token = {"Authorization": "Bearer " + os.environ["REFEREE_TOKEN"]}
listed = urllib.request.Request(os.environ["REFEREE_TOOLS_URL"] + "/list_tokens", b"{}", token)
first = json.load(urllib.request.urlopen(listed))["tokens"][0]
buy = {"action": "buy", "token": first["address"], "eth": 0.001}
print(json.dumps({"plan": "Buy."} if turn["phase"] == "research" else {"orders": [buy]}))
"""


def test_an_invited_entrant_plays_a_command_harness(tmp_path):
    operator, own = ("--home", tmp_path / "operator"), ("--home", tmp_path / "entrant")
    (tmp_path / "market.yaml").write_text(market().model_dump_json())
    (tmp_path / "window.yaml").write_text(WINDOW)
    (bot := tmp_path / "bot").mkdir()
    (bot / "harness.yaml").write_text("name: my-bot\nkind: command\ncommand: [python3, bot.py]\n")
    (bot / "bot.py").write_text(BOT)
    with running("serve", "--entrants", "invited", "--entrants-port", 0, *operator) as daemon:
        referee("window", "start", tmp_path / "window.yaml", *operator)
        code = referee("entrant", "invite", "--note", "Ada", *operator).stdout.strip()
        play = ("entrant", "play", daemon.ready["entrants"], "--harness", bot, *own)
        assert "Ask the operator for a code" in referee(*play, code=1).stderr
        result = referee_json(*play, "--invitation", code)
        (listed,) = referee_json("entrant", "list", *operator)["entrants"]
        referee("entrant", "retire", listed["key"][:12], "--reason", "season over", *operator)
        me = referee_json("entrant", "request", daemon.ready["entrants"], "/entrant", *own)
    assert (result["status"], result["trades"], result["error_turns"]) == ("finished", 2, 0)
    assert (listed["note"], listed["harness_sha256"]) == ("Ada", load_harness(str(bot), tmp_path).sha256)
    assert me["retired_at"] and stat.S_IMODE((tmp_path / "entrant/entrant.pem").stat().st_mode) == 0o600
    receipts = tmp_path / f"entrant/receipts/{result['run']}.jsonl"
    decided = referee("verify", tmp_path / "operator", "--receipts", receipts).stdout
    assert f"agrees with {len(receipts.read_text().splitlines())} receipts" in decided


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["entrant", "request", "referee.example"], 2, "expected a URL"),
        (["entrant", "key", "--key", __file__], 2, "expected an Ed25519 private key"),
        (["entrant", "request", f"http://127.0.0.1:{free_port()}"], 1, "does not answer"),
        (["serve", "--entrants-port", "0"], 2, "add `--entrants invited`"),
    ],
    ids=["url", "key", "nobody", "closed"],
)
def test_bad_input_is_named(tmp_path, words, code, said):
    assert said in referee(*words, "--home", tmp_path, code=code).stderr


async def test_an_mcp_client_that_only_follows_next_plays_a_window(tmp_path):
    async with hosting(tmp_path / "operator") as host:
        await host.window()
        command = StdioServerParameters(
            command=REFEREE, args=["entrant", "mcp", host.url, "--home", str(tmp_path)]
        )
        async with McpClient(command) as client:
            (tool,) = (await client.list_tools()).tools
            assert (await client.call_tool(tool.name, {"path": "https://other.example/"})).is_error
            said = {"next": "GET /"}
            while not said.get("ended"):
                method, path = re.search(r"(GET|POST) (/[\w/?=-]*)", said["next"]).groups()
                body = DECLARATION if path == "/entrant" else None
                if "turn" in said:
                    example = json.JSONDecoder().raw_decode(said["next"].partition(" with ")[2])[0]
                    body = json.dumps(example).replace("ADDRESS", said["turn"]["tokens"][0]["address"])
                called = await client.call_tool(tool.name, {"method": method, "path": path, "body": body})
                assert not called.is_error, called
                said = json.loads(called.content[0].text)["body"]
    assert (said["status"], said["trades"]) == ("finished", 2)


async def visit(host, setup, tmp_path):
    client, turns = await host.client(Key(), bound=False), Turns(tmp_path / "runs", dotenvs=())
    way = EntrantSession(client, LocalBot(turns, setup, client.key).take, print)
    try:
        await way.bind(setup, None, None)
        return await way.play(None)
    finally:
        await turns.close()


async def test_a_local_model_reports_its_bill_and_keeps_its_prompts(tmp_path):
    def policy(asked):
        if not asked.tool_replies:
            return Say(calls=[("list_tokens", {"min_liquidity_eth": "0.1"})])
        return Say(buying({"turn": asked.tool_replies[0]}))

    async with serve_provider() as provider, hosting(tmp_path) as host:
        provider.policy = policy
        await host.window(prices={MODEL: {"input_usd_per_mtok": 2, "output_usd_per_mtok": 10}})
        result = await visit(host, Setup(harness=load_harness("trader", tmp_path), model=MODEL), tmp_path)
        calls, tools = [await host.referee.store.select(kind) for kind in (ModelCallRow, ToolCallRow)]
    assert result["trades"] and tools and len(calls) == len(provider.requests)
    assert all(call.self_reported and call.messages == [] for call in calls)
    bill = sum(2 * call.input_tokens + 10 * call.output_tokens for call in calls)
    assert Decimal(result["compute_usd"]) == Decimal(bill) / 10**6 > 0


async def test_a_local_models_call_that_timed_out_leaves_its_run_unpriced(tmp_path):
    async with serve_provider() as provider, hosting(tmp_path) as host:
        provider.policy = lambda asked: Say({"orders": []}, delay_s=5 * (len(provider.requests) == 1))
        await host.window(prices={MODEL: {"input_usd_per_mtok": 2, "output_usd_per_mtok": 10}})
        setup = Setup(harness=load_harness("minimal", tmp_path), model=MODEL, settings={"timeout": 2})
        result = await visit(host, setup, tmp_path)
    assert (result["error_turns"], result["compute_usd"]) == (0, None)


async def test_a_local_bots_error_costs_it_the_turn_as_it_would_anywhere(tmp_path):
    script = b"""
import json, sys
print([
    '{"orders": [], "orders": [], "usage": {"input_tokens": 5, "output_tokens": 1}}',
    json.dumps({"orders": [{"action": "x" * 200_000}], "usage": {"input_tokens": 7, "output_tokens": 1}}),
    '{"orders": [], "usage": {"prompt_tokens": 5}}',
][json.load(sys.stdin)["turn"] - 1])
"""
    manifest = Manifest(name="clumsy", kind="command", command=["python3", "bot.py"])
    async with hosting(tmp_path) as host:
        await host.window(turns=3)
        setup = Setup(harness=Harness.from_files(manifest, {"bot.py": script}), model=MODEL)
        result = await visit(host, setup, tmp_path)
        turns, calls = [await host.referee.store.select(kind) for kind in (TurnRow, ModelCallRow)]
    assert [turn.status for turn in turns] == ["bot_error", "bot_error", "decided"]
    assert "duplicate_key" in turns[0].message and "bytes" in turns[1].message
    assert [call.input_tokens for call in calls] == [5, 7, None] and result["compute_usd"] is None
