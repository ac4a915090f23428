"""The tokens and pools that a market script declares."""

from decimal import Decimal
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from canonical.model import Canonical
from chain.sandbox.quantities import Amount, Bps, ScriptPart, Seconds, Share
from chain.values import SandboxVenue
from chain.venues.venue import VENUE_TYPES

TOKEN_KINDS: dict[str, dict[str, Any]] = {
    "plain": {},
    "solady": {"layout": "solady"},
    "solady_permit2": {"layout": "solady", "fixed_permit2": True},
    "vyper": {"layout": "vyper"},
    "proxy": {"proxy": True, "balance_slot": 51},
    "ledger": {"layout": "ledger"},
    "packed": {"layout": "packed"},
    "stock": {"layout": "erc7201", "proxy": True, "blacklist": "mapping"},
    "taxed": {"tax_bps": 1000},
    "swap_back": {"tax_bps": 500, "tax_goes_to": "swap_back"},
    "reflection": {"tax_bps": 500, "tax_goes_to": "holders"},
    "rebasing": {"rebases": True},
    "unsellable": {"unsellable": True},
    "blacklist_mapping": {"blacklist": "mapping", "blacklists_buyers": True},
    "blacklist_array": {"blacklist": "array", "blacklists_buyers": True},
    "cooldown": {"cooldown": 60},
    "checks_code_size": {"checks": ["code_size"]},
    "checks_origin": {"checks": ["origin"]},
    "checks_gas_price": {"checks": ["gas_price"]},
    "max_transaction": {"max_transaction": "1%"},
    "max_wallet": {"max_wallet": "2%"},
    "bytes32_symbol": {"symbol_form": "bytes32"},
    "missing_symbol": {"symbol_form": "missing"},
    "not_utf8_symbol": {"symbol_form": "not_utf8"},
    "long_symbol": {"symbol_form": "long"},
    "no_decimals": {"decimals": 0},
    "reverts": {"broken": "reverts"},
    "burns_gas": {"broken": "burns_gas"},
}
"""Named starting points for a token's settings."""

_V3_SPACINGS = {100: 1, 500: 10, 3000: 60, 10_000: 200}


class TokenSettings(ScriptPart):
    """What a token's owner can change later. The owner's own transfers are exempt from all but `broken`."""

    tax_bps: Bps = 0
    """On every transfer. The two below are added to it."""
    buy_tax_bps: Bps = 0
    sell_tax_bps: Bps = 0
    unsellable: bool = False
    paused: bool = False
    broken: Literal["reverts", "burns_gas"] | None = None
    """Every ERC-20 call fails. A token declared so breaks just after its first launch."""


class TokenSpec(TokenSettings, Canonical):
    """A token. Its owner starts with the whole supply."""

    kind: str = "plain"
    """One of `TOKEN_KINDS`; other keys override it."""
    name: str | None = None
    symbol: str | None = None
    """Both default to the token's key in the script."""
    symbol_form: Literal["string", "bytes32", "missing", "not_utf8", "long"] = "string"
    decimals: int = Field(default=18, ge=0, le=24)
    supply: Amount = Decimal(10**9)
    layout: Literal["openzeppelin", "erc7201", "solady", "vyper", "packed", "ledger"] = "openzeppelin"
    balance_slot: int = Field(default=0, ge=0, le=255)
    proxy: bool = False
    fixed_permit2: bool = False
    """Permit2's allowance is infinite, and approving it for less reverts."""
    tax_goes_to: Literal["owner", "swap_back", "holders"] = "owner"
    """`swap_back` sells it in the token's V2 pool against WETH, ahead of each sale."""
    rebases: bool = False
    blacklist: Literal["mapping", "array"] | None = None
    blacklists_buyers: bool = False
    cooldown: Seconds = Field(default=0, ge=0)
    """From a wallet's last buy until it may sell."""
    checks: tuple[Literal["code_size", "origin", "gas_price"], ...] = ()
    """Refuses contracts; trades only with the transaction's signer; sells only at a gas price of 0."""
    max_transaction: Share | None = None
    max_wallet: Share | None = None
    """Both are shares of the supply."""

    @model_validator(mode="before")
    @classmethod
    def _start_from_kind(cls, given: Any) -> Any:
        given = {} if given is None else given
        if not isinstance(given, dict):
            return given
        kind = str(given.get("kind", "plain"))
        if kind not in TOKEN_KINDS:
            raise ValueError(f"unknown kind {kind!r:.40}; choose from {', '.join(TOKEN_KINDS)}")
        return TOKEN_KINDS[kind] | given

    @field_validator("name", "symbol")
    @classmethod
    def _fits_the_contract(cls, text: str | None, info: Any) -> str | None:
        most = 1024 if info.field_name == "name" else 128
        if text and len(text.encode()) > most:
            raise ValueError(f"is longer than {most} bytes")
        return text

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.blacklists_buyers and not self.blacklist:
            raise ValueError("`blacklists_buyers` needs `blacklist: mapping` or `blacklist: array`")
        if self.layout == "packed" and self.counts_shares:
            raise ValueError("a `packed` token cannot rebase or pay its tax to holders")
        if self.proxy and self.symbol_form == "long":
            raise ValueError("a `long` symbol does not fit through a `proxy`")
        if not 1 <= self.supply.scaleb(self.decimals) < 2**112:
            raise ValueError("`supply` must be between 1 and 2^112 base units, which is all that V2 can hold")
        return self

    @property
    def counts_shares(self) -> bool:
        """Whether balances are derived from shares, and so change without a transfer."""
        return self.rebases or self.tax_goes_to == "holders"


class PoolSpec(ScriptPart, Canonical):
    """A pool or a bonding curve. It exists from its `launch` action on."""

    token: str
    venue: SandboxVenue
    quote: str = "ETH"
    """ETH (wrapped on V2 and V3), WETH, USDG or another token of the script."""
    fee: int = Field(default=3000, ge=0, le=900_000)
    """V3 and V4, in millionths. Under a `dynamic_fee` hook, the fee that it falls to."""
    tick_spacing: int | None = Field(default=None, ge=1, le=32_767)
    """V4. The default is V3's for that fee, else 60."""
    protocol_fee: bool = False
    """V3: a sixth of the fee. V4: 0.04% on top of it."""
    hook: Literal["fee", "dynamic_fee"] | None = None
    hook_fee_bps: int = Field(default=100, ge=0, le=9000)
    creator_tax_bps: int = Field(default=0, ge=0, le=1000)
    """On a curve or under a `fee` hook."""
    opening_fee: int = Field(default=800_000, ge=0, le=999_000)
    fee_falls_for: Seconds = Field(default=14, ge=0)
    sweeps_itself: bool = False
    """A curve's last buy also moves its reserves to the factory."""

    @model_validator(mode="after")
    def _suits_the_venue(self) -> Self:
        if self.token == self.quote:
            raise ValueError("`token` and `quote` must differ")
        venue = VENUE_TYPES[self.venue]
        if venue.range_topics and not venue.has_hooks and self.fee not in _V3_SPACINGS:
            raise ValueError(f"a V3 `fee` is one of {', '.join(map(str, _V3_SPACINGS))}, got {self.fee}")
        if self.hook == "dynamic_fee" and self.opening_fee < self.fee:
            raise ValueError("`opening_fee` must be at least `fee`")
        applies = {
            "fee": bool(venue.range_topics),
            "protocol_fee": bool(venue.range_topics),
            "tick_spacing": venue.has_hooks,
            "hook": venue.has_hooks,
            "hook_fee_bps": self.hook == "fee",
            "creator_tax_bps": venue.is_curve or self.hook == "fee",
            "opening_fee": self.hook == "dynamic_fee",
            "fee_falls_for": self.hook == "dynamic_fee",
            "sweeps_itself": venue.is_curve,
        }
        for key, fits in applies.items():
            if not fits and getattr(self, key) != PoolSpec.model_fields[key].default:
                raise ValueError(f"`{key}` has no effect on this {self.venue} pool; remove it")
        return self

    @property
    def spacing(self) -> int:
        return self.tick_spacing or _V3_SPACINGS.get(self.fee, 60)
