"""Runs the doctor on a named network, on keys, and as a live window's admission check."""

import time
from collections.abc import Mapping
from typing import Protocol

from chain.doctor import Check
from chain.network import Network
from chain.profiles import Profile
from chain.sandbox import Sandbox, seeded_market
from harnesses.providers import PROVIDERS
from referee.core.errors import RefereeError
from referee.market import Market
from referee.market.health import examine_network
from referee.market_access import MarketAccess
from referee.networks import SANDBOX, load_profile, variables_of
from referee.plan import Plan


class DoctorHost(Protocol):
    """What the admission check needs of the daemon."""

    async def access(self, network: str) -> MarketAccess: ...


async def admit(host: DoctorHost, plan: Plan) -> None:
    """Raise unless a live network passes every check."""
    if plan.network == SANDBOX or load_profile(plan.network).sandbox:
        return
    checks = await examine_network((await host.access(plan.network)).market)
    if failed := [f"{one.name}: {one.detail}; {one.mend}" for one in checks if one.status == "failed"]:
        heading = f"the network failed `referee doctor --network {plan.network}`:"
        raise RefereeError("\n".join([heading, *failed]))


async def examine(network: str) -> list[Check]:
    """Check a network with a cache of its own, which leaves a running referee's alone."""
    if network != SANDBOX:
        return await _examine(load_profile(network))
    async with Sandbox(seeded_market(0, 60), int(time.time()), lead_s=0) as sandbox:
        return await _examine(sandbox.profile)


def keys_set(environment: Mapping[str, str], network: str | None) -> dict[str, bool]:
    """Which of the variables for providers' keys, and for this network, have a value."""
    given = set(environment)
    found = {name: name in given for provider in PROVIDERS.values() for name in provider.key_variables}
    if network and network != SANDBOX:
        found |= {name: name in given for name in variables_of(load_profile(network))}
    return found


async def _examine(profile: Profile) -> list[Check]:
    async with Network(profile) as network, Market(network) as market:
        return await examine_network(market)
