"""The operator's operations on entrants: inviting one, and retiring one."""

from referee.core.replies import Invitation, RetiredKey
from referee.core.text import given_reason
from referee.core.units import option_duration
from referee.daemon import Referee
from referee.entrants import registry


async def invite(referee: Referee, note: str, lasts: str) -> Invitation:
    return await registry.invite(referee.store, note, option_duration("--lasts", lasts))


async def retire(referee: Referee, key: str, reason: str) -> RetiredKey:
    return await registry.retire(referee.store, key, given_reason(reason), "operator")
