"""One small window with every step of an order in it, and how a troubled play of it is held to a calm one."""

from collections import Counter
from dataclasses import dataclass

from referee.api.client import reading
from referee.home import Home
from referee.store.rows import select
from referee.store.tables import (
    ClosingRow,
    FillRow,
    IncidentRow,
    LedgerRow,
    MarkRow,
    OrderEventRow,
    OrderRow,
    RunRow,
    TurnRow,
    WindowRow,
)
from referee.verify import verify
from referee.window.run import FINAL
from tests.support.windows import buy, market, plan_for, script, sell

TURNS = 3
# A resumed window looks at its stops at other seconds, so prices rest for longer than a look and a landing.
PRICES = market(
    *(
        {"at": at, "do": "move_price", "pool": "PEPE", "change": change}
        for at, change in ((1, "+2%"), (61, "+1%"), (91, "-60%"), (121, "+30%"), (170, "+5%"))
    ),
    share="10%",
)
STOP = {"action": "stop_loss", "token": "PEPE", "amount": "all", "price_eth": "50%"}


def bots():
    """Between them: fills, a refusal, a revert, a stop that fires, and holdings at the close."""
    return {
        "stopper": script(t1=[buy(), buy("0.005"), STOP], t2=[sell("25%")], t3=[buy("0.002")]),
        "holder": script(t1=[buy(), buy("5")], t2=[buy(slippage_bps=0)], t3=[sell("50%")]),
    }


def plan(**more):
    return plan_for(bots(), PRICES, turns=TURNS, **{"random_traders": 1} | more)


@dataclass
class Story:
    """What happened to one run, less the ids and times that differ between two plays."""

    turns: dict
    orders: dict
    fills: dict
    ledger: list
    marks: dict

    @property
    def first_lost_turn(self):
        """The first turn that an outage touched, from which the run may part from its twin."""
        lost = [turn for turn, (status, _) in self.turns.items() if status != "decided"]
        lost += [turn for (turn, _), events in self.orders.items() if events[-1] == "outage"]
        return min(lost, default=None)

    def numbers_before(self, turn):
        """Stops are left out: they fire later, on whatever is held by then."""
        return (
            {
                key: fill
                for key, fill in self.fills.items()
                if key[0] < turn and "armed" not in self.orders[key]
            },
            {before: mark for before, mark in self.marks.items() if before <= turn},
        )


@dataclass
class Record:
    closings: list
    incidents: Counter
    stories: list


def audited(path):
    """Check a home as `referee verify` does."""
    with verify(path, reading) as (audit, _):
        assert audit.ok, audit.failures
        return audit


def record_of(path):
    """A home's windows, which must verify and have no turn or order left unfinished."""
    assert not audited(path).unsealed
    with reading(Home(path)) as connection:
        windows = sorted(select(connection, WindowRow), key=lambda row: row.repeat)
        stories = [
            _story(connection, run.run_id)
            for window in windows
            for run in sorted(
                select(connection, RunRow, "window_id = ?", [window.window_id]), key=lambda row: row.position
            )
        ]
        incidents = Counter(row.kind for row in select(connection, IncidentRow) if row.kind != "self_dealing")
        return Record(select(connection, ClosingRow), incidents, stories)


def compare(troubled, calm):
    """Each run equals its twin, wholly or up to its first outage. Returns how many are wholly equal."""
    whole = 0
    for story, twin in zip(troubled.stories, calm.stories, strict=True):
        assert story.turns.keys() == twin.turns.keys()
        if (lost := story.first_lost_turn) is None:
            assert story == twin, (story, twin)
            whole += 1
        else:
            assert story.numbers_before(lost) == twin.numbers_before(lost), (story, twin)
    return whole


def _story(connection, run_id):
    def rows(kind):
        return select(connection, kind, "run_id = ?", [run_id])

    keys = {row.order_id: (row.turn, row.position) for row in rows(OrderRow)}
    orders = {key: [] for key in keys.values()}
    for row in rows(OrderEventRow):
        orders[keys[row.order_id]].append(row.event)
    for events in orders.values():
        assert events[-1] in FINAL and len(set(events)) == len(events), events
    ledger = [(row.kind, row.account, row.amount) for row in rows(LedgerRow)]
    assert [kind for kind, *_ in ledger].count("deposit") == bool(ledger)
    return Story(
        turns={row.turn: (row.status, row.error) for row in rows(TurnRow)},
        orders=orders,
        fills={
            keys[row.order_id]: (row.block, row.status, row.amount_in, row.amount_out, row.gas_wei)
            for row in rows(FillRow)
        },
        ledger=ledger,
        marks={row.turn: (row.block, row.cash_wei, row.value_wei) for row in rows(MarkRow)},
    )
