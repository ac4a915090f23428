"""A referee is whole as `open_referee` gives it, and the released ways to add to one still work."""

import aiohttp

from harnesses.entrant import EntrantClient, Key
from referee.home import Home
from referee.wiring import open_referee
from tests.support.entrants import DECLARATION
from tests.support.turns import python_bot, take

LISTS_TOOLS = """
import urllib.request
headers = {"Authorization": "Bearer " + os.environ["REFEREE_TOKEN"]}
request = urllib.request.Request(os.environ["REFEREE_TOOLS_URL"], headers=headers)
print(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).status)
"""


async def test_a_bare_referee_serves_its_bots_their_tools(tmp_path):
    async with open_referee(Home(tmp_path)) as referee:
        result = await take(referee.turns, python_bot(LISTS_TOOLS))
    assert result.answer.reply.strip() == "200"


async def test_the_released_functions_open_a_running_referee_to_entrants_and_workers(tmp_path):
    from referee import daemon
    from referee.api.operator import serve_tools
    from referee.cli.entrant import entrance

    async with daemon.open_referee(Home(tmp_path), keeps_going=True) as referee:
        async with entrance("open", None, 0, None)(referee) as urls:
            async with EntrantClient(urls["entrants"], Key()) as client:
                assert (await client.request("POST", "/entrant", DECLARATION)).status == 200
            assert "remote" in referee.turns.runners
        assert "remote" not in referee.turns.runners
        async with (
            serve_tools(referee, "127.0.0.1", 0) as url,
            aiohttp.request("GET", f"{url}/tools") as reply,
        ):
            assert reply.status == 401
