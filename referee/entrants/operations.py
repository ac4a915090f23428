"""The operator's operations on entrants: inviting one, and retiring one."""

from referee.core.errors import InputError
from referee.core.replies import Invitation, RetiredKey
from referee.core.text import clean
from referee.core.units import parse_duration
from referee.daemon import Referee
from referee.entrants import registry


async def invite(referee: Referee, note: str, lasts: str) -> Invitation:
    try:
        duration = parse_duration(lasts)
    except ValueError as error:
        raise InputError(f"`--lasts`: {error}") from None
    if not duration:
        raise InputError("`--lasts` must be longer than 0")
    return await registry.invite(referee.store, note, duration)


async def retire(referee: Referee, key: str, reason: str) -> RetiredKey:
    if not clean(reason):
        raise InputError("the reason is empty; give one with `--reason`")
    return await registry.retire(referee.store, key, reason, "operator")
