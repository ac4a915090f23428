"""Seasons: named ranges of dates, kept in the record log so that a dataset carries them."""

from dataclasses import dataclass, replace
from datetime import date

from canonical import Json
from prereg import Window
from prereg.records import Connection, Record, records
from prereg.stored_windows import windows

RECORD = "season"


@dataclass(frozen=True, slots=True)
class Season:
    name: str
    first_day: date
    last_day: date
    named_on: date
    named_after_a_window: bool = False

    @property
    def named_late(self) -> bool:
        """Dates that were chosen after the results were known can make a setup look better than it is."""
        return self.named_after_a_window or self.named_on > self.first_day

    def holds(self, window: Window) -> bool:
        """A window belongs to the day, in UTC, on which it opened."""
        return window.opens_at is not None and self.first_day <= window.opens_at.date() <= self.last_day

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "first_day": self.first_day.isoformat(),
            "last_day": self.last_day.isoformat(),
            "named_late": self.named_late,
        }


def seasons(connection: Connection) -> list[Season]:
    """Every season, in order of its first day. If two records have the same name, the newer is used."""
    named = {record.subject: record for record in records(connection, [RECORD])}
    played = windows(connection) if named else []
    found = [_season(record, played) for record in named.values()]
    return sorted(found, key=lambda season: (season.first_day, season.last_day, season.name))


def _season(record: Record, played: list[Window]) -> Season:
    first, last = (date.fromisoformat(record.body[key]) for key in ("first_day", "last_day"))
    season = Season(record.subject, first, last, record.time.date())
    # A private sandbox's dates can lie in the future, so there the order of the records decides.
    earlier = (
        window
        for window in played
        if window.opens_at
        and ((window.record or 0) < record.number if window.private else window.opens_at < record.time)
    )
    return replace(season, named_after_a_window=any(map(season.holds, earlier)))
