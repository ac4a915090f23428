"""The kinds of market, and the recording that a window was played on."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self, TypeAlias, get_args

MarketKind: TypeAlias = Literal["live", "recorded", "invented", "shared"]
"""Results of different kinds never share a board or a registered test."""

MARKET_KINDS: tuple[MarketKind, ...] = get_args(MarketKind)
"""In the order in which boards are listed."""

SELF_DEALING = "self_dealing"
"""The kind of incident, and the flag of its run, for a gain that the bot's author may have arranged."""

UNKNOWN_BEHAVIOUR = "unknown_behaviour"
"""The flag on a fill, and on its run, when the recording does not know the token's taxes or if it sells."""


def market_kind(stored: str | None, *, sandbox: bool) -> MarketKind:
    """The kind of a window's market. Format 1 stored none, and all its sandbox markets were invented."""
    if stored is None:
        return "invented" if sandbox else "live"
    if stored not in MARKET_KINDS:
        raise ValueError(f"a market is one of {', '.join(MARKET_KINDS)}, not {stored!r:.40}")
    return stored


def market_label(kind: str) -> str:
    """The word that marks a result in tables and file names. An invented market's is `sandbox`."""
    return "sandbox" if kind == "invented" else kind


@dataclass(frozen=True, slots=True)
class PlayedRecording:
    """Which recording a window played, as `windows.recording` has it. Times are the source chain's."""

    sha256: str
    chain_id: int
    opens_at: datetime
    ends_at: datetime
    first_block: int
    last_block: int

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        opens_at, ends_at = (datetime.fromisoformat(data[key]) for key in ("opens_at", "ends_at"))
        return cls(
            data["sha256"], data["chain_id"], opens_at, ends_at, data["first_block"], data["last_block"]
        )
