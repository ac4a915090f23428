"""Checks a profile against its network, and says what to change."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from chain import abi
from chain.errors import ChainError, MarketOutageError, NoRouteError, StateLostError
from chain.network import Network
from chain.profiles import origin
from chain.reads import Read
from chain.rpc import RpcError
from chain.scan import FixedPools
from chain.simulate import Simulator
from chain.trades import Hop, Trade
from chain.values import ETH, Address, Block, Pool, Transaction, VenueName
from chain.wallet import Wallet

TEST_WEI = 10**14
_SCRATCH = abi.address(abi.topic("onchain-referee doctor"))
_SLOT_PLUS_BALANCE = "0x600054470160005260206000f3"
_STATE_NEEDED_S = 60
_PLAUSIBLE_USD = 10, 1_000_000


@dataclass(frozen=True, slots=True)
class Check:
    """One finding. A warning does not stop a window."""

    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str
    mend: str = ""


class _FindingError(Exception):
    """A check failed: the network answered, but not as the profile says that it should."""


async def examine_node(network: Network, now: float) -> list[Check]:
    """The endpoints, the contracts, what the node can do, and the price of ETH."""
    profile = network.profile
    checks = await _endpoints(network)
    if any(check.status == "failed" for check in checks):
        return checks
    try:
        block = await network.head(now)
    except MarketOutageError as error:
        return [
            *checks,
            Check("head", "failed", str(error), "check this machine's clock, or use another endpoint"),
        ]
    checks.append(Check("head", "ok", f"block {block.number}, {max(0, now - block.time):.0f} s old"))
    other_node = "use another endpoint"
    probes: list[tuple[str, Callable[[Network, Block], Awaitable[str]], str]] = [
        ("contracts", _contracts, "mend these addresses in the profile"),
        ("overrides", _overrides, f"{other_node}: every fill needs state overrides in eth_call"),
        ("logs", _logs, "lower `rpc.log_span`, `rpc.log_span_no_address` and `rpc.log_span_one_value`"),
        ("old state", _old_state, f"{other_node}: an order is retried on its own block"),
        ("L1 fee", _l1_fee, "set `l1_fee` to none, arbitrum or op"),
        ("ETH price", _eth_price, "check `weth`, `stable`, `stable_decimals` and the factories"),
    ]
    checks += await asyncio.gather(
        *(_probe(name, probe(network, block), mend) for name, probe, mend in probes)
    )
    for method, without in (
        ("eth_simulateV1", "gas is estimated, and tokens that refuse contracts cannot be traded"),
        ("eth_createAccessList", "tokens with unusual storage may be unchecked"),
    ):
        try:
            if await network.supports(method):
                checks.append(Check(method, "ok", "served"))
            else:
                checks.append(Check(method, "warning", f"not served: {without}"))
        except MarketOutageError as error:
            checks.append(Check(method, "failed", str(error), other_node))
    if profile.rpc.batch_size > 1:
        checks.append(await _batches(network, block))
    return checks


async def examine_venue(network: Network, venue: VenueName, pools: Sequence[Pool], block: Block) -> Check:
    """Buy and sell in the first of these ETH pools that allows it. A taxed token fails the comparison."""
    name, problems = f"{venue} round trip", []
    if not pools:
        return Check(
            name,
            "warning",
            "not tried: no pool holds enough ETH",
            f"if you expect some, check `{venue}` in the profile",
        )
    for pool in pools:
        try:
            return Check(name, "ok", await _round_trip(network, pool, block))
        except MarketOutageError as error:
            return Check(name, "failed", str(error), "try again, or use another endpoint")
        except (_FindingError, NoRouteError, RpcError) as error:
            problems.append(f"{pool.id}: {error}")
    routed = network.venues[venue].router(pools[0]) == network.profile.universal_router
    router = "`universal_router` (2.1.1), `permit2` and " if routed else ""
    return Check(
        name,
        "failed",
        f"{problems[0]} ({len(pools)} pools tried)",
        f"check {router}`{venue}`, or remove `{venue}` from the profile",
    )


async def _probe(name: str, probe: Awaitable[str], mend: str) -> Check:
    try:
        return Check(name, "ok", await probe)
    except (_FindingError, ChainError) as error:
        return Check(name, "failed", str(error), mend)


async def _endpoints(network: Network) -> list[Check]:
    """Check each endpoint. The check passes if at least one of them works."""
    profile, problems = network.profile, dict[str, tuple[str, str]]()
    urls = profile.rpc.endpoints()
    setting = f"`rpc.urls`{f' or {profile.rpc.urls_env}' if profile.rpc.urls_env else ''}"
    for url in urls:
        try:
            async with Network(
                profile.with_rpc(urls=[url], patience_s=min(profile.rpc.patience_s, 10))
            ) as alone:
                problem = await _logs_refused(alone, await alone.head())
            if problem:
                problems[url] = problem, f"put an endpoint that serves logs in {setting}"
        except MarketOutageError as error:
            problems[url] = str(error), f"check `chain_id` and {setting}"
    status: Literal["warning", "failed"] = "warning" if len(problems) < len(set(urls)) else "failed"
    return [
        Check(f"endpoint {place}", status, *problems[url])
        if url in problems
        else Check(f"endpoint {place}", "ok", f"{origin(url)} is chain {profile.chain_id}")
        for place, url in enumerate(urls, 1)
    ]


async def _logs_refused(network: Network, block: Block) -> str | None:
    """Why the logs of a single block are not served, if they are not."""
    query = {"fromBlock": hex(block.number), "toBlock": hex(block.number), "topics": [abi.word(_SCRATCH)]}
    try:
        await network.ask("eth_getLogs", [query])
    except MarketOutageError as error:
        return f"the logs of one block are refused: {error}"
    return None


async def _contracts(network: Network, block: Block) -> str:
    profile = network.profile
    named = {key: getattr(profile, key) for key in ("weth", "stable", "permit2", "universal_router")}
    named |= {f"quote_assets[{place}]": asset for place, asset in enumerate(profile.quote_assets)}
    for name, venue in network.venues.items():
        named |= {f"{name}.{key}": value for key, value in venue.settings if isinstance(value, str)}
    named |= {f"{one.name}.router": one.router for one in profile.aggregators if one.router}
    codes = await asyncio.gather(
        *(network.ask("eth_getCode", [address, hex(block.number)]) for address in named.values())
    )
    if empty := [f"`{key}`" for key, code in zip(named, codes, strict=True) if code == "0x"]:
        raise _FindingError(f"no code at {', '.join(empty)}")
    return f"code at all {len(named)} addresses"


async def _overrides(network: Network, block: Block) -> str:
    account = {"code": _SLOT_PLUS_BALANCE, "balance": hex(5), "stateDiff": {abi.word(0): abi.word(7)}}
    call = {"to": _SCRATCH, "data": "0x", "gas": hex(network.profile.rpc.call_gas)}
    if abi.words(await network.ask("eth_call", [call, hex(block.number), {_SCRATCH: account}])) != [12]:
        raise _FindingError("the node ignores an override of code, balance or storage")
    return "code, balance and storage can be set"


async def _logs(network: Network, block: Block) -> str:
    settings, nobodys = network.profile.rpc, abi.word(_SCRATCH)
    shapes: list[tuple[int, dict[str, object]]] = [
        (settings.log_span_no_address, {"topics": [nobodys]}),
        (settings.log_span, {"address": _SCRATCH, "topics": [[nobodys, abi.word(1)]]}),
        (settings.log_span_one_value, {"address": _SCRATCH, "topics": [nobodys]}),
    ]
    for span, wanted in shapes:
        await network.ask(
            "eth_getLogs",
            [wanted | {"fromBlock": hex(max(0, block.number - span + 1)), "toBlock": hex(block.number)}],
        )
    return f"spans of {', '.join(f'{span:,}' for span, _ in shapes)} blocks are served"


async def _old_state(network: Network, block: Block) -> str:
    old = await network.block_at(block.time - _STATE_NEEDED_S, block)
    try:
        await network.ask("eth_getCode", [network.profile.weth, hex(old.number)])
    except StateLostError:
        raise _FindingError(f"the node keeps less than {_STATE_NEEDED_S} s of state") from None
    return f"at least {_STATE_NEEDED_S} s is kept"


async def _l1_fee(network: Network, block: Block) -> str:
    if network.profile.l1_fee == "none":
        return "none is charged, says the profile"
    swap = Transaction(
        network.profile.universal_router, "0x" + "".join(abi.keccak(abi.word(n))[2:] for n in range(16))
    )
    return f"{await network.l1_fee_wei([swap], block):,} wei for 512 bytes"


async def _eth_price(network: Network, block: Block) -> str:
    profile = network.profile
    told = await network.reader(block).words(
        *(Read(token, abi.selector("decimals()")) for token in (profile.weth, profile.stable))
    )
    if told != [[18], [profile.stable_decimals]]:
        got = " and ".join(str(one[0]) if one else "none" for one in told)
        raise _FindingError(f"expected decimals of 18 and {profile.stable_decimals}, got {got}")
    price = await network.eth_usd(block)
    if not _PLAUSIBLE_USD[0] < price < _PLAUSIBLE_USD[1]:
        raise _FindingError(f"${price:,.2f} for one ETH is not plausible")
    return f"${price:,.2f}"


async def _batches(network: Network, block: Block) -> Check:
    # One call of each batch asks for the chain's id.
    rpc, size = network.rpc, min(max(2, network.profile.rpc.batch_size - 1), 20)
    before = rpc.requests
    try:
        await asyncio.gather(
            *(network.ask("eth_getBalance", [abi.address(n), hex(block.number)]) for n in range(size))
        )
    except MarketOutageError as error:
        return Check("batches", "failed", str(error), "set `rpc.batch_size: 1`")
    # A retry, or another window's request, is no reason to warn.
    if (requests := rpc.requests - before) <= 3:
        return Check("batches", "ok", f"{size} calls go in one request")
    return Check(
        "batches",
        "warning",
        f"{size} calls took {requests} requests",
        "lower `rpc.batch_size` or `rpc.requests_per_s`",
    )


async def _round_trip(network: Network, pool: Pool, block: Block) -> str:
    eth = pool.token0 if pool.token0 in (ETH, network.profile.weth) else pool.token1
    token, simulator = pool.other(eth), Simulator(network, FixedPools([pool]), aggregators=False)
    wallet, amount, quoted = Wallet(_SCRATCH), TEST_WEI, None
    sides: list[tuple[Literal["buy", "sell"], Address]] = [("buy", eth), ("sell", token)]
    for side, asset_in in sides:
        trade = Trade(side, token, amount)
        outcome = await simulator.quote(wallet, trade, block)
        if outcome.status != "filled" or not outcome.checked:
            raise _FindingError(f"a {side} order {'reverted' if outcome.checked else 'could not be checked'}")
        quoted = await own_quote(network, pool, asset_in, amount, block)
        if quoted not in (None, outcome.amount_out):
            raise _FindingError(f"a {side} order gave {outcome.amount_out}, and the venue quotes {quoted}")
        exact, greedy = await asyncio.gather(
            *(
                simulator.fill(wallet, trade, outcome.route, outcome.amount_out + more, block)
                for more in (0, 1)
            )
        )
        if (exact.status, greedy.status) != ("filled", "reverted"):
            raise _FindingError(f"a {side} order's minimum output is not enforced exactly")
        wallet, amount = outcome.wallet.without_impact(), outcome.amount_out
    agreement = (
        "the profile names no quoter to compare with" if quoted is None else "both equal the venue's quote"
    )
    return f"{pool.id}: bought and sold; {agreement}; the minimum output is enforced"


def quoter_of(network: Network, pool: Pool) -> Address | None:
    """The contract that quotes this pool, if the profile names one."""
    return network.venues[pool.venue].quoter(pool)


async def own_quote(network: Network, pool: Pool, asset_in: Address, amount: int, block: Block) -> int | None:
    """The output for an exact input; None if there is no quoter. A quoter that reverts raises RpcError."""
    if (quoter := quoter_of(network, pool)) is None:
        return None

    async def ask(data: str) -> list[int]:
        return abi.words(
            await network.rpc.call("eth_call", [{"to": quoter, "data": data}, hex(block.number)])
        )

    return await network.venues[pool.venue].quote(ask, network.reader(block), Hop(pool, asset_in), amount)
