"""The JSON objects with which the operator's operations and queries answer. Times are ISO text, in UTC."""

from typing import Literal, NotRequired, TypedDict

from canonical import Json


class WindowSummary(TypedDict):
    """The seed and the recording's hash are None until the window has ended."""

    window: str
    series: str
    repeat: int
    purpose: str
    network: str
    sandbox: bool
    market_kind: Literal["live", "recorded", "invented", "shared"]
    masked: bool
    generator: int | None
    planted_edge: str | None
    recording: str | None
    state: str
    reason: str | None
    flags: list[str]
    planned_at: str
    opens_at: str | None
    closes_at: str | None
    duration: str
    wake_every: str
    rules_sha256: str
    stake_wei: str | None
    seed: str | None


class WindowResult(WindowSummary):
    runs: list[Json]
    notes: list[str]
    incidents: list[Json]
    proof: list[str]
    """In sentences, how much of the bots' scores is proved, once the window has ended."""


class WindowProgress(WindowSummary):
    """`status` adds `notes`, `wait` adds `ended` and `trouble`, and `run` may add `resumed`."""

    run_count: int
    turn: int | None
    thinking: int
    fills: int
    next_window: str | None
    notes: NotRequired[list[str]]
    runs: NotRequired[list[Json]]
    ended: NotRequired[bool]
    trouble: NotRequired[str | None]
    resumed: NotRequired[bool]


class SeriesProgress(TypedDict):
    """`under_way` adds up the open windows' shares of their turns. `wait_series` adds the last two keys."""

    series: str
    windows: list[str]
    planned: int
    played: int
    under_way: float
    cut_short: list[str]
    ended: NotRequired[bool]
    trouble: NotRequired[str | None]


class SweepSize(TypedDict):
    """`cap_usd` is the sum of the runs' dollar caps; None if a run with a model has none."""

    setups: int
    markets: int
    held_out: int
    runs: int
    random_runs: int
    model_turns: int
    cap_usd: str | None


class HomeStatus(TypedDict):
    """The unfinished windows, how many have ended and the last of those. `explain` adds the other keys."""

    windows: list[WindowProgress]
    ended: int
    last: WindowSummary | None
    running: NotRequired[bool]
    reasons: NotRequired[list[str]]


class ExamNetwork(TypedDict):
    """The network for which an exam's pass is valid."""

    network: str
    chain_id: int | None
    sandbox: bool


class ExamSitting(ExamNetwork):
    """One attempt at the exam. Only a pass that is not void has an `expires_at`."""

    harness: str
    harness_sha256: str
    model: str | None
    window: str | None
    run: str | None
    sat_at: str
    result: Literal["passed", "failed", "not_sat"]
    turn: int | None
    cause: str | None
    message: str | None
    record: int
    void: bool
    expires_at: str | None


class TrialStarted(TypedDict):
    window: str
    windows: list[str]
    variant: int
    sitting: int
    replicate: int
    replicates: int


class Voided(TypedDict):
    void: str
    target: str
    reason: str
    record: int
    digest: str
    warning: str | None
    """Says so if the window's registered test is compromised."""


class ModelAlias(TypedDict):
    model: str
    name: str
    time: str
    record: int


class NamedSeason(TypedDict):
    name: str
    first_day: str
    last_day: str
    record: int


class Invitation(TypedDict):
    invitation: str
    note: str
    expires_at: str


class RetiredKey(TypedDict):
    key: str
    retired_at: str
    reason: str
    by: str
