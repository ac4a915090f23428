"""A command bot's tools over HTTP: one turn's token, checked arguments and limits."""

import json

import aiohttp
import pytest

from chain.errors import MarketOutageError
from referee.core.errors import RefusalError
from referee.core.tools import ToolReply
from tests.support.turns import TOKEN, python_bot, take

CLIENT = """
from urllib.request import Request, urlopen
def call(name, body=None):
    headers = {"Authorization": "Bearer " + os.environ["REFEREE_TOKEN"]}
    request = Request(os.environ["REFEREE_TOOLS_URL"] + name, body and body.encode(), headers)
    try:
        return json.load(urlopen(request))
    except OSError as error:
        return error.code
"""


def calling(*calls, **manifest):
    return python_bot(f"{CLIENT}print(json.dumps([call(*one) for one in {calls!r}]))", **manifest)


async def test_calls_are_checked_answered_and_recorded(turns):
    bot = calling(
        ("",),
        ("/candles", json.dumps({"token": TOKEN, "limit": 5})),
        ("/candles", json.dumps({"token": TOKEN, "limit": 5000})),
        ("/candles", "[" * 5000),
        ("/candles", json.dumps({"token": "x" * 20_000})),
        ("/quote", "{}"),
        ("/candles", " " * 100_000),
        tools=["candles", "book"],
    )
    taken = await take(turns, bot)
    listed, good, *bad, huge = json.loads(taken.answer.reply)
    assert [tool["name"] for tool in listed["tools"]] == ["candles", "book"]
    assert (good, huge) == ({"tool": "candles", "token": TOKEN, "limit": 5}, 413)
    for reply, words in zip(
        bad, ["limit: ", "one JSON object", "longer than", "no tool 'quote'"], strict=True
    ):
        assert words in reply["error"]
    assert [call.reply for call in taken.tool_calls] == [good, *bad]


async def test_a_token_is_dead_after_its_turn_and_is_not_kept(turns):
    bot = python_bot("token = os.environ['REFEREE_TOKEN']; print(token, token[::-1])")
    kept, backwards = (await take(turns, bot)).answer.reply.split()
    assert kept == "[redacted]"
    async with aiohttp.ClientSession() as http:
        for path in ("book", "mcp"):
            for headers in ({}, {"Authorization": f"Bearer {backwards[::-1]}"}):
                async with http.post(f"{turns.tools_url}/{path}", headers=headers) as response:
                    assert response.status == 401


async def test_a_tools_own_limit_refuses_the_call_and_the_turns_limit_loses_the_turn(turns):
    within = await take(turns, calling(*[("/book", "{}")] * 5, limits={"tool_calls": 5}))
    assert (within.answer.status, [call.ok for call in within.tool_calls]) == (
        "answered",
        [True] * 4 + [False],
    )
    past = await take(turns, calling(*[("/book", "{}")] * 9, limits={"tool_calls": 2}), run="other")
    assert (past.answer.error, len(past.tool_calls)) == ("tool_call_limit", 3)


@pytest.mark.parametrize(
    ("result", "told", "outage"),
    [
        (MarketOutageError("down"), "an outage", True),
        (RefusalError("you hold none"), "you hold none", False),
        (ToolReply({"text": "x" * 50_000}, frozenset({TOKEN})), "Ask for less", False),
    ],
)
async def test_a_reply_that_failed_shows_no_address(turns, result, told, outage):
    async def answer_tool(name, arguments):
        if isinstance(result, Exception):
            raise result
        return result

    taken = await take(turns, calling(("/book", "{}")), answer_tool=answer_tool)
    assert told in taken.tool_calls[0].reply["error"]
    assert (taken.shown, taken.market_outage) == (frozenset(), outage)
