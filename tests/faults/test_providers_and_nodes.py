"""A node and a model provider that fail at random, in one window."""

import json
from collections import Counter, deque

from referee.home import Home
from referee.plan import read_plan
from referee.wiring import open_referee
from tests.faults import twin
from tests.faults.forms import LONG, draws, report
from tests.support.providers import Fail, Say, serve_provider
from tests.support.proxied import put_proxy_in_front
from tests.support.proxy import Limits
from tests.support.windows import Functions, referee_with

WINDOWS = 12 if LONG else 1
MODELS = {"gpt-4o-mini": "stopper", "gpt-4o": "holder"}
TURNS = range(1, twin.TURNS + 1)
CLOSE = 60 * twin.TURNS
BAD_REPLIES = ("429", "json_429", "403", "html", "500", "drop", "lose_id", "garbage")
SHARE_OF_BAD_REPLIES = 0.2
DECIDED, OUTAGE, BOT_ERROR = "decided", "provider_outage", "bot_error"
PROVIDER_FAULTS = {
    "none": (DECIDED, lambda decision, again: Say(decision)),
    "one 500": (DECIDED, lambda decision, again: Say(decision) if again else Fail(500)),
    "one 429": (
        DECIDED,
        lambda decision, again: Say(decision) if again else Fail(429, headers={"Retry-After": "0"}),
    ),
    "500": (OUTAGE, lambda *_: Fail(500)),
    "html": (OUTAGE, lambda *_: Fail(502, "<html>Bad Gateway</html>")),
    "error in a 200": (OUTAGE, lambda *_: Fail(200, {"code": 502, "message": "upstream failed"})),
    "cut off": (BOT_ERROR, lambda decision, _: Say(f"<think>{json.dumps(decision)}", cut_off=True)),
    "wrong shape": (BOT_ERROR, lambda *_: Say({"PEPE": {"side": "buy"}})),
}


class Troubles:
    """One window's faults: bad replies throughout, and a node that is down at some wakes and landings."""

    def __init__(self, draw):
        self._draw, self._bots, self._asked = draw, twin.bots(), set()
        self.down = set(draw.sample([2, 60, 62, 120, 122, CLOSE], draw.choice([0, 1, 1, 2])))
        self.answers = {
            (name, turn): draw.choice(list(PROVIDER_FAULTS)) if draw.random() < 0.6 else "none"
            for name in MODELS.values()
            for turn in TURNS
        }
        self.limits = Limits(
            batch=draw.choice([None, 3]),
            log_spans=draw.choice([None, (5, 5, 5)]),
            lag_blocks=draw.choice([0, 2]),
            lag_every=3,
            lag_spares_head=True,
            reverse_batches=draw.random() < 0.5,
            zero_log_times=draw.random() < 0.5,
        )
        self._replies = [
            draw.choice(BAD_REPLIES) if draw.random() < SHARE_OF_BAD_REPLIES else None for _ in range(20_000)
        ]
        self._left = deque(self._replies)

    @property
    def bad_replies(self):
        return sum(map(bool, self._replies[: len(self._replies) - len(self._left)]))

    def fail_node(self, second, proxy):
        proxy.limits, proxy.faults = self.limits, self._left
        proxy.down = self._draw.choice(BAD_REPLIES[:6]) if second in self.down else None
        # A node that is down is given up on at once, and one that stumbles is waited for.
        vars(proxy.client_settings)["patience_s"] = 0.05 if proxy.down else 60

    def answer(self, asked):
        key = MODELS[asked.model], asked.turn["turn"]
        again = key in self._asked
        self._asked.add(key)
        return PROVIDER_FAULTS[self.answers[key]][1](self._bots[key[0]](asked.turn), again)

    def status(self, name, turn):
        at_wake = 60 * (turn - 1) in self.down
        return "market_outage" if at_wake else PROVIDER_FAULTS[self.answers[name, turn]][0]

    def holding_where_lost(self, name):
        """The bot for a calm play that should end alike: it holds wherever a fault cost it its orders."""
        bot = twin.bots()[name]

        def decide(turn):
            number, decision = turn["turn"], bot(turn)
            lost = self.status(name, number) != DECIDED or 60 * number - 58 in self.down
            return {"orders": []} if lost else decision

        return decide


async def play_troubled(path, troubles, monkeypatch):
    path.mkdir()
    (path / "market.yaml").write_text(twin.PRICES.model_dump_json())
    window = {
        "network": "sandbox",
        "market": "market.yaml",
        "seed": 7,
        "random_traders": 0,
        "duration": f"{CLOSE}s",
        "wake_every": "1m",
        "rules": {"research_time": "0s"},
        "bots": [{"harness": "minimal", "model": f"openai:{model}", "copies": 1} for model in MODELS],
    }
    (path / "window.yaml").write_text(json.dumps(window))
    async with open_referee(Home(path)) as referee:
        with monkeypatch.context() as patch:
            put_proxy_in_front(patch, troubles.fail_node, backoff_s=0.002)
            await referee.wait((await referee.start(read_plan(path / "window.yaml"))).window_id)
    return twin.record_of(path)


async def play_calm(path, troubles):
    bots = {name: troubles.holding_where_lost(name) for name in MODELS.values()}
    async with referee_with(path, Functions(bots)) as referee:
        await referee.wait((await referee.start(twin.plan(random_traders=0))).window_id)
    return twin.record_of(path)


def check_marks(story, calm, down):
    """Returns how many are unvalued."""
    assert story.marks.keys() == calm.marks.keys()
    for turn, (_, cash_wei, value_wei) in calm.marks.items():
        if 60 * (turn - 1) in down:
            assert story.marks[turn] == (None, cash_wei, cash_wei if value_wei == cash_wei else None)
        else:
            assert story.marks[turn] == calm.marks[turn]
    return sum(value_wei is None for *_, value_wei in story.marks.values())


async def test_each_fault_ends_in_its_own_state_and_every_number_is_the_calm_one(tmp_path, monkeypatch):
    tally, statuses = Counter(), Counter()
    async with serve_provider() as provider:
        for number in range(WINDOWS):
            troubles = Troubles(draws("providers and nodes", number))
            provider.policy = troubles.answer
            troubled = await play_troubled(tmp_path / f"troubled-{number}", troubles, monkeypatch)
            calm = await play_calm(tmp_path / f"calm-{number}", troubles)
            assert [(row.state, row.late) for row in troubled.closings] == [("closed", False)]
            for name, story, other in zip(MODELS.values(), troubled.stories, calm.stories, strict=True):
                ended = [status for status, _ in story.turns.values()]
                assert ended == [troubles.status(name, turn) for turn in TURNS], troubles.answers
                for key, events in story.orders.items():
                    if 60 * key[0] - 58 in troubles.down:
                        assert events in (["accepted", "outage"], ["refused"])
                    else:
                        assert events == other.orders[key]
                assert (story.fills, story.ledger) == (other.fills, other.ledger)
                statuses.update(ended)
                tally.update(
                    fills=len(story.fills),
                    marks=len(story.marks),
                    unvalued_marks=check_marks(story, other, troubles.down),
                    orders_in_an_outage=sum("outage" in events for events in story.orders.values()),
                )
            tally.update(bad_replies=troubles.bad_replies, node_outages=len(troubles.down))
    report(windows=WINDOWS, **tally, turns=dict(statuses))
