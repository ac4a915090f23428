"""A daemon that repeats hour-long virtual windows, and what it holds on to between them."""

import asyncio
import gc
import threading

import psutil

from harnesses import Harness, Manifest, Setup
from referee.api.operator import hold
from referee.home import Home
from referee.plan import PlanEntry
from referee.store.tables import WindowRow
from tests.faults import twin
from tests.faults.forms import LONG, report
from tests.support.forks import apart
from tests.support.windows import Functions, buy, market, plan_for, script, sell

HOURS = 24 if LONG else 3
WARM_UP = HOURS // 3
TRADER = {"trader": script(t1=[buy(), twin.STOP], t2=[sell("50%")], t4=[sell()], t5=[buy()])}
HOLDER = Manifest(
    name="holder", kind="command", command=["sh", "-c", "cat >/dev/null; echo '{\"orders\": []}'"]
)


class Mixed(Functions):
    """The holder is a real process each turn."""

    def __init__(self, commands):
        super().__init__(TRADER)
        self._commands = commands

    async def take(self, setup, *rest):
        self.seen["trader"].clear()
        return await (super() if setup.harness.name in self.bots else self._commands).take(setup, *rest)


def held(home):
    gc.collect()
    process = psutil.Process()
    return {
        "megabytes": round(process.memory_info().rss / 1e6),
        "objects": len(gc.get_objects()),
        "handles": process.num_fds(),
        "processes": len(process.children(recursive=True)),
        "tasks": len(asyncio.all_tasks()),
        "threads": sum(not thread.name.startswith("asyncio") for thread in threading.enumerate()),
        "folders": len(list(home.scratch.glob("runs/*"))),
    }


async def soak(path):
    """What the daemon holds as each window has ended and its successor is scheduled."""
    rules = {"duration": "1h", "wake_every": "10m" if LONG else "30m", "watch_every": "5m"}
    prices = market().model_copy(update={"block_every": 300})
    plan = plan_for(TRADER, prices, rules=rules, random_traders=2, repeat={"times": HOURS + 1})
    holder = PlanEntry(name="holder", setup=Setup(harness=Harness.from_files(HOLDER, {})))
    samples, done = [], asyncio.Event()

    def sample(rows):
        if rows and isinstance(rows[0], WindowRow) and rows[0].repeat:
            samples.append(held(referee.home))
            if len(samples) == HOURS:
                done.set()

    async with hold(Home(path), keeps_going=True) as referee:
        referee.turns.runners["command"] = Mixed(referee.turns.runners["command"])
        referee.store.listeners.append(sample)
        await referee.start(plan.model_copy(update={"entries": [*plan.entries, holder]}))
        await done.wait()
    return samples


def test_repeating_windows_leave_nothing_behind(tmp_path):
    _, samples = apart(soak, tmp_path)
    audit, warm, last = twin.audited(tmp_path), samples[WARM_UP], samples[-1]
    report(hours=HOURS, **audit.checked, **{name: [one[name] for one in samples] for name in last})
    assert (last["processes"], last["folders"]) == (0, 0)
    for name in ("handles", "tasks", "threads"):
        assert min(one[name] for one in samples[WARM_UP + 1 :][-3:]) <= warm[name], name
    assert last["objects"] < 1.02 * warm["objects"]
    assert last["megabytes"] < 1.2 * warm["megabytes"]
