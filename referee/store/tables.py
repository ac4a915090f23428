"""The tables of facts about windows and runs. Rows are appended and never changed. Times are UTC."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, get_args

from prereg.causes import Cause
from referee.core.book import Account
from referee.store.rows import EXACT, Row

RunId = Annotated[str, "The run."]
WindowId = Annotated[str, "The window."]
OrderId = Annotated[str, "The order."]
TurnNumber = Annotated[int, "0 is the research turn; trading turns count from 1."]
Time = Annotated[datetime, "When, on the window's clock."]


class HarnessRow(Row, table="harnesses", key="harness_sha256"):
    """Each harness that was ever entered."""

    harness_sha256: Annotated[str, "Covers the manifest, files, tool definitions and the kind's revision."]
    name: Annotated[str, "The manifest's name."]
    kind: Annotated[str, "model, command, remote or builtin."]
    revision: Annotated[int, "Of the kind's behaviour."]
    manifest: Annotated[dict[str, Any], "The manifest, defaults filled in."]
    tools: Annotated[list[Any], "The definitions of its tools."]
    prompt_hashes: Annotated[dict[str, str], "SHA-256 of each prompt."]


class HarnessFileRow(Row, table="harness_files", key="harness_sha256 path"):
    """The files of each harness."""

    harness_sha256: Annotated[str, "The harness."]
    path: Annotated[str, "Relative to the harness's folder."]
    content_base64: Annotated[str, "The file's bytes."]


class SetupRow(Row, table="setups", key="setup_id"):
    """A harness with a model and its settings: the thing that is tested."""

    setup_id: Annotated[str, "SHA-256 of the harness hash, model and settings."]
    harness_sha256: Annotated[str, "The harness."]
    model: Annotated[str | None, "As asked for; null if the setup names none."]
    settings: Annotated[dict[str, Any], "The model's settings."]
    self_run: Annotated[bool, "An entrant ran it, so its model and compute are self-reported."]


class PlanRow(Row, table="plans", key="series_id", public=False):
    """What the operator asked for, kept to resume and repeat windows. Holds local paths: never exported."""

    series_id: Annotated[str, "The id of the series' first window."]
    plan: Annotated[dict[str, Any], "The window file, with its harnesses read in."]


class RegistrationRow(Row, table="registrations", key="test_sha256 number", public=False):
    """The private side of each registered test. The registration is in its `freeze` record."""

    test_sha256: Annotated[str, "The frozen hash."]
    number: Annotated[int, "Counts the places that its file has had, from 1."]
    path: Annotated[str, "The file, which is read again before each window."]
    secret: Annotated[str, "What its windows' seeds derive from. Published when the test ends."]


class InvitationRow(Row, table="invitations", key="code_sha256", public=False):
    """Each code that lets one entrant bind a key. Never exported."""

    code_sha256: Annotated[str, "The code itself is not kept."]
    note: Annotated[str, "The operator's reminder of whom it is for."]
    created_at: Annotated[datetime, "Real time."]
    expires_at: Annotated[datetime, "It cannot be used after this."]


class WindowRow(Row, table="windows", key="window_id"):
    """Each window that was scheduled."""

    window_id: WindowId
    series_id: Annotated[str, "The first window of the repeats that this one belongs to."]
    repeat: Annotated[int, "Its place in the series, from 0."]
    purpose: Annotated[Literal["window", "exam", "trial"], "window, exam or trial. Boards take the first."]
    registration: Annotated[str | None, "The hash of the registered test that scheduled it."]
    network: Annotated[str, "The profile's name, or that of the network that was recorded."]
    sandbox: Annotated[bool, "Played on a sandbox, not on a live chain."]
    profile: Annotated[dict[str, Any] | None, "The profile less its URLs; null on a private sandbox."]
    market: Annotated[dict[str, Any] | None, "A private sandbox's script, if not made from the seed."]
    clock: Annotated[Literal["wall", "virtual"], "wall or virtual."]
    seed: Annotated[int, "Secret until the close. On a private sandbox it fixes the market."]
    rules: Annotated[dict[str, Any], "The rules, defaults filled in."]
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
    recording: Annotated[
        dict[str, Any] | None, "The recording played: its hash, chain, times and blocks."
    ] = None
    generator: Annotated[int | None, "What wrote the market from the seed, if it did; null is 1."] = None
    planted_edge: Annotated[str | None, "The signal and size of an edge planted in a seeded market."] = None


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


class ViewRow(Row, table="views", key="window_id view_sha256"):
    """The part of a turn that many runs saw alike: rules, tokens and the decision's schema."""

    window_id: WindowId
    view_sha256: Annotated[str, "Digest of `body`."]
    body: Annotated[dict[str, Any], "Merged with `wakes.seen`, it is the turn as the bot got it."]


class WakeRow(Row, table="wakes", key="run_id turn"):
    """A turn put to a bot, stored before the bot is asked."""

    run_id: RunId
    turn: TurnNumber
    time: Time
    block: Annotated[int, "The block that the turn shows."]
    view_sha256: Annotated[str, "The shared part of the turn."]
    seen: Annotated[dict[str, Any], "The run's own part: book, plan, notes and results."]
    gas_reserve_wei: Annotated[int | None, EXACT, "Set aside for each swap's gas. Null in format 1."] = None


class TurnRow(Row, table="turns", key="run_id turn"):
    """How a turn ended. Every due turn gets one, asked or not."""

    run_id: RunId
    turn: TurnNumber
    time: Time
    status: Annotated[
        Literal["decided", "bot_error", "provider_outage", "market_outage", "referee_outage"],
        "decided, bot_error, provider_outage, market_outage, or referee_outage (missed or cut off).",
    ]
    error: Annotated[str | None, "The failure's name."] = None
    message: Annotated[str | None, "The failure in a sentence."] = None
    reply: Annotated[str | None, "The bot's raw answer. Untrusted."] = None
    log: Annotated[str | None, "The end of the bot's stderr. Untrusted."] = None
    plan: Annotated[str | None, "The research turn's plan. Untrusted."] = None
    reason: Annotated[str | None, "The bot's reason. Untrusted."] = None
    notes: Annotated[str | None, "The bot's new notes. Untrusted."] = None
    shown: Annotated[list[str] | None, "Addresses that this turn showed the run for the first time."] = None
    seconds: Annotated[float | None, "Real time that the bot took."] = None


class ModelCallRow(Row, table="model_calls", key="run_id turn number"):
    """Each request to a model."""

    run_id: RunId
    turn: TurnNumber
    number: Annotated[int, "Its place in the turn, from 1."]
    model_asked: Annotated[str, "The model asked for."]
    model_served: Annotated[str | None, "The model that the response names."]
    provider: Annotated[str | None, "Who served it."]
    response_id: Annotated[str | None, "The provider's id for the response."]
    messages: Annotated[list[Any], "What the call added to the conversation. Untrusted."]
    input_tokens: Annotated[int | None, "Cached tokens included; null if unreported."]
    output_tokens: Annotated[int | None, "Null if unreported."]
    cache_read_tokens: Annotated[int, "Input tokens read from a cache."]
    cache_write_tokens: Annotated[int, "Input tokens written to a cache."]
    seconds: Annotated[float | None, "Latency."]
    error: Annotated[str | None, "Why the call failed."]
    self_reported: Annotated[bool, "The bot reported it; the referee did not see it."]
    cost_usd: Annotated[Decimal | None, "At the paid list price. Null is unpriced, not free."]
    price_source: Annotated[str | None, "The matched model and price table, or `override`."]


class ToolCallRow(Row, table="tool_calls", key="run_id turn number"):
    """Each call to a tool, with its reply."""

    run_id: RunId
    turn: TurnNumber
    number: Annotated[int, "Its place in the turn, from 1."]
    name: Annotated[str, "The tool asked for. Untrusted."]
    arguments: Annotated[dict[str, Any], "As given. Untrusted."]
    reply: Annotated[dict[str, Any], "As answered."]
    seconds: Annotated[float, "Real time taken."]


class OrderRow(Row, table="orders", key="run_id turn position"):
    """Each order of a stored decision, good or bad."""

    order_id: OrderId
    run_id: RunId
    turn: TurnNumber
    position: Annotated[int, "Its place in the decision, from 1."]
    action: Annotated[str | None, "Null if the order names no known action."]
    token: Annotated[str | None, "Null if the order names no valid address."]
    request: Annotated[dict[str, Any], "The order as the bot gave it. Untrusted."]


class OrderEventRow(Row, table="order_events", key="run_id number"):
    """What happened to each order. Its last event is its status."""

    run_id: RunId
    number: Annotated[int, "Counts the run's events, from 1."]
    order_id: OrderId
    time: Time
    event: Annotated[
        str, "accepted, armed, triggered, sent, then filled, reverted, refused, outage, cancelled or expired."
    ]
    reason: Annotated[str | None, "Why, in words."] = None
    block: Annotated[int | None, "The block quoted, watched or landed on."] = None
    detail: Annotated[dict[str, Any] | None, "The quote and minimum output, trigger, or landing block."] = (
        None
    )
    cause: Annotated[
        Cause | None,
        f"Why the order ended without a fill: {', '.join(get_args(Cause))}. Null in format 1.",
    ] = None


class FillRow(Row, table="fills", key="order_id"):
    """An order's simulated transaction. The order's id is the idempotency key."""

    order_id: OrderId
    run_id: RunId
    number: Annotated[int, "Counts the run's fills, from 1."]
    time: Time
    block: Annotated[int, "The block that it was simulated on."]
    block_hash: Annotated[str, "Its hash."]
    action: Annotated[str, "buy or sell (whichever order led to it), open_position or close_position."]
    token: Annotated[str, "The token's address."]
    symbol: Annotated[str, "The token's symbol. Untrusted."]
    decimals: Annotated[int, "The token's decimals."]
    status: Annotated[Literal["filled", "reverted"], "filled or reverted."]
    reason: Annotated[str | None, "Why it reverted, or why it is unchecked."]
    checked: Annotated[bool, "The chain's own code gave these amounts."]
    venue: Annotated[str, "The route, in short."]
    route: Annotated[dict[str, Any], "The route's pools, or its aggregator."]
    amount_in: Annotated[int, EXACT, "Wei for a buy or an opening, token units for a sale; else 0."]
    amount_out: Annotated[int, EXACT, "Token units bought or left over; wei for a sale or a closing."]
    unmoved_out: Annotated[int | None, EXACT, "`amount_out` without the run's earlier price impact."]
    held_before: Annotated[int, EXACT, "The wallet's token balance before."]
    held_after: Annotated[int, EXACT, "The wallet's token balance after."]
    gas_used: Annotated[int, "Gas, approvals included."]
    gas_wei: Annotated[int, EXACT, "What the gas cost, with the L1 data fee."]
    costs: Annotated[dict[str, Any], "Fees, taxes and impact in wei, where known. Already in the amounts."]
    flags: Annotated[list[str], "What was unusual about the simulation."]
    transactions: Annotated[list[Any], "The transactions simulated."]
    request: Annotated[dict[str, Any], "What the node was asked."]
    reply: Annotated[dict[str, Any], "What it answered."]
    wallet: Annotated[dict[str, Any], "The paper wallet afterwards."]
    position: Annotated[dict[str, Any] | None, "The position opened or closed, with its `name`."] = None


class LedgerRow(Row, table="ledger", key="run_id number"):
    """Each change to a book. A book is the fold of its rows."""

    run_id: RunId
    number: Annotated[int, "Counts the run's rows, from 1."]
    order_id: Annotated[str | None, "The fill's order; null for the deposit."]
    kind: Annotated[str, "deposit, gas, the fill's action, or rebase (the token changed the balance)."]
    account: Annotated[Account, "cash, unchecked (proceeds), tokens or position."]
    token: Annotated[str | None, "The token held or traded."]
    amount: Annotated[int, EXACT, "Signed: wei, token units, or a position's liquidity."]
    checked: Annotated[bool, "Whether the fill was checked."]
    position: Annotated[str | None, "The position's name, in the position account."] = None


class MarkRow(Row, table="marks", key="run_id turn"):
    """A book's liquidation value at one block."""

    run_id: RunId
    turn: Annotated[int, "The turn that it comes before; for the closing mark, one past the last."]
    closing: Annotated[bool, "The run's final value."]
    time: Time
    block: Annotated[int | None, "Null if the node gave no block."]
    block_hash: Annotated[str | None, "Its hash."]
    ledger_rows: Annotated[int, "How many of the run's ledger rows the book held."]
    cash_wei: Annotated[int, EXACT, "Checked cash."]
    value_wei: Annotated[int | None, EXACT, "The headline: only what was checked. Null is unvalued."]
    every_fill_wei: Annotated[int | None, EXACT, "The second line: unchecked amounts too."]
    unmoved_wei: Annotated[int | None, EXACT, "The headline without own price impact; closing marks only."]
    holdings: Annotated[list[Any], "Each holding's or position's token, amount, value_wei, checked and note."]


class IncidentRow(Row, table="incidents", key="window_id number"):
    """Something that went wrong in a window and was nobody's decision."""

    window_id: WindowId
    number: Annotated[int, "Counts the window's incidents, from 1."]
    time: Time
    kind: Annotated[
        str, "market_outage, missed_wake, resumed, unwatched, block_changed or unknown_behaviour."
    ]
    message: Annotated[str, "What happened."]
    since: Annotated[datetime | None, "When it began, if it lasted."] = None
    order_id: Annotated[str | None, "The fill that it is about."] = None


class TrialRow(Row, table="trials", key="window_id"):
    """Which trial a window is, and what it is judged by. Points are not stored: a schedule gives them."""

    window_id: WindowId
    scenario: Annotated[str, "The scenario's name."]
    version: Annotated[int, "The scenario's version. Versions are never mixed."]
    scenario_sha256: Annotated[str, "Covers the version's briefs, caps, rules, markets and verifiers."]
    summary: Annotated[str, "The scenario in a sentence, for readers. The bot was not shown it."]
    season: Annotated[str, "The name from which the variants' seed derives."]
    variant: Annotated[int, "1 to 5."]
    sitting: Annotated[int, "Shared by the replicates of one `trial run`. A later one has a higher number."]
    replicate: Annotated[int, "Its place in the sitting, from 1."]
    replicates: Annotated[int, "How many the sitting was to have."]
    briefs: Annotated[list[str], "What the bot was told, for each turn."]
    steps: Annotated[int, "The most model calls in one turn."]
    tokens: Annotated[int, "The most model tokens in one turn."]
    notes_only: Annotated[
        bool, "Between turns the bot kept its book and notes: no results, history or files."
    ]
    pushes: Annotated[int | None, "The most pushes, if the bot had only the entrants' API; else null."]
    graded: Annotated[bool, "False if the verifiers are only reported."]
    verifiers: Annotated[list[Any], "Each one's name, tier, role and conditions, with the variant's values."]


class PushRow(Row, table="pushes", key="run_id number"):
    """Each time that a trial's bot stopped early and was told to go on."""

    run_id: RunId
    number: Annotated[int, "Counts the run's pushes, from 1."]
    turn: TurnNumber
    told: Annotated[dict[str, Any], "What the bot was given."]


class RecordRow(Row, table="records", key="number"):
    """The record log: each record's digest covers the one before."""

    number: Annotated[int, "Its place in the log, from 1."]
    time: Annotated[datetime, "Real time, whatever a window's clock says."]
    kind: Annotated[
        str, "Such as window_scheduled, window_opened, run_closed, window_closed, void, exam, alias, freeze."
    ]
    subject: Annotated[str, "The window, run, setup, model or registered test that it is about."]
    body: Annotated[dict[str, Any], "What is recorded."]
    previous: Annotated[str, "The digest of the record before; zeros for the first."]
    digest: Annotated[str, "SHA-256 of the canonical JSON of the other fields."]


TABLES: tuple[type[Row], ...] = (
    HarnessRow,
    HarnessFileRow,
    SetupRow,
    PlanRow,
    RegistrationRow,
    InvitationRow,
    WindowRow,
    OpeningRow,
    ClosingRow,
    RunRow,
    ViewRow,
    WakeRow,
    TurnRow,
    ModelCallRow,
    ToolCallRow,
    OrderRow,
    OrderEventRow,
    FillRow,
    LedgerRow,
    MarkRow,
    IncidentRow,
    TrialRow,
    PushRow,
    RecordRow,
)
