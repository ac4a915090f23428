"""The RPC client against loopback nodes that throttle, lag, lose replies and go down."""

import asyncio
import time
import traceback
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from chain.errors import MarketOutageError, StateLostError
from chain.priority import PriorityLock
from chain.profiles import RpcSettings
from chain.rpc import Priority, Rpc, RpcError, priority
from tests.support.proxy import Limits, Proxy

KEY = "s3cr3t-k3y-0123456789"


def node(chain_id=1, error=None):
    """It echoes `echo`'s parameter, and answers `fail` with the error."""

    async def answer(method, params):
        if method == "eth_getBlockByNumber":
            return {"result": {"number": "0x64", "timestamp": "0x1", "hash": "0x01"}}
        if method == "fail" and error:
            return {"error": error}
        return {"result": hex(chain_id) if method == "eth_chainId" else params[0]}

    return answer


def client(*proxies, **settings):
    urls = [f"{proxy.url}/v2/{KEY}?key={KEY}" for proxy in proxies]
    return Rpc(RpcSettings(urls=urls, **{"backoff_s": 0.002, "patience_s": 20} | settings), chain_id=1)


@asynccontextmanager
async def served(limits=None, error=None, **settings):
    async with Proxy(node(error=error), limits) as proxy, client(proxy, **settings) as rpc:
        await rpc.call("echo", [0])
        yield proxy, rpc


async def echo_all(rpc, count):
    assert await asyncio.gather(*(rpc.call("echo", [n]) for n in range(count))) == list(range(count))


async def test_concurrent_calls_share_batches_and_are_matched_by_id():
    async with served(Limits(reverse_batches=True)) as (proxy, rpc):
        await echo_all(rpc, 250)
        # Each of the five requests also asks for the chain's id.
        assert (rpc.requests, rpc.calls) == (proxy.requests, proxy.methods.total()) == (5, 251 + 5)


async def test_equal_reads_are_sent_once_and_other_calls_are_not():
    async with served() as (proxy, rpc):
        await asyncio.gather(*(rpc.call(method, ["0x1"]) for method in ("eth_getCode", "evm_mine") * 5))
        assert (proxy.methods["eth_getCode"], proxy.methods["evm_mine"]) == (1, 5)


@pytest.mark.parametrize("count", [1, 20])
async def test_every_kind_of_bad_reply_is_retried(count):
    async with served() as (proxy, rpc):
        proxy.faults += ["429", "403", "json_429", "html", "500", "drop", "garbage", "lose_id"]
        await echo_all(rpc, count)
        await echo_all(rpc, count)
        assert not proxy.faults


async def test_a_batch_that_is_refused_whole_is_split():
    async with served(Limits(batch=30), batch_size=101) as (_, rpc):
        await echo_all(rpc, 303)


async def test_batches_shrink_where_each_call_counts_against_the_rate():
    async with served(Limits(rate=300, counts_calls=True), requests_per_s=300) as (_, rpc):
        await echo_all(rpc, 100)


async def test_throttling_by_chance_leaves_batches_large():
    async with served(Limits(throttle_every=4)) as (proxy, rpc):
        for _ in range(20):
            await echo_all(rpc, 99)
        assert proxy.requests < 35


async def test_the_rate_is_kept():
    async with served(requests_per_s=50, batch_size=1) as (_, rpc):
        started = time.monotonic()
        await echo_all(rpc, 11)
        assert time.monotonic() - started >= 0.2


@pytest.mark.parametrize("fault", ["429", "json_429", "403", "drop", "lose_id"])
async def test_no_answer_is_an_outage_that_names_no_key_and_then_passes(fault):
    async with served(patience_s=0.05) as (proxy, rpc):
        proxy.down = fault
        errors = await asyncio.gather(
            *(rpc.call("echo", [n]) for n in range(1 if fault == "lose_id" else 500)), return_exceptions=True
        )
        assert {type(error) for error in errors} == {MarketOutageError}
        assert "127.0.0.1" in str(errors[0])
        assert KEY not in "".join(traceback.format_exception(errors[0]))
        proxy.down = None
        await echo_all(rpc, 5)


async def test_a_node_that_hangs_is_an_outage():
    async with served(patience_s=0, timeout_s=2) as (proxy, rpc):
        proxy.limits.delay_s = 2.2
        with pytest.raises(MarketOutageError, match="Timeout"):
            await rpc.call("echo", [1])


@pytest.mark.parametrize(
    ("code", "message", "raised", "reverted"),
    [
        (3, "execution reverted: Too Many Requests", RpcError, True),
        (-32000, "execution reverted: missing trie node", RpcError, True),
        (-32000, "out of gas", RpcError, True),
        (-32602, f"bad key {KEY}", RpcError, False),
        (-32601, "the method fail does not exist", RpcError, False),
        (-32000, "historical state ab12 is not available", StateLostError, None),
        (-32000, "missing trie node ab12 (path )", StateLostError, None),
        (-32000, "metadata is not found, 8812", StateLostError, None),
        (-32003, "response too large", RpcError, False),
        (-32000, "header not found", MarketOutageError, None),
        (-32000, "execution aborted (timeout = 5s)", MarketOutageError, None),
    ],
)
async def test_errors_are_told_apart(code, message, raised, reverted):
    async with served(error={"code": code, "message": message}, patience_s=0) as (proxy, rpc):
        with pytest.raises(raised) as caught:
            await rpc.call("fail")
        assert (caught.type, getattr(caught.value, "reverted", None)) == (raised, reverted)
        assert (proxy.methods["fail"] > 1) == (raised is MarketOutageError)
        assert KEY not in str(caught.value)


async def test_a_fallback_serves_while_the_first_is_down_and_no_longer():
    async with Proxy(node()) as first, Proxy(node()) as second, client(first, second) as rpc:
        await echo_all(rpc, 3)
        assert not second.requests
        first.down = "403"
        await echo_all(rpc, 3)
        first.down = None
        await asyncio.sleep(0.1)
        await echo_all(rpc, 3)
        assert (first.methods["echo"], second.methods["echo"]) == (6, 3)


async def test_a_fallback_is_asked_for_state_that_the_first_has_lost():
    lost = {"code": -32000, "message": "historical state ab12 is not available"}
    async with Proxy(node(error=lost)) as first, Proxy(node()) as archive, client(first, archive) as rpc:
        assert await rpc.call("fail", [7]) == 7


async def test_an_endpoint_of_another_chain_is_never_used():
    async with Proxy(node(chain_id=2)) as wrong, Proxy(node()) as right:
        async with client(wrong, right) as rpc:
            await echo_all(rpc, 3)
        async with client(wrong) as rpc:
            with pytest.raises(MarketOutageError, match="is chain 2, not 1"):
                await rpc.call("echo", [1])
        assert not wrong.methods["echo"]


async def test_an_endpoint_that_turns_to_another_chain_is_left_until_it_turns_back():
    async with (
        Proxy(node(error={"code": 3, "message": "execution reverted"})) as first,
        Proxy(node()) as second,
        client(first, second) as both,
        client(first) as alone,
    ):
        await asyncio.gather(echo_all(both, 3), echo_all(alone, 3))
        first.upstream = node(chain_id=2, error={"code": 3, "message": "execution reverted"})
        assert await both.call("fail", ["the second's answer"]) == "the second's answer"
        with pytest.raises(MarketOutageError, match="is chain 2, not 1"):
            await alone.call("echo", [1])
        first.upstream = node()
        await echo_all(alone, 3)


@pytest.mark.parametrize("batch_size", [1, 100])
@pytest.mark.parametrize("status", [200, 400, 429, 503])
@pytest.mark.parametrize(
    "error",
    [
        {"code": -32007, "message": "125/second request limit reached - reduce calls per second"},
        {"code": -32011, "message": "request limit reached"},
    ],
)
async def test_a_throttle_is_retried_under_any_http_status(error, status, batch_size):
    async with served(batch_size=batch_size) as (proxy, rpc):
        proxy.faults += [(status, error)] * 2
        await echo_all(rpc, 3)


async def test_items_of_a_batch_that_were_throttled_are_sent_again():
    refused = set()

    async def answer(method, params):
        if method == "echo" and params[0] % 3 == 1 and params[0] not in refused:
            refused.add(params[0])
            return {"error": {"code": -32007, "message": "15/second request limit reached"}}
        return await node()(method, params)

    async with Proxy(answer) as proxy, client(proxy) as rpc:
        await echo_all(rpc, 30)
        assert proxy.methods["echo"] == 40


async def test_answers_that_did_not_fit_are_asked_for_in_smaller_batches():
    served_in = Counter()

    async def answer(method, params):
        served_in[proxy.requests] += method == "echo"
        if method == "echo" and served_in[proxy.requests] > 4:
            return {"error": {"code": -32003, "message": "response too large"}}
        return await node()(method, params)

    async with Proxy(answer) as proxy, client(proxy) as rpc:
        await echo_all(rpc, 20)
        assert max(served_in.values()) > 4


async def test_a_node_that_takes_no_batches_is_asked_one_call_at_a_time():
    async with served(Limits(batch=1)) as (_, rpc):
        for count in (1, 1, 20):
            await echo_all(rpc, count)


async def ask(rpc, level):
    with priority(level):
        await rpc.call("echo", [level.name])


def order(proxy):
    return [params[0] for method, params in proxy.seen if method == "echo"][1:]


async def test_the_most_urgent_calls_go_first():
    async with served(requests_per_s=20) as (proxy, rpc):
        await asyncio.gather(*(ask(rpc, level) for level in reversed(Priority)))
        assert order(proxy) == [level.name for level in Priority]


async def test_triggers_get_a_third_of_the_rate():
    async with served(requests_per_s=60, batch_size=1) as (_, rpc):
        started = time.monotonic()
        await asyncio.gather(*(ask(rpc, Priority.TRIGGER) for _ in range(5)))
        assert time.monotonic() - started >= 4 * 3 / 60


async def test_a_locks_holder_is_as_urgent_as_whoever_waits_for_it():
    lock = PriorityLock()

    async def locked(rpc, level):
        with priority(level):
            async with lock.held():
                await rpc.call("echo", [level.name])

    async with served(requests_per_s=20) as (proxy, rpc):
        await asyncio.gather(ask(rpc, Priority.MARK), locked(rpc, Priority.TOOL), locked(rpc, Priority.FILL))
        assert order(proxy)[0] == "TOOL"


async def test_closing_ends_the_calls_that_wait():
    async with served() as (proxy, rpc):
        proxy.down = "429"
        waiting = asyncio.ensure_future(rpc.call("echo", [1]))
        await asyncio.sleep(0.02)
    with pytest.raises(MarketOutageError, match="closed"):
        await waiting


@pytest.mark.parametrize(("level", "requests"), [(Priority.FILL, 1), (Priority.MARK, 2)])
async def test_only_a_fills_brief_logs_share_a_request_and_leave_room_for_their_witness(level, requests):
    query = {"fromBlock": "0x1", "toBlock": "0x64"}
    async with served(Limits(batch=5), batch_size=5) as (proxy, rpc):
        for others, expected in ((2, requests), (3, 2)):
            before = proxy.requests
            with priority(level):
                logs = rpc.call("eth_getLogs", [query], needs_block=100, brief=True)
                found, *_ = await asyncio.gather(logs, *(rpc.call("echo", [n]) for n in range(others)))
            assert (found, proxy.requests - before) == (query, expected)
