"""The doctor passes a sound network and names what is wrong with an unsound one. All on loopback."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest

from chain.profiles import Profile, shipped_profiles
from chain.sandbox import MarketScript, Sandbox
from chain.simulate import Simulator
from referee import files
from referee.market.health import examine_network
from tests.support.markets import market_on
from tests.support.proxy import Limits, Proxy
from tests.support.sandbox import OPENS_AT

VENUES = ("v2", "v3", "v4", "pons")
NOBODY = "0x" + "ab" * 20


@pytest.fixture(scope="module")
async def network():
    """Its busiest V2 pool has a taxed token, which the doctor must get past."""
    pools = {venue: {"token": venue, "venue": venue} for venue in VENUES} | {
        "taxed": {"token": "taxed", "venue": "v2"}
    }
    actions = [{"at": -300, "do": "launch", "pool": name} for name in pools]
    actions += [{"at": -200, "do": "buy", "pool": name, "spend": "0.1"} for name in (*pools, "taxed")]
    script = MarketScript(
        tokens=dict.fromkeys(VENUES) | {"taxed": {"kind": "taxed"}},
        pools=pools,
        actions=actions,
        blocks_from=-100,
    )
    async with Sandbox(script, OPENS_AT, lead_s=0) as sandbox:
        yield sandbox


async def examined(profile, now=OPENS_AT):
    async with market_on(profile) as market:
        return {check.name: check for check in await examine_network(market, now)}


def with_status(checks, status):
    return {name: f"{check.detail}; {check.mend}" for name, check in checks.items() if check.status == status}


@pytest.mark.parametrize("missing", [(), ("eth_simulateV1", "eth_createAccessList")])
async def test_a_strict_node_passes_with_a_round_trip_on_each_venue(network, missing):
    async with Proxy(network.url, Limits.measured(rate=None, missing=missing, gas_for_l1=2)) as proxy:
        checks = await examined(proxy.profile(network.profile, max_head_age_s=30))
    assert not with_status(checks, "failed")
    assert with_status(checks, "warning").keys() == set(missing)
    assert checks["ETH price"].detail == "$3,000.00"
    assert all("equal the venue's quote" in checks[f"{venue} round trip"].detail for venue in VENUES)
    assert not any(method.startswith("eth_send") for method in proxy.methods)


@pytest.mark.parametrize(
    ("change", "name", "said"),
    [
        ({"chain_id": 4663}, "endpoint 1", "not 4663; check `chain_id`"),
        ({"universal_router": NOBODY}, "contracts", "no code at `universal_router`"),
        ({"stable_decimals": 18}, "ETH price", "got 18 and 6"),
        ({"l1_fee": "arbitrum"}, "L1 fee", "set `l1_fee`"),
    ],
)
async def test_a_wrong_profile_is_told_what_to_change(network, change, name, said):
    failed = with_status(await examined(network.profile.model_copy(update=change)), "failed")
    assert list(failed) == [name]
    assert said in failed[name]


@pytest.mark.parametrize(
    ("limits", "now", "name"),
    [
        (Limits(), OPENS_AT + 900, "head"),
        (Limits(state_s=20), OPENS_AT, "old state"),
        (Limits(log_spans=(10, 10, 10)), OPENS_AT, "logs"),
    ],
)
async def test_a_node_that_falls_short_is_named_for_it(network, limits, now, name):
    async with Proxy(network.url, limits) as proxy:
        assert list(
            with_status(await examined(proxy.profile(network.profile, max_head_age_s=30), now), "failed")
        ) == [name]


async def test_bases_limits_pass_and_an_endpoint_that_refuses_logs_is_named(network):
    base = files.load(shipped_profiles()["base"], Profile)
    limits = Limits(batch=10, log_spans=(501, 501, 501), op_wei_per_byte=7)

    async def no_logs(method, params):
        if method == "eth_getLogs":
            return {"error": {"code": -32011, "message": "request limit reached"}}
        return await serving._forward(method, params)

    async with Proxy(network.url, limits) as serving, Proxy(no_logs, limits) as refusing:
        settings = base.rpc.model_dump(exclude={"urls", "urls_env", "requests_per_s", "backoff_s"})
        profile = serving.profile(network.profile, **settings | {"patience_s": 0.5})
        both = await examined(profile.with_rpc(urls=[serving.url, refusing.url]))
        alone = await examined(profile.with_rpc(urls=[refusing.url]))
    assert (with_status(both, "failed"), list(with_status(both, "warning"))) == ({}, ["endpoint 2"])
    assert "put an endpoint that serves logs" in with_status(alone, "failed")["endpoint 1"]


async def test_another_contract_as_the_router_fails_every_venue_that_uses_it(network):
    checks = await examined(
        network.profile.model_copy(update={"universal_router": network.contracts["v2_router"]})
    )
    assert list(with_status(checks, "failed")) == [f"{venue} round trip" for venue in VENUES[:3]]


async def test_a_router_that_ignores_the_minimum_output_fails(network, monkeypatch):
    fill = Simulator.fill
    monkeypatch.setattr(
        Simulator,
        "fill",
        lambda self, wallet, trade, route, _, block: fill(self, wallet, trade, route, 0, block),
    )
    assert (
        "minimum output is not enforced"
        in with_status(await examined(network.profile), "failed")["v3 round trip"]
    )


async def referee(home, *arguments, **variables):
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("referee"),
        *arguments,
        "--home",
        home,
        cwd=home,
        env={name: value for name, value in os.environ.items() if "KEY" not in name} | variables,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    out, err = await process.communicate()
    return process.returncode, out.decode(), err.decode()


async def test_the_command_reports_checks_and_which_keys_are_set_but_no_key(network, tmp_path):
    async with Proxy(network.url) as proxy:
        (tmp_path / "mine.yaml").write_text(
            network.profile.with_rpc(urls=[], urls_env="MY_RPC").model_dump_json()
        )
        (tmp_path / ".env").write_text("OPENAI_API_KEY=s3cr3t-one\n")
        code, out, err = await referee(
            tmp_path, "doctor", "--network", "mine.yaml", "--json", MY_RPC=f"{proxy.url}/s3cr3t-two"
        )
    found = json.loads(out)
    assert (code, found["ok"]) == (0, True)
    assert {name for name, is_set in found["keys"].items() if is_set} == {"OPENAI_API_KEY", "MY_RPC"}
    assert "s3cr3t" not in out + err


async def test_a_live_window_does_not_open_on_a_network_that_fails(network, tmp_path):
    live = network.profile.model_copy(update={"name": "mine", "sandbox": False, "permit2": NOBODY})
    (tmp_path / "mine.yaml").write_text(live.model_dump_json())
    (tmp_path / "window.yaml").write_text("network: mine.yaml\nbots: [{harness: hold}]\n")
    code, _, err = await referee(tmp_path, "run", "window.yaml")
    assert code == 1
    assert "no code at `permit2`" in err
