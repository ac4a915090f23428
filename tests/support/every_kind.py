"""A market with every venue and every kind of token, and its recording through the strict proxy."""

from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import NamedTuple

from chain.network import Network
from chain.recording import write_recording
from chain.recording.recorder import Recorder
from chain.sandbox import TOKEN_KINDS, MarketScript, Sandbox
from prereg.scores import IMPACT_FLAGS
from referee.recordings import RecordingFile
from referee.store.tables import FillRow
from tests.support.proxy import Limits, Proxy
from tests.support.sandbox import OPENS_AT
from tests.support.windows import buy, play, sell

DURATION_S = 300
LONG_AGO = -3 * 3600
"""Before a recording's history, but among the launches that it reads."""
VENUES = {
    "V2": {"venue": "v2"},
    "V3": {"venue": "v3", "fee": 10_000, "protocol_fee": True},
    "V4": {"venue": "v4", "protocol_fee": True},
    "IN_USDG": {"venue": "v4", "quote": "USDG"},
    "ONE_SIDED": {"venue": "v3"},
    "FEE_HOOK": {"venue": "v4", "hook": "fee"},
    "DYNAMIC": {"venue": "v4", "hook": "dynamic_fee"},
    "CURVE": {"venue": "pons", "creator_tax_bps": 200},
    "USDG_CURVE": {"venue": "pons", "quote": "USDG"},
    "GRADUATE": {"venue": "pons", "creator_tax_bps": 100},
    "QUIET": {"venue": "v3"},
    "QUIET_CURVE": {"venue": "pons"},
    "ANCIENT": {"venue": "v4"},
    "ANCIENT_V2": {"venue": "v2"},
    "RUGGED": {"venue": "v2"},
    "LATE": {"venue": "v4"},
    "TAX_RAISED": {"venue": "v2"},
}


def every_kind(kinds=tuple(TOKEN_KINDS)):
    """Each token has a pool of its own name. Those of the given kinds trade on V2; the others are plain."""
    tokens = {name: {} for name in VENUES} | {kind: {"kind": kind} for kind in kinds}
    pools = {name: {"token": name} | VENUES.get(name, {"venue": "v2"}) for name in tokens}
    actions = []
    for at, (name, pool) in enumerate(pools.items()):
        scale = 3000 if pool.get("quote") else 1
        born = {"ANCIENT": -3 * 86_400, "ANCIENT_V2": -3 * 86_400, "LATE": 30}.get(name, LONG_AGO)
        shape = {"one_sided": True} if name == "ONE_SIDED" else {}
        actions.append({"at": born, "do": "launch", "pool": name, "depth": 3 * scale} | shape)
        trades = [(born + 20, "buy", "alice")]
        if not name.startswith("QUIET") and name != "LATE":
            trades += [(-400, "buy", "bob"), (-300, "sell", "alice")]
        if not name.startswith("QUIET"):
            trades += [(70 + at % 3, "buy", "carol"), (140, "sell", "bob"), (200, "buy", "dan")]
        for time, side, by in () if name in ("reverts", "burns_gas") else trades:
            size = {"spend": str(scale * 0.02)} if side == "buy" else {"amount": "50%"}
            actions.append({"at": time, "do": side, "pool": name, "by": by, "may_revert": True} | size)
    actions += [
        {
            "at": LONG_AGO + 60,
            "do": "add_liquidity",
            "pool": "V3",
            "depth": 1,
            "range": ["-3%", "+3%"],
            "tokens": "50%",
        },
        {"at": 100, "do": "remove_liquidity", "pool": "V3", "share": "30%"},
        {"at": 90, "do": "buy", "pool": "GRADUATE", "spend": 9},
        {"at": 95, "do": "graduate", "pool": "GRADUATE"},
        {"at": 150, "do": "remove_liquidity", "pool": "RUGGED"},
        {"at": 130, "do": "set_token", "token": "TAX_RAISED", "set": {"tax_bps": 2000}},
    ]
    if "rebasing" in kinds:
        actions.append({"at": 110, "do": "rebase", "token": "rebasing", "change": "+10%"})
    return MarketScript(block_every=30, blocks_from=0, tokens=tokens, pools=pools, actions=actions)


@asynccontextmanager
async def long_after(script):
    """The sandbox, and a strict proxy that by then refuses the state of the whole window."""
    async with Sandbox(script, OPENS_AT, lead_s=0) as sandbox:
        await sandbox.advance(OPENS_AT + DURATION_S + 660)
        async with Proxy(sandbox.url, Limits.measured(rate=200, burst=20)) as proxy:
            yield sandbox, proxy


async def record(profile, folder, start=OPENS_AT, duration_s=DURATION_S):
    async with Network(profile) as network:
        recorder = await Recorder.up_to(network, start + duration_s, folder / "logs", lambda _: None)
        return await recorder.recording(start, start + duration_s)


class Scores(NamedTuple):
    """One bot's returns, in points."""

    original: float
    recorded: float
    flagged: bool
    """A fill on the recording is flagged or unchecked."""


async def compare_windows(folder, script, recording, names):
    """A bot for each token buys it twice and sells half, on the script's market and on its recording."""
    write_recording(recording, folder / "market.recording.gz")
    sources = {name: script.address_of(name) for name in names}

    def bot(name):
        token = sources[name]
        orders = {2: [buy("0.02", token)], 3: [sell("50%", token)], 4: [buy("0.005", token)]}
        return lambda turn: {"orders": orders.get(turn["turn"], [])}

    bots = {f"bot-{at}": bot(name) for at, name in enumerate(names)}
    terms = {"turns": DURATION_S // 60, "start": datetime.fromtimestamp(OPENS_AT, UTC)}
    terms["rules"] = {"tokens": {"min_liquidity_eth": 0, "min_trades": 0, "count": 200}}
    original = await play(folder / "original", bots, script, **terms)
    file = RecordingFile.read(folder / "market.recording.gz")
    recorded = await play(folder / "recorded", bots, market=None, markets=[file], **terms)
    return {
        name: Scores(
            *(_points(played.run(bot)) for played in (original, recorded)),
            any(_doubted(fill) for fill in recorded.rows(FillRow, bot)),
        )
        for name, bot in zip(names, bots, strict=True)
    }


def _doubted(fill):
    """Flags of own impact are raised on the original too, so they excuse no difference."""
    return not fill.checked or bool(set(fill.flags) - set(IMPACT_FLAGS))


def _points(run):
    return 100 * (int(run["final_wei"]) / int(run["stake_wei"]) - 1)
