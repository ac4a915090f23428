"""Seasons: named ranges of dates, kept in the record log so that a dataset carries them."""

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

from canonical import Json
from prereg import Window
from prereg.records import records

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

RECORD = "season"


@dataclass(frozen=True, slots=True)
class Season:
    name: str
    first_day: date
    last_day: date
    named_on: date

    def holds(self, window: Window) -> bool:
        """A window belongs to the day, in UTC, on which it opened."""
        return window.opens_at is not None and self.first_day <= window.opens_at.date() <= self.last_day

    def to_json(self) -> Json:
        return {
            "name": self.name,
            "first_day": self.first_day.isoformat(),
            "last_day": self.last_day.isoformat(),
            # Dates that were chosen after the results were known can make a setup look better than it is.
            "named_late": self.named_on > self.first_day,
        }


def seasons(connection: "DuckDBPyConnection") -> list[Season]:
    """Every season, in order of its first day. If two records have the same name, the newer is used."""
    named = {
        record.subject: Season(
            record.subject,
            date.fromisoformat(record.body["first_day"]),
            date.fromisoformat(record.body["last_day"]),
            record.time.date(),
        )
        for record in records(connection, [RECORD])
    }
    return sorted(named.values(), key=lambda season: (season.first_day, season.last_day, season.name))
