"""The front page: what the site is, who leads, what is being played, and the other boards."""

from collections.abc import Iterator, Sequence
from functools import partial

from canonical import Json
from prereg import RunOutcome, verdict_text
from reports.public import Public
from reports.site import leaders
from reports.site.rows import row_context
from reports.site.site import INDEX, File, Page, Site

MOST_LISTED = 8
"""The front page lists this many setups or open windows, and links to the rest."""


def files(site: Site, public: Public) -> Iterator[File | Page]:
    unended = [
        key for key, one in site.summaries.windows.items() if one.purpose == "window" and not one.ended
    ]
    yield Page(INDEX, "front.html", partial(_front, site, list(site.summaries.runs_of(unended).values())))


def _front(site: Site, windows: Sequence[Sequence[RunOutcome]], public: Public) -> Json:
    boards = leaders.by_evidence([board for board in site.boards if not board["season"]])
    board = next(filter(leaders.lead_of, boards), None)
    return row_context(site) | {
        "board": board,
        "others": [other for other in boards if other is not board],
        "open": sorted(windows, key=lambda runs: (not runs[0].window.opened, runs[0].window.planned_at)),
        "tests": [verdict_text.to_json(one) for one in site.verdicts[::-1] if one.status == "running"],
        "seasons": list(dict.fromkeys(one["season"]["name"] for one in site.boards if one["season"])),
        "most": MOST_LISTED,
    }
