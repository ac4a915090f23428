"""A run's fills and marks are the same alone as beside other runs, whatever those trade and ask."""

import random
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from functools import partial
from operator import add
from types import SimpleNamespace

from chain.memo import Memo
from referee.store.tables import FillRow, MarkRow
from referee.window.tools import _shared_block
from tests.referee.window.test_property import chaotic
from tests.support.windows import address, buy, market, play

TOKENS = {"TWO": {}, "THREE": {}, "FOUR": {}, "CURVE": {}, "LISTS": {"kind": "blacklist_array"}}
START = datetime(2027, 1, 1, tzinfo=UTC)
SIZES = ("0.000000001", "0.01", "4.3", "100")


def moving_market():
    trades = [
        {"at": at, "do": "buy", "pool": name, "spend": "0.1", "by": "bob"}
        for at, name in ((-400, "CURVE"), (20, "THREE"), (70, "CURVE"), (100, "TWO"))
    ]
    pools = {"THREE": {"venue": "v3"}, "FOUR": {"venue": "v4"}, "CURVE": {"venue": "pons"}}
    return market(*trades, tokens=TOKENS, **pools)


def subject():
    """It buys every token first, so that its book is large enough to be packed between turns."""
    later = chaotic(1)
    return lambda turn: (
        {"orders": [buy("0.004", address(turn, name)) for name in TOKENS]}
        if turn["turn"] == 1
        else later(turn)
    )


def meddler(seed):
    draw, orders = random.Random(seed), chaotic(seed)

    async def bot(turn, tools):
        for token in draw.sample([one["address"] for one in turn["tokens"]], 3):
            asked = {"action": "buy", "token": token, "eth": draw.choice(SIZES)}
            quoted = await tools.call("quote", asked)
            await tools.call("quote", asked | {"eth": quoted.get("eth", "1")})
            await tools.call(draw.choice(("token_detail", "candles", "recent_trades")), {"token": token})
        return orders(turn)

    return bot


def results(played):
    def plain(row):
        return {name: value for name, value in asdict(row).items() if name not in ("run_id", "order_id")}

    return [[plain(row) for row in played.rows(kind, "subject")] for kind in (FillRow, MarkRow)]


async def test_a_run_gets_the_same_alone_as_beside_others(tmp_path):
    others = {f"meddler{seed}": meddler(seed) for seed in (2, 3)}
    alone = await play(tmp_path / "alone", {"subject": subject()}, moving_market(), start=START, turns=2)
    beside = await play(
        tmp_path / "beside", {"subject": subject()} | others, moving_market(), start=START, turns=2
    )
    fills, marks = results(alone)
    assert results(beside) == [fills, marks]
    assert len(fills) > len(TOKENS)
    assert {fill["checked"] for fill in fills} == {True, False}
    assert len(beside.rows(FillRow)) > len(fills)


async def test_the_block_that_tools_describe_does_not_depend_on_who_asked_first():
    async def block_at(time, head):
        return int(time - START.timestamp())

    async def nothing(*_):
        return None

    async def blocks(wake, *seconds):
        network, market = SimpleNamespace(block_at=block_at), SimpleNamespace(sync=nothing)
        access = SimpleNamespace(network=network, market=market, head=nothing)
        context, found = SimpleNamespace(access=access, shown_block=wake, tool_blocks=Memo()), []
        for second in seconds:
            context.clock = SimpleNamespace(now=partial(add, START, timedelta(seconds=second)))
            found.append(await _shared_block(context))
        return found

    wake = (START + timedelta(seconds=5), "the wake's")
    assert await blocks(wake, 34, 40, 60, 66) == ["the wake's", 35, 35, 65]
    assert await blocks(wake, 60) == [35]
    assert await blocks(None, 61) == [60]
