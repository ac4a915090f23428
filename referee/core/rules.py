"""The rules of a window: the one model that is stored, hashed, enforced and described to bots."""

from datetime import timedelta
from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from canonical.model import Canonical
from referee.core.hashing import digest
from referee.core.units import Duration, Number

MAX_TURNS = 10_000
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "classic": {"landing_delay": "0s", "own_impact": False, "standing_orders": False},
}


def expand_preset(data: Any) -> Any:
    """Turn `classic`, or `{preset: classic, ...}`, into the settings that it stands for."""
    if isinstance(data, str):
        data = {"preset": data}
    if not isinstance(data, dict) or "preset" not in data:
        return data
    own = dict(data)
    name = str(own.pop("preset")).strip().lower()
    if name not in PRESETS:
        raise ValueError(f"unknown preset {name[:40]!r}; choose from {', '.join(PRESETS)}")
    return PRESETS[name] | own


class TokenFilters(Canonical):
    """Which tokens a turn lists: those that pass, the largest volume in the last hour first."""

    count: int = Field(default=30, ge=1, le=200, description="Tokens listed in a turn, at most.")
    min_liquidity_eth: Number = Field(default=Decimal("0.05"), ge=0, description="Real liquidity, at least.")
    min_trades: int = Field(default=1, ge=0, description="Trades in the last hour, at least.")
    min_age: Duration = Field(default=timedelta(0), description="Age of the token's first pool, at least.")
    max_age: Duration | None = Field(default=None, description="Age of the token's first pool, at most.")


class Rules(Canonical):
    """Every setting that a result depends on. Setups are compared only under equal rules."""

    duration: Duration = Field(default=timedelta(hours=1), description="From the opening to the close.")
    wake_every: Duration = Field(default=timedelta(minutes=10), description="Time between turns.")
    stake_usd: Number = Field(
        default=Decimal(100), gt=0, le=10**9, description="Each run's stake, paid in ETH."
    )
    turn_time: Duration = Field(default=timedelta(minutes=5), description="Real time for one turn.")
    research_time: Duration = Field(
        default=timedelta(minutes=20), description="Real time for the research turn; 0 leaves it out."
    )
    max_orders: int = Field(default=5, ge=1, le=100, description="Orders in one decision, at most.")
    slippage_bps: int = Field(
        default=500, ge=0, le=10_000, description="Slippage for an order that names none."
    )
    landing_delay: Duration = Field(default=timedelta(seconds=2), description="From a decision to its fills.")
    halvings: int = Field(default=7, ge=0, le=16, description="Times a mark halves a sale that reverts.")
    own_impact: bool = Field(
        default=True, description="Carry a run's price impact past the turn that made it."
    )
    standing_orders: bool = Field(default=True, description="Allow stops and limit orders.")
    max_standing_orders: int = Field(
        default=10, ge=1, le=100, description="Armed at once in one run, at most."
    )
    watch_every: Duration = Field(
        default=timedelta(seconds=5), description="Time between looks at standing orders."
    )
    max_positions: int = Field(default=5, ge=1, le=50, description="Liquidity positions in one run, at most.")
    position_cap_bps: int = Field(
        default=1000, ge=1, le=1000, description="A run's share of a pool's real active liquidity, at most."
    )
    must_trade: bool = Field(default=True, description="A run that never trades is disqualified.")
    compute_cap_usd: Number | None = Field(default=None, ge=0, description="A run's model bill, at most.")
    fills: Literal["paper", "mined"] = Field(
        default="paper", description="`mined` really sends each order, on a private sandbox."
    )
    ask_forecasts: bool = Field(default=False, description="Tell bots that they may give forecasts.")
    deals: bool = Field(default=False, description="Let runs talk and make deals; needs `fills: mined`.")
    tokens: TokenFilters = TokenFilters()

    _expand = model_validator(mode="before")(expand_preset)

    @field_validator("fills", mode="before")
    @classmethod
    def _in_any_case(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in ("duration", "wake_every", "turn_time", "watch_every"):
            if not getattr(self, name):
                raise ValueError(f"`{name}` must be longer than 0")
        if self.turns > MAX_TURNS:
            raise ValueError(f"that is {self.turns:,} turns; raise `wake_every` for at most {MAX_TURNS:,}")
        if self.landing_delay >= self.duration:
            raise ValueError("no order could land; make `duration` longer than `landing_delay`")
        if self.ask_forecasts and self.fills == "mined":
            raise ValueError("forecasts are not scored with `fills: mined`; remove `ask_forecasts`")
        if self.deals and self.fills != "mined":
            raise ValueError("`deals` is for runs that share a chain; add `fills: mined`")
        if self.deals and self.landing_delay >= self.duration - (self.turns - 1) * self.wake_every:
            raise ValueError("deals follow a turn's orders; make every turn longer than `landing_delay`")
        return self

    @property
    def turns(self) -> int:
        """Trading turns: the first at the opening, none at the close."""
        return -(-self.duration // self.wake_every)

    @property
    def sha256(self) -> str:
        return digest(self.model_dump(mode="json"))
