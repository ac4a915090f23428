"""Uniswap's Universal Router, through which V2, V3 and V4 are traded.

One encoding is right on routers 2.1.0 to 2.1.2: V2 and V3 commands end in an empty `minHopPriceX36`, and
V4 always uses the path actions. It is written out by hand, as hex, because every mark needs one.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import TypeAlias

from chain.abi import selector
from chain.profiles import Profile
from chain.trades import Hop
from chain.values import ETH, Address, Pool, Transaction
from chain.venues.liquidity import LiquidityVenue
from chain.wallet import Approval

DEADLINE = 2**40
"""Constant, so that a transaction's gas does not depend on the date."""

_V3_IN, _V3_OUT, _SWEEP, _V2_IN, _V2_OUT = 0x00, 0x01, 0x04, 0x08, 0x09
_WRAP, _UNWRAP, _BALANCE_CHECK, _V4 = 0x0B, 0x0C, 0x0E, 0x10
_V4_IN, _V4_OUT, _SETTLE, _SETTLE_ALL, _TAKE = 0x07, 0x09, 0x0B, 0x0C, 0x0E
ITSELF = "0x" + "2".zfill(40)
WHOLE_BALANCE = 2**255
OPEN_DELTA = 0
_BLANKS = tuple("0x" + letter * 64 for letter in "WXYZ")
"""Placeholders that are as long as an ABI word and cannot be mistaken for hex."""

_Command: TypeAlias = tuple[int, str]
"""A router command or a V4 action: its code and its encoded input."""


class _Tail(str):
    """The encoding of a dynamic ABI value, which its tuple reaches by an offset."""


_EMPTY = _Tail("0" * 64)


class UniswapVenue(LiquidityVenue):
    """A venue that the Universal Router reaches. A fork with its own router overrides three methods."""

    def router(self, pool: Pool) -> Address:
        return self.profile.universal_router

    def swap(
        self, hops: Sequence[Hop], to: Address, amount: int, min_out: int, min_balance: int | None = None
    ) -> Transaction:
        return swap(self.profile, hops, to, amount, min_out, min_balance=min_balance)

    def approvals(self, hop: Hop) -> tuple[Approval, ...]:
        token, profile = hop.asset_in, self.profile
        needs = (
            Approval(token, profile.permit2),
            Approval(token, profile.universal_router, through_permit2=True),
        )
        return () if token in (ETH, profile.weth) else needs

    def round_trip(self, hops: Sequence[Hop], to: Address, amount: int) -> Transaction:
        if self.router(hops[0].pool) != self.profile.universal_router:
            return super().round_trip(hops, to, amount)
        # To a token, a transfer to its pool is a sale.
        return swap(self.profile, hops, ITSELF, amount, 0, pass_to=self.custodian(hops[-1].pool))


def swap(
    profile: Profile,
    hops: Sequence[Hop],
    recipient: Address,
    amount_in: int,
    min_out: int,
    *,
    min_balance: int | None = None,
    pass_to: Address | None = None,
) -> Transaction:
    """An exact-input swap. WETH at either end is paid or received as ETH; unspent input comes back.

    V3 and V4 compare `min_out` with what the pool sends, before a token's tax. `min_balance` also
    checks what the recipient holds in the end. With `pass_to`, the router then sends it what it has bought.
    """
    form = _swap_form(profile.weth, tuple(hops), min_balance is not None, pass_to)
    values = (
        recipient[2:].zfill(64),
        *(one.to_bytes(32).hex() for one in (amount_in, min_out, min_balance or 0)),
    )
    data = "".join([values[part] if isinstance(part, int) else part for part in form])
    return Transaction(
        profile.universal_router, data, amount_in if hops[0].asset_in in (ETH, profile.weth) else 0
    )


@lru_cache(maxsize=4096)
def _swap_form(
    weth: Address, hops: tuple[Hop, ...], checks_balance: bool, pass_to: Address | None
) -> list[str | int]:
    """A route's calldata in parts. What differs between wallets is given by its place in `_BLANKS`."""
    recipient, amount_in, min_out, min_balance = _BLANKS
    asset_in, asset_out = hops[0].asset_in, hops[-1].asset_out
    wraps, unwraps = asset_in == weth, asset_out == weth
    commands = [(_WRAP, _tuple(ITSELF, amount_in))] if wraps else []
    runs = [list(run) for _, run in groupby(hops, lambda hop: hop.pool.venue)]
    for run in runs:
        first, last = run is runs[0], run is runs[-1]
        to = recipient if last and not unwraps else ITSELF
        amount, least = amount_in if first else WHOLE_BALANCE, min_out if last else 0
        user_pays = first and not wraps
        if run[0].pool.venue == "v4":
            commands.append(_v4_exact_in(run, to, recipient, amount, least, user_pays, first and wraps))
        else:
            code, path = {"v2": (_V2_IN, _v2_path), "v3": (_V3_IN, _v3_path)}[run[0].pool.venue]
            commands.append((code, _tuple(to, amount, least, path(run), user_pays, _EMPTY)))
    # A V3 or V4 pool that runs dry takes only part of its input, and the rest would stay in the router.
    if unwraps or (wraps and hops[0].pool.venue != "v2"):
        commands.append((_UNWRAP, _tuple(recipient, 0)))
    if asset_in == ETH:
        commands.append((_SWEEP, _tuple(ETH, recipient, 0)))
    commands += [(_SWEEP, _tuple(hop.asset_in, recipient, 0)) for hop in hops[1:] if hop.pool.venue == "v3"]
    if pass_to:
        commands.append((_SWEEP, _tuple(asset_out, pass_to, 0)))
    if checks_balance:
        commands.append((_BALANCE_CHECK, _tuple(recipient, asset_out, min_balance)))
    parts = re.split("([W-Z]{64})", _calldata(commands))
    return [_BLANKS.index("0x" + part) if at % 2 else part for at, part in enumerate(parts)]


def swap_exact_out(
    profile: Profile, hops: Sequence[Hop], recipient: Address, amount_out: int, max_in: int
) -> Transaction:
    """An exact-output swap within one Uniswap version. A V4 pool that runs dry delivers less."""
    asset_in, venue = hops[0].asset_in, hops[0].pool.venue
    wraps = asset_in == profile.weth
    commands = [(_WRAP, _tuple(ITSELF, max_in))] if wraps else []
    if venue == "v4":
        path = _array([_path_key(hop, hop.asset_in) for hop in hops])
        trade = _V4_OUT, _tuple(_Tail(_tuple(hops[-1].asset_out, path, _EMPTY, amount_out, max_in)))
        if asset_in == ETH:
            actions = [trade, (_SETTLE_ALL, _tuple(ETH, max_in))]
        elif wraps:
            actions = [trade, (_SETTLE, _tuple(asset_in, OPEN_DELTA, False))]
        else:
            actions = [(_SETTLE, _tuple(asset_in, max_in, True)), trade, _take(asset_in, recipient)]
        commands.append((_V4, _tuple(*_plan([*actions, _take(hops[-1].asset_out, recipient)]))))
    else:
        backwards = [hop.reversed() for hop in reversed(hops)]
        code, path = (_V2_OUT, _v2_path(hops)) if venue == "v2" else (_V3_OUT, _v3_path(backwards))
        commands.append((code, _tuple(recipient, amount_out, max_in, path, not wraps, _EMPTY)))
    if wraps:
        commands.append((_UNWRAP, _tuple(recipient, 0)))
    if asset_in == ETH:
        commands.append((_SWEEP, _tuple(ETH, recipient, 0)))
    return _execute(profile, commands, max_in if wraps or asset_in == ETH else 0)


def sweep(profile: Profile, assets: Sequence[Address], recipient: Address) -> Transaction:
    """Empty the router of these assets."""
    return _execute(profile, [(_SWEEP, _tuple(asset, recipient, 0)) for asset in assets], 0)


def _v4_exact_in(
    hops: Sequence[Hop],
    to: Address,
    refund_to: Address,
    amount: int | str,
    min_out: int | str,
    user_pays: bool,
    wrapped: bool,
) -> _Command:
    asset_in = hops[0].asset_in
    path = _array([_path_key(hop, hop.asset_out) for hop in hops])

    def trade(amount_in: int | str) -> _Command:
        return _V4_IN, _tuple(_Tail(_tuple(asset_in, path, _EMPTY, amount_in, min_out)))

    unspent = [hop.asset_in for hop in hops[1:]]
    if asset_in == ETH:
        actions = [trade(amount), (_SETTLE_ALL, _tuple(ETH, amount))]
    elif wrapped:
        actions = [trade(amount), (_SETTLE, _tuple(asset_in, OPEN_DELTA, False))]
    else:
        # Paying in first means that the swap uses what really arrived, so a taxed token can be sold.
        actions = [(_SETTLE, _tuple(asset_in, amount, user_pays)), trade(OPEN_DELTA)]
        unspent.insert(0, asset_in)
    actions += [_take(hops[-1].asset_out, to), *(_take(asset, refund_to) for asset in unspent)]
    return _V4, _tuple(*_plan(actions))


def _take(asset: Address, recipient: Address) -> _Command:
    return _TAKE, _tuple(asset, recipient, OPEN_DELTA)


def _path_key(hop: Hop, asset: Address) -> _Tail:
    return _Tail(_tuple(asset, hop.pool.fee, hop.pool.tick_spacing, hop.pool.hooks, _EMPTY))


def _v2_path(hops: Sequence[Hop]) -> _Tail:
    return _array([hops[0].asset_in, *(hop.asset_out for hop in hops)])


def _v3_path(hops: Sequence[Hop]) -> _Tail:
    return _bytes(hops[0].asset_in[2:] + "".join(f"{hop.pool.fee:06x}{hop.asset_out[2:]}" for hop in hops))


def _execute(profile: Profile, commands: Sequence[_Command], value_wei: int) -> Transaction:
    return Transaction(profile.universal_router, _calldata(commands), value_wei)


def _calldata(commands: Sequence[_Command]) -> str:
    return selector("execute(bytes,bytes[],uint256)") + _tuple(*_plan(commands), DEADLINE)


def _plan(commands: Sequence[_Command]) -> tuple[_Tail, _Tail]:
    codes = bytes(code for code, _ in commands).hex()
    return _bytes(codes), _array([_bytes(encoded) for _, encoded in commands])


def _tuple(*values: int | str) -> str:
    head, tail = "", ""
    for value in values:
        if isinstance(value, int):
            head += value.to_bytes(32).hex()
        elif isinstance(value, _Tail):
            head += (32 * len(values) + len(tail) // 2).to_bytes(32).hex()
            tail += value
        else:
            head += value[2:].zfill(64)
    return head + tail


def _array(values: Sequence[str]) -> _Tail:
    return _Tail(len(values).to_bytes(32).hex() + _tuple(*values))


def _bytes(digits: str) -> _Tail:
    return _Tail((len(digits) // 2).to_bytes(32).hex() + digits + "0" * (-len(digits) % 64))
