"""The list of windows, each window's page, and what its bots were shown."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial

from canonical import Json
from prereg import RunOutcome
from prereg.snapshots import read_snapshots
from reports.boards import board_id
from reports.grouping import grouped
from reports.picks import picks_of
from reports.proved import proved_by_run, total
from reports.public import Public
from reports.site.site import File, Page, Site
from reports.site.sweeps import sweep_ids
from reports.site.timeline import timeline_path
from reports.site.words import no_score, slug


def files(site: Site, public: Public) -> Iterator[File | Page]:
    for window_id, runs in site.windows.items():
        yield Page(f"windows/{slug(window_id)}.html", "window.html", partial(_window, site, runs), window_id)
        if runs[0].window.ended:
            yield Page(f"markets/{slug(window_id)}.html", "market.html", partial(_market, runs), window_id)


def list_of_all(site: Site, public: Public) -> Iterator[Page]:
    def entered(runs: Sequence[RunOutcome]) -> tuple[int, list[str]]:
        return len(runs), list(dict.fromkeys(run.name for run in runs if run.role == "bot"))

    found = site.summaries.of("windows", tuple[int, list[str]], partial(map, entered))
    rows = [
        {"window": site.summaries.windows[window_id], "runs": runs, "names": names}
        for window_id, (runs, names) in reversed(found.items())
    ]
    yield Page("windows.html", "windows.html", lambda public: {"rows": rows, "sweeps": sweep_ids(public)})


def _window(site: Site, runs: Sequence[RunOutcome], public: Public) -> Json:
    window, curves = runs[0].window, site.curves(public, runs[0].window_id)

    def rank(run: RunOutcome) -> tuple[bool, bool, Fraction]:
        marks = curves.marks[run.run_id]
        score = run.score if window.ended else marks[-1].scores[0] if marks else None
        return run.void, score is None or (window.ended and bool(no_score(run))), -(score or Fraction())

    snapshots = read_snapshots(public.connection, runs)
    copies = grouped((run for run in runs if not run.void), lambda run: (run.name, run.setup_id, run.role))
    runs = sorted(runs, key=rank)
    bots = [run for run in runs if run.role == "bot"]
    query = "SELECT sweep_markets IS NOT NULL FROM windows WHERE window_id = ?"
    return {
        "window": window,
        "timeline": timeline_path(window),
        "board": board_id(window),
        "bots": bots,
        "scored_bots": [run for run in bots if run.status == "finished" and not no_score(run)],
        "verified": [run for run in bots if run.setup_id not in site.self_run],
        "self_run": [run for run in bots if run.setup_id in site.self_run],
        "randoms": [run for run in runs if run.role == "random"],
        "curves": curves,
        "luck": [run.score for run in runs if run.role == "random" and not run.void and not no_score(run)],
        "sweep": public.connection.execute(query, [window.window_id]).fetchall()[0][0],
        "setups": [{"name": own[0].name, **picks_of(own, snapshots)} for own in copies.values()],
        "proof": total(proved_by_run(public.connection, [run.run_id for run in runs]).values()).lines,
        "incidents": public.rows("incidents", "window_id = ?", window.window_id),
    }


def _market(runs: Sequence[RunOutcome], public: Public) -> Json:
    # Runs that are offered other actions have other views, with the same tokens.
    views = {
        row["body"]["turn"]: row["body"] for row in public.rows("views", "window_id = ?", runs[0].window_id)
    }
    return {"window": runs[0].window, "views": [views[turn] for turn in sorted(views)]}
