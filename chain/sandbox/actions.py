"""What can happen in a market script."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from chain.sandbox.quantities import Amount, Change, Portion, ScriptPart, Seconds, Share, share
from chain.sandbox.specs import TokenSettings

OWNER = "owner"
"""The actor that owns the action's token. Any other name is a wallet of its own, and so is an address."""


class Timed(ScriptPart):
    """When an action happens, in seconds from the opening. Actions of one second keep the script's order."""

    at: Seconds = 0
    every: Seconds | None = Field(default=None, gt=0)
    until: Seconds | None = None
    may_revert: bool = False
    """Otherwise a transaction that reverts stops the sandbox with an error."""

    @model_validator(mode="after")
    def _repeats_end(self) -> Self:
        if (self.every is None) != (self.until is None):
            raise ValueError("give both `every` and `until`, or neither")
        if self.until is not None and self.until < self.at:
            raise ValueError("`until` must not be before `at`")
        return self

    @property
    def times(self) -> range:
        """Each second at which it happens."""
        return range(self.at, (self.at if self.until is None else self.until) + 1, self.every or 1)


class PoolAction(Timed):
    pool: str


class _Deposit(PoolAction):
    range: tuple[Change, Change] | None = None
    """V3 and V4: the position's bounds as changes of the token's price. The default is the full range."""

    @model_validator(mode="after")
    def _range_rises(self) -> Self:
        if self.range and share(self.range[0]) >= share(self.range[1]):
            raise ValueError("`range` goes from low to high, as in [-10%, +10%]")
        return self


class Launch(_Deposit):
    """The token's owner opens the pool at the price `depth` / `tokens`."""

    do: Literal["launch"] = "launch"
    depth: Amount | None = None
    """Of the quote asset; 1 by default. On a curve it is the phantom reserve, 1.68 by default."""
    tokens: Portion | None = None
    """Of the supply; 80% by default, and all of it on a curve."""
    one_sided: bool = False
    """V3 and V4: only the tokens go in, and `depth` just sets the price."""


class BuyAction(PoolAction):
    """Spend the pool's quote asset, which every actor is given as needed."""

    do: Literal["buy"] = "buy"
    by: str = "trader"
    spend: Amount


class SellAction(PoolAction):
    """Sell tokens, or a share of the actor's. A share of nothing sends no transaction."""

    do: Literal["sell"] = "sell"
    by: str = "trader"
    amount: Portion


class MovePrice(PoolAction):
    """The one trade that gives a price, sized as if the pool's present liquidity reached that far."""

    do: Literal["move_price"] = "move_price"
    by: str = OWNER
    change: Change | None = None
    to: Amount | None = None
    """In the quote asset, for one whole token."""

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if (self.change is None) == (self.to is None):
            raise ValueError("give either `change` or `to`")
        return self


class AddLiquidity(_Deposit):
    """Deposit at the present price, up to `depth` of the quote asset and `tokens` of the actor's."""

    do: Literal["add_liquidity"] = "add_liquidity"
    by: str = OWNER
    depth: Amount | None = None
    tokens: Portion = "100%"


class RemoveLiquidity(PoolAction):
    """Withdraw a share of each of the actor's positions, with their fees."""

    do: Literal["remove_liquidity"] = "remove_liquidity"
    by: str = OWNER
    share: Share = "100%"


class Sweep(PoolAction):
    """Move a sold-out curve's reserves to the factory. There is no pool yet."""

    do: Literal["sweep"] = "sweep"


class Graduate(PoolAction):
    """Open a sold-out curve's V4 pool. Later actions on this name go there."""

    do: Literal["graduate"] = "graduate"


class TokenAction(Timed):
    token: str


class Transfer(TokenAction):
    """Send tokens, or a share of the actor's."""

    do: Literal["transfer"] = "transfer"
    by: str = OWNER
    to: str
    amount: Portion


class Blacklist(TokenAction):
    """The owner stops a wallet from sending the token."""

    do: Literal["blacklist"] = "blacklist"
    wallet: str


class Rebase(TokenAction):
    """The owner scales every balance, and syncs the token's V2 pools."""

    do: Literal["rebase"] = "rebase"
    change: Change


class SetToken(TokenAction):
    """The owner changes the settings that are given, and leaves the others."""

    do: Literal["set_token"] = "set_token"
    set: TokenSettings


Action = Annotated[
    Launch
    | BuyAction
    | SellAction
    | MovePrice
    | AddLiquidity
    | RemoveLiquidity
    | Sweep
    | Graduate
    | Transfer
    | Blacklist
    | Rebase
    | SetToken,
    Field(discriminator="do"),
]
