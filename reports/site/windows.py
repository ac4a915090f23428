"""The list of windows, each window's page, and what its bots were shown."""

from collections.abc import Iterator, Sequence
from functools import partial

from canonical import Json
from prereg import RunOutcome
from reports.boards import board_id
from reports.public import Public
from reports.site.site import File, Page, Site
from reports.site.words import slug


def files(site: Site, public: Public) -> Iterator[File | Page]:
    yield Page("windows.html", "windows.html", partial(_list, site))
    for window_id, runs in site.windows.items():
        yield Page(f"windows/{slug(window_id)}.html", "window.html", partial(_window, site, runs), window_id)
        if runs[0].window.ended:
            yield Page(f"markets/{slug(window_id)}.html", "market.html", partial(_market, runs), window_id)


def _list(site: Site, public: Public) -> Json:
    rows = [
        {
            "window": runs[0].window,
            "runs": len(runs),
            "names": list(dict.fromkeys(run.name for run in runs if run.role == "bot")),
        }
        for runs in reversed(site.windows.values())
    ]
    return {"rows": rows}


def _window(site: Site, runs: Sequence[RunOutcome], public: Public) -> Json:
    window, bots = runs[0].window, [run for run in runs if run.role == "bot"]
    return {
        "window": window,
        "board": board_id(window),
        "bots": bots,
        "verified": [run for run in bots if run.setup_id not in site.self_run],
        "self_run": [run for run in bots if run.setup_id in site.self_run],
        "randoms": [run for run in runs if run.role == "random"],
        "curves": site.curves(public, window.window_id),
        "incidents": public.rows("incidents", "window_id = ?", window.window_id),
    }


def _market(runs: Sequence[RunOutcome], public: Public) -> Json:
    # Runs that are offered other actions have other views, with the same tokens.
    views = {
        row["body"]["turn"]: row["body"] for row in public.rows("views", "window_id = ?", runs[0].window_id)
    }
    return {"window": runs[0].window, "views": [views[turn] for turn in sorted(views)]}
