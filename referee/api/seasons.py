"""The operator's operation on seasons: naming one."""

from datetime import date

from referee.core.errors import InputError
from referee.core.replies import NamedSeason
from referee.core.text import clean
from referee.daemon import Referee
from reports.seasons import RECORD


async def season(referee: Referee, name: str, first_day: str, last_day: str) -> NamedSeason:
    """Record a named range of days. Naming it again moves its dates, and both records stay."""
    first, last = _day(first_day), _day(last_day)
    if not (name := clean(name, 60)):
        raise InputError("the season's name is empty")
    if last < first:
        raise InputError(f"the last day, {last}, is before the first, {first}; swap them")
    record = await referee.store.record(RECORD, name, {"first_day": str(first), "last_day": str(last)})
    return {"name": name, "first_day": str(first), "last_day": str(last), "record": record.number}


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"expected a day such as 2027-01-31, got {clean(text, 40)!r}") from None
