"""The tables of windows: their schedule, opening, closing, runs and incidents."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal

from canonical import Json
from referee.store.rows import EXACT, Row
from referee.store.tables.columns import RunId, Time, WindowId


class WindowRow(Row, table="windows", key="window_id"):
    """Each window that was scheduled."""

    window_id: WindowId
    series_id: Annotated[str, "The first window of the repeats that this one belongs to."]
    repeat: Annotated[int, "Its place in the series, from 0."]
    purpose: Annotated[Literal["window", "exam", "trial"], "window, exam or trial. Boards take the first."]
    registration: Annotated[str | None, "The hash of the registered test that scheduled it."]
    network: Annotated[str, "The profile's name, or that of the network that was recorded."]
    sandbox: Annotated[bool, "Played on a sandbox, not on a live chain."]
    profile: Annotated[Json | None, "The profile less its URLs; null on a private sandbox."]
    market: Annotated[Json | None, "A private sandbox's script, if not made from the seed."]
    clock: Annotated[Literal["wall", "virtual"], "wall or virtual."]
    seed: Annotated[int, "Secret until the close. On a private sandbox it fixes the market."]
    rules: Annotated[Json, "The rules, defaults filled in."]
    rules_sha256: Annotated[str, "Digest of `rules`."]
    rules_text: Annotated[str, "The rules as bots were told them."]
    scheduled_at: Annotated[datetime, "Real time at which it was scheduled."]
    planned_at: Annotated[datetime, "The planned opening, on the window's clock."]
    referee_version: Annotated[str, "The referee's version."]
    referee_commit: Annotated[str | None, "Its git commit, where known."]
    referee_dirty: Annotated[bool | None, "Whether the checkout had uncommitted changes."]
    sandbox_version: Annotated[int | None, "The version of a private sandbox's contracts; null is 1."] = None
    market_kind: Annotated[
        Literal["live", "recorded", "invented", "shared"] | None,
        "live, recorded, invented or shared. If null: invented on a sandbox, and else live.",
    ] = None
    masked: Annotated[bool | None, "Bots saw a recording under other names, addresses and dates."] = None
    recording: Annotated[Json | None, "The recording played: its hash, chain, times and blocks."] = None
    generator: Annotated[int | None, "What wrote the market from the seed, if it did; null is 1."] = None
    planted_edge: Annotated[str | None, "The signal and size of an edge planted in a seeded market."] = None
    sweep_markets: Annotated[
        int | None, "If its series is a sweep, how many windows every setup plays. Later ones are held out."
    ] = None
    sweep_held_out: Annotated[int | None, "How many more the sweep holds out for the chosen setup."] = None
    simulation: Annotated[int | None, "The version of the code that made its fills. Null in format 1."] = None
    characters: Annotated[list[Any] | None, "The scripted parties to its talk and deals, if any."] = None


class OpeningRow(Row, table="openings", key="window_id"):
    """A window's opening. A window without one never opened."""

    window_id: WindowId
    opens_at: Annotated[datetime, "The first wake."]
    closes_at: Annotated[datetime, "The closing time."]
    block: Annotated[int, "The opening block."]
    block_hash: Annotated[str, "Its hash."]
    eth_usd: Annotated[Decimal, "Dollars for one ETH at that block. Prices the stake and compute."]
    stake_wei: Annotated[int, EXACT, "Each run's stake."]


class ClosingRow(Row, table="closings", key="window_id"):
    """How a window ended. A window without one is still open, or yet to open."""

    window_id: WindowId
    time: Time
    state: Annotated[
        Literal["closed", "stopped", "skipped"], "closed; stopped early; or skipped before it opened."
    ]
    reason: Annotated[str | None, "Why it was stopped or skipped."] = None
    block: Annotated[int | None, "The block of the closing marks; null if none was to be had."] = None
    block_hash: Annotated[str | None, "Its hash."] = None
    late: Annotated[bool, "The closing block's state was lost, so a later block was used."] = False
    no_control: Annotated[bool, "No random trader traded."] = False


class RunRow(Row, table="runs", key="run_id"):
    """One setup, or one random trader, in one window."""

    run_id: RunId
    window_id: WindowId
    position: Annotated[int, "Its place in the window, from which its seed and wallet derive."]
    name: Annotated[str, "The label shared by a setup's copies."]
    role: Annotated[Literal["bot", "random"], "bot or random."]
    copy: Annotated[int, "Counts a setup's runs in the window, from 1."]
    setup_id: Annotated[str, "The setup."]
    harness_sha256: Annotated[str, "The setup's harness."]
    wallet: Annotated[str, "The paper wallet's address. Nobody has its key."]
    matrix: Annotated[Json | None, "The setup's value for each key, if a matrix made it."] = None


class IncidentRow(Row, table="incidents", key="window_id number"):
    """Something that went wrong in a window and was nobody's decision."""

    window_id: WindowId
    number: Annotated[int, "Counts the window's incidents, from 1."]
    time: Time
    kind: Annotated[
        str,
        "market_outage, missed_wake, resumed, unwatched, block_changed, unknown_behaviour, self_dealing "
        "or snapshot_dropped.",
    ]
    message: Annotated[str, "What happened."]
    since: Annotated[datetime | None, "When it began, if it lasted."] = None
    order_id: Annotated[str | None, "The fill that it is about."] = None
