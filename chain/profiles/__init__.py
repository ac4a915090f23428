"""A network as data: its endpoints, their limits and its contracts. The shipped ones lie beside this file."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field, field_validator, model_validator

from canonical.model import Canonical
from chain.values import ETH, Address, parse_address

__all__ = ["V2", "V3", "V4", "Aggregator", "History", "Pons", "Profile", "RpcSettings", "shipped_profiles"]

VENUE_KEYS = ("v2", "v3", "v4", "pons")
"""The venues that have a key of their own in a profile."""

_Address = Annotated[str, AfterValidator(parse_address)]


class _Part(Canonical):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class RpcSettings(_Part):
    """The node's URLs and its limits."""

    urls: tuple[str, ...] = Field(default=(), repr=False)
    """The first is used; the others are fallbacks."""
    urls_env: str | None = None
    """A variable with comma-separated URLs. When set it replaces `urls`, so keys can stay out of files."""
    requests_per_s: float | None = Field(default=None, gt=0)
    """HTTP requests a second to one endpoint. None is no limit."""
    batch_size: int = Field(default=100, ge=1)
    timeout_s: float = Field(default=30, gt=0)
    patience_s: float = Field(default=45, ge=0)
    """How long a failing call is retried before it is an outage."""
    backoff_s: float = Field(default=0.25, gt=0)
    """The first pause after a failure. It doubles, up to 32 times as long."""
    call_gas: int = Field(default=50_000_000, ge=5_000_000)
    """The most gas that one `eth_call` may use."""
    log_span: int = Field(default=100_000, ge=1)
    """The most blocks in an `eth_getLogs` that gives several values for its address or a topic."""
    log_span_no_address: int = Field(default=30_000, ge=1)
    log_span_one_value: int = Field(default=10_000_000, ge=1)
    """The most blocks in an `eth_getLogs` that gives one address and one value for each topic."""
    log_results: int = Field(default=10_000, ge=2)
    max_head_age_s: int | None = Field(default=None, gt=0)
    """An older head is an outage. None suits a chain that mines only when something happens."""

    @field_validator("urls", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> tuple[str, ...]:
        return _checked_urls(value if isinstance(value, list | tuple) else [value])

    def endpoints(self) -> tuple[str, ...]:
        """The URLs in force. They may hold keys: show `origin(url)` instead."""
        given = os.environ.get(self.urls_env or "", "").replace(",", " ").split()
        if not given and not self.urls:
            raise ValueError(f"no RPC URL; set {self.urls_env or '`rpc.urls`'}")
        try:
            return _checked_urls(given) or self.urls
        except ValueError as error:
            raise ValueError(f"{self.urls_env}: {error}") from None


class V2(_Part):
    """Uniswap V2."""

    factory: _Address
    router: _Address | None = None
    block: int = Field(default=0, ge=0)
    """No pool is older than this."""


class V3(_Part):
    """Uniswap V3."""

    factory: _Address
    quoter: _Address | None = None
    """QuoterV2."""
    position_manager: _Address | None = None
    fees: tuple[int, ...] = (100, 500, 3000, 10_000)
    """The tiers in which older pools are looked for."""
    block: int = Field(default=0, ge=0)


class V4(_Part):
    """Uniswap V4."""

    pool_manager: _Address
    state_view: _Address
    quoter: _Address | None = None
    position_manager: _Address | None = None
    block: int = Field(default=0, ge=0)


class Pons(_Part):
    """The Pons V2 launchpad: bonding curves that graduate to a hooked V4 pool."""

    factory: _Address
    hook: _Address
    block: int = Field(default=0, ge=0)


class AddedVenue(_Part, extra="allow"):
    """Any other venue of `chain/venues/`. Its module checks the other keys: numbers and addresses."""

    __pydantic_extra__: dict[str, int | _Address]
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")


class Aggregator(_Part):
    """A routing service, asked when our own routes have no price."""

    name: Literal["kyberswap", "0x"]
    url: str
    key_env: str | None = None
    """The variable that holds its API key."""
    router: _Address | None = None
    """Where set, the only contract that its transactions may call."""
    requests_per_s: float = Field(default=3, gt=0)


class History(_Part):
    """What a cold start loads, and how much is kept."""

    swaps_s: int = Field(default=3600, ge=3600)
    launches_s: int = Field(default=86_400, ge=3600)
    keep_s: int = Field(default=172_800, ge=7200)

    @model_validator(mode="after")
    def _nested(self) -> Self:
        if not self.swaps_s <= self.launches_s < self.keep_s:
            raise ValueError("expected `swaps_s` <= `launches_s` < `keep_s`")
        return self


class Profile(_Part):
    """All that differs from one EVM chain to another."""

    name: str = Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")
    sandbox: bool = False
    chain_id: int = Field(gt=0)
    block_time_s: float = Field(default=1, gt=0)
    """A first guess for finding a block by its time."""
    explorer: str | None = None
    rpc: RpcSettings
    history: History = History()
    l1_fee: Literal["none", "arbitrum", "op"] = "none"
    weth: _Address
    stable: _Address
    """A token worth one US dollar."""
    stable_decimals: int = Field(default=6, ge=0, le=36)
    quote_assets: tuple[_Address, ...] = ()
    """Other assets that tokens are commonly quoted in. Unlisted ones are followed through their pools too."""
    permit2: _Address
    universal_router: _Address
    """Version 2.1.0 or 2.1.1."""
    v2: V2 | None = None
    v3: V3 | None = None
    v4: V4 | None = None
    pons: Pons | None = None
    venues: tuple[AddedVenue, ...] = ()
    aggregators: tuple[Aggregator, ...] = ()

    @field_validator("rpc", mode="before")
    @classmethod
    def _not_a_bare_url(cls, value: object) -> object:
        # pydantic's own message would repeat the value.
        if not isinstance(value, dict | RpcSettings):
            raise ValueError("expected settings, as in `rpc: {urls: [URL]}`")
        return value

    @model_validator(mode="after")
    def _has_pools(self) -> Self:
        if not (self.v2 or self.v3 or self.v4):
            raise ValueError("give at least one of `v2`, `v3` and `v4`")
        if self.pons and not self.v4:
            raise ValueError("`pons` tokens graduate to Uniswap V4; add `v4`")
        names = [*VENUE_KEYS, *(one.name for one in self.venues)]
        if len(set(names)) < len(names):
            raise ValueError(f"each of `venues` needs a name of its own, and not {', '.join(VENUE_KEYS)}")
        return self

    def venue_entries(self) -> dict[str, object]:
        """The settings of each venue that the network has, by the venue's name."""
        keyed = {key: entry for key in VENUE_KEYS if (entry := getattr(self, key))}
        return keyed | {one.name: one.model_extra for one in self.venues}

    @property
    def quotes(self) -> tuple[Address, ...]:
        """The assets that others are priced in, the most basic first."""
        return (ETH, self.weth, self.stable, *self.quote_assets)

    def public(self) -> dict[str, Any]:
        """The profile as JSON that is safe to store and show: URLs keep only their origin."""
        shown = self.model_dump(mode="json")
        shown["rpc"]["urls"] = [origin(url) for url in self.rpc.urls]
        for aggregator in shown["aggregators"]:
            aggregator["url"] = origin(aggregator["url"])
        return shown

    def with_rpc(self, **settings: object) -> Self:
        """A copy with other RPC settings. New `urls` are final: no variable replaces them."""
        if "urls" in settings:
            settings = {"urls_env": None} | settings
        return self.model_copy(update={"rpc": RpcSettings.model_validate(self.rpc.model_dump() | settings)})


def shipped_profiles() -> dict[str, Path]:
    """The profiles that come with the product, by name."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def origin(url: str) -> str:
    """A URL without the parts that can hold a key: user, path and query."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


def _checked_urls(urls: list[Any] | tuple[Any, ...]) -> tuple[str, ...]:
    for position, url in enumerate(urls, 1):
        try:
            parts = urlsplit(url.strip())
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except (AttributeError, ValueError):
            usable = False
        if not usable:
            raise ValueError(
                f"URL {position} must look like https://host/path (not shown: it may hold a key)"
            )
    return tuple(url.strip() for url in urls)
