"""The logs that each venue would have written for a recorded pool's launch and events."""

from typing import NamedTuple

from chain import abi
from chain.sandbox.venues.played import PLAYER, PlayedPool
from chain.values import Address
from chain.venues import PoolEvent, pons, v2, v3, v4

_NOBODY = abi.word(0)
SWAP_TOPICS = {v2.SYNC, v2.SWAP, v3.SWAP, v4.SWAP, pons.BUY, pons.SELL}


class LogEntry(NamedTuple):
    address: Address
    topics: tuple[str, ...]
    words: tuple[int, ...]


def launch_log(played: PlayedPool) -> LogEntry | None:
    pool, opening = played.pool, played.recorded.opening
    token0, token1, at = abi.word(pool.token0), abi.word(pool.token1), int(pool.id, 16)
    if pool.venue == "v2":
        return LogEntry(played.contracts["v2_factory"], (v2.PAIR_CREATED, token0, token1), (at, 0))
    if pool.venue == "v3":
        topics = v3.POOL_CREATED, token0, token1, abi.word(pool.fee)
        return LogEntry(played.contracts["v3_factory"], topics, (pool.tick_spacing, at))
    if pool.venue == "pons":
        topics = pons.TOKEN_LAUNCHED, token1, abi.word(at), _NOBODY
        return LogEntry(PLAYER, topics, (int(pool.token0, 16), 0, 0))
    # A V4 pool that has no opening state is announced by its own first event.
    return _initialized(played, opening.sqrt_price_x96, opening.tick) if opening else None


def event_logs(played: PlayedPool, event: PoolEvent) -> tuple[LogEntry, ...]:
    """The logs that the event's venue decodes to this event."""
    at, amount0, amount1 = played.pool.id, event.amount0, event.amount1
    after = event.sqrt_price_x96, event.liquidity, event.tick
    match event.venue, event.kind:
        case "v4", "swap":
            return (LogEntry(played.holder, (v4.SWAP, at, _NOBODY), (-amount0, -amount1, *after, event.fee)),)
        case "v3", "swap":
            return (LogEntry(at, (v3.SWAP, _NOBODY, _NOBODY), (amount0, amount1, *after)),)
        case "pons", _ if amount1 > 0:
            return (LogEntry(at, (pons.SELL, _NOBODY, _NOBODY), (amount1, -amount0, 0, 0)),)
        case "pons", _:
            return (LogEntry(at, (pons.BUY, _NOBODY, _NOBODY), (amount0, -amount1, 0, 0)),)
        case "v2", _:
            return _of_pair(at, event)
        case "v4", "open":
            return (_initialized(played, event.sqrt_price_x96, event.tick),)
        case "v3", "open":
            return (LogEntry(at, (v3.INITIALIZE,), (event.sqrt_price_x96, event.tick)),)
        case "v4", _:
            change = event.tick_lower, event.tick_upper, event.liquidity, 0
            return (LogEntry(played.holder, (v4.MODIFY_LIQUIDITY, at, _NOBODY), change),)
    position = _NOBODY, abi.word(event.tick_lower), abi.word(event.tick_upper)
    if event.liquidity > 0:
        return (LogEntry(at, (v3.MINT, *position), (0, event.liquidity, amount0, amount1)),)
    return (LogEntry(at, (v3.BURN, *position), (-event.liquidity, -amount0, -amount1)),)


def _of_pair(at: Address, event: PoolEvent) -> tuple[LogEntry, ...]:
    sync = LogEntry(at, (v2.SYNC,), (event.reserve0, event.reserve1))
    paid = max(event.amount0, 0), max(event.amount1, 0)
    taken = max(-event.amount0, 0), max(-event.amount1, 0)
    if event.kind == "sync":
        return (sync,)
    if event.kind == "swap":
        return sync, LogEntry(at, (v2.SWAP, _NOBODY, _NOBODY), paid + taken)
    if any(taken):
        return sync, LogEntry(at, (v2.BURN, _NOBODY, _NOBODY), taken)
    return sync, LogEntry(at, (v2.MINT, _NOBODY), paid)


def _initialized(played: PlayedPool, sqrt_price: int, tick: int) -> LogEntry:
    pool = played.pool
    topics = v4.INITIALIZE, pool.id, abi.word(pool.token0), abi.word(pool.token1)
    return LogEntry(
        played.holder, topics, (pool.fee, pool.tick_spacing, int(pool.hooks, 16), sqrt_price, tick)
    )
