"""A referee that is open to entrants, in this process, and the steps that tests take through it."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

from harnesses.entrant import EntrantClient, Key
from referee.daemon import Referee
from referee.entrants.api.server import EntrantOptions
from referee.entrants.terms import EntrantLimits
from referee.home import Home
from referee.store.tables import TABLES
from referee.wiring import open_referee
from tests.support.windows import market, plan_for

MODEL = "anthropic:claude-haiku-4-5"
DECLARATION = {"name": "visitor", "model": MODEL, "harness_sha256": "ab" * 32}


@dataclass
class Host:
    referee: Referee
    url: str
    clients: list
    exams: list

    async def client(self, key=None, *, bound=True, **declared):
        client = await EntrantClient(self.url, key or Key()).__aenter__()
        self.clients.append(client)
        if bound:
            await client.call("POST", "/entrant", DECLARATION | declared)
        return client

    async def window(self, seats=1, *, exam=False, gather="5m", turns=2, **more):
        """On the virtual clock, it begins once its seats are taken."""
        offer = {"seats": seats, "exam": exam, "gather": gather}
        return (
            await self.referee.start(plan_for({}, market(), turns=turns, entrants=offer, **more))
        ).window_id

    async def rows(self):
        """How many rows each table has."""
        await self.referee.store.settle()
        counts = ", ".join(f"(SELECT count(*) FROM {kind.table})" for kind in TABLES)
        return await self.referee.store.read(
            lambda connection: connection.execute(f"SELECT {counts}").fetchall()
        )


@asynccontextmanager
async def hosting(path, admission="open", *, public_url=None, **limits):
    """Exams are played on the tests' small market. `Host.exams` has their plans as they were asked for."""
    entrants = EntrantOptions(admission, public_url=public_url, limits=EntrantLimits(**limits))
    async with open_referee(Home(path), entrants=entrants) as referee:
        start, exams = referee.start, []

        async def start_small(plan):
            if plan.purpose == "exam":
                exams.append(plan)
            return await start(plan.model_copy(update={"market": plan.market or market()}))

        referee.start = start_small
        host = Host(referee, referee.urls["entrants_listener"], [], exams)
        try:
            await referee.resume()
            yield host
        finally:
            await referee.close()
            for client in host.clients:
                await client.__aexit__()


async def join(client, window):
    return (await client.call("POST", f"/windows/{window}/join"))["run"]


async def next_turn(client, run):
    """The run's next open turn, or None once it has ended."""
    while (found := await client.call("GET", f"/runs/{run}/turn"))["status"] == "waiting":
        pass
    return found if found["status"] == "open" else None


def buying(found, eth="0.001"):
    return {"orders": [{"action": "buy", "token": found["turn"]["tokens"][0]["address"], "eth": eth}]}


async def play_out(client, run, decide=buying):
    while found := await next_turn(client, run):
        await client.call("POST", f"/runs/{run}/turns/{found['number']}/decision", decide(found))
    return await client.call("GET", f"/runs/{run}")


def problem(reply):
    """A refusal's status and name, once it is seen to be a whole problem."""
    assert set(reply.body) == {"type", "title", "status", "detail", "next"}, reply
    assert reply.body["status"] == reply.status and reply.body["next"]
    return reply.status, reply.body["type"].rpartition("/")[2]
