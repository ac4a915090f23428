"""The transactions that add and remove liquidity, through Uniswap's own router and position managers."""

from collections.abc import Sequence
from typing import Any

from chain import abi
from chain.profiles import Profile
from chain.router import DEADLINE
from chain.values import ETH, Address, Pool, Transaction
from chain.wallet import Approval

_KEY = "(address,address,uint24,int24,address)"
_MINT, _BURN, _SETTLE, _TAKE, _SWEEP, _WRAP, _UNWRAP = 0x02, 0x03, 0x0B, 0x0E, 0x14, 0x15, 0x16
_ITSELF = abi.address(2)
_WHOLE_BALANCE = 2**255
_OPEN_DELTA = 0
_ALL = 2**128 - 1

_Action = tuple[int, Sequence[str], Sequence[Any]]


def manager_of(profile: Profile, pool: Pool) -> Address | None:
    """The contract that a wallet adds liquidity through, if the profile names one."""
    if pool.venue == "v2":
        return profile.v2.router if profile.v2 else None
    settings = {"v3": profile.v3, "v4": profile.v4}.get(pool.venue)
    return settings.position_manager if settings else None


def deposit_approvals(profile: Profile, manager: Address, pool: Pool, token: Address) -> list[Approval]:
    if pool.venue == "v4":
        return [Approval(token, profile.permit2), Approval(token, manager, through_permit2=True)]
    return [Approval(token, manager)]


def deposit(
    manager: Address,
    pool: Pool,
    token: Address,
    ticks: tuple[int, int],
    owner: Address,
    *,
    liquidity: int,
    tokens: int,
    wei: int,
) -> Transaction:
    """Spend at most `tokens` and `wei`; the rest of the ETH comes back. Only V4 is told the liquidity."""
    most = (tokens, wei) if token == pool.token0 else (wei, tokens)
    if pool.venue == "v2":
        signature = "addLiquidityETH(address,uint256,uint256,uint256,address,uint256)"
        return Transaction(manager, abi.calldata(signature, token, tokens, 0, 0, owner, DEADLINE), wei)
    if pool.venue == "v3":
        mint = abi.calldata(
            "mint((address,address,uint24,int24,int24,uint256,uint256,uint256,uint256,address,uint256))",
            (pool.token0, pool.token1, pool.fee, *ticks, *most, 0, 0, owner, DEADLINE),
        )
        return Transaction(manager, _multicall(mint, abi.selector("refundETH()")), wei)
    key, eth = (pool.token0, pool.token1, pool.fee, pool.tick_spacing, pool.hooks), pool.other(token)
    types = (_KEY, "int24", "int24", "uint256", "uint128", "uint128", "address", "bytes")
    actions: list[_Action] = [] if eth == ETH else [(_WRAP, ["uint256"], [_WHOLE_BALANCE])]
    actions += [
        (_MINT, types, [key, *ticks, liquidity, *most, owner, b""]),
        (_SETTLE, ["address", "uint256", "bool"], [eth, _OPEN_DELTA, False]),
        (_SETTLE, ["address", "uint256", "bool"], [token, _OPEN_DELTA, True]),
    ]
    return Transaction(manager, _modify(actions, eth, owner), wei)


def withdrawal(
    manager: Address, pool: Pool, token: Address, owner: Address, *, handle: int, liquidity: int
) -> list[Transaction]:
    """Take everything out. `handle` is the position's id, or on V2 its amount of LP tokens."""
    if pool.venue == "v2":
        signature = "removeLiquidityETH(address,uint256,uint256,uint256,address,uint256)"
        return [
            Transaction(pool.id, abi.calldata("approve(address,uint256)", manager, handle)),
            Transaction(manager, abi.calldata(signature, token, handle, 0, 0, owner, DEADLINE)),
        ]
    if pool.venue == "v3":
        decrease = "decreaseLiquidity((uint256,uint128,uint256,uint256,uint256))"
        data = _multicall(
            abi.calldata(decrease, (handle, liquidity, 0, 0, DEADLINE)),
            abi.calldata("collect((uint256,address,uint128,uint128))", (handle, manager, _ALL, _ALL)),
            abi.calldata("unwrapWETH9(uint256,address)", 0, owner),
            abi.calldata("sweepToken(address,uint256,address)", token, 0, owner),
        )
        return [Transaction(manager, data)]
    eth = pool.other(token)
    actions: list[_Action] = [
        (_BURN, ["uint256", "uint128", "uint128", "bytes"], [handle, 0, 0, b""]),
        (_TAKE, ["address", "address", "uint256"], [eth, _ITSELF, _OPEN_DELTA]),
        (_TAKE, ["address", "address", "uint256"], [token, owner, _OPEN_DELTA]),
    ]
    return [Transaction(manager, _modify(actions, eth, owner))]


def _multicall(*calls: str) -> str:
    return abi.calldata("multicall(bytes[])", [abi.to_bytes(call) for call in calls])


def _modify(actions: list[_Action], eth: Address, owner: Address) -> str:
    """Whatever ETH or WETH the manager is left with goes to the owner, as ETH."""
    unwrap: list[_Action] = [] if eth == ETH else [(_UNWRAP, ["uint256"], [_WHOLE_BALANCE])]
    steps = [*actions, *unwrap, (_SWEEP, ["address", "address"], [ETH, owner])]
    inputs = [abi.encode(types, values) for _, types, values in steps]
    packed = abi.encode(["bytes", "bytes[]"], [bytes(code for code, _, _ in steps), inputs])
    return abi.calldata("modifyLiquidities(bytes,uint256)", packed, DEADLINE)
