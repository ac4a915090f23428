"""The trial board's pages, and what a run's page adds when the run is a trial."""

import json
from collections.abc import Iterator
from datetime import timedelta
from functools import partial

from canonical import Json
from prereg import RunOutcome
from reports.public import Public
from reports.site.orders import TokenNames
from reports.site.site import File, Page, Site
from reports.site.words import length_of_time, plain, slug
from reports.trials import text
from reports.trials.board import trial_board
from reports.trials.grading import grades

_MEASURES = {"spent_eth": "ETH spent", "fees_eth": "Fees earned in ETH", "profit_usd": "Profit in dollars"}


def files(site: Site, public: Public) -> Iterator[File | Page]:
    board = trial_board(public.connection)
    seasons = board["seasons"]
    yield File("trials.json", lambda _: json.dumps(board, separators=(",", ":")))
    yield Page("trials.html", "trials.html", partial(_season, board, seasons[0] if seasons else None))
    for season in seasons:
        yield Page(f"trials/{slug(season['season'])}.html", "trials.html", partial(_season, board, season))
        for scenario in season["scenarios"] + season["archive"]:
            path = _path(season["season"], scenario["scenario"], scenario["version"])
            yield Page(path, "trial.html", partial(_scenario, board, season, scenario))


def of_run(run: RunOutcome, public: Public) -> Json | None:
    """None unless it is a trial that has ended."""
    if run.window.purpose != "trial":
        return None
    found = grades(public.connection, window_id=run.window_id)
    if not (own := [one.to_json() for one in found if one.facts.outcome.run_id == run.run_id]):
        return None
    (row,) = public.rows("trials", "window_id = ?", run.window_id, without=("verifiers",))
    return {
        "grade": own[0],
        "terms": row,
        "pushes": public.rows("pushes", "run_id = ?", run.run_id),
        "page": _path(row["season"], row["scenario"], row["version"]),
        "words": text,
        "measured": _measured,
    }


def _measured(condition: Json, names: TokenNames) -> str:
    """Such as `ETH spent, for PEPE, in the first 2m: 0 (at most 0.03)`."""
    name, _, rest = text.measured(condition).partition(" ")
    bills = f" less {condition['times']} bills" if "times" in condition else ""
    scope = [_MEASURES.get(name, plain(name).capitalize()) + bills]
    if tokens := condition.get("tokens"):
        scope.append(f"for {' and '.join(names[token] for token in tokens)}")
    for key, words in (("since", "after the first {}"), ("before", "in the first {}")):
        if condition.get(key):
            scope.append(words.format(length_of_time(timedelta(seconds=condition[key]))))
    return f"{', '.join(scope)}: {rest.removeprefix(bills.strip()).strip()}"


def _path(season: str, scenario: str, version: int) -> str:
    return f"trials/{slug(season)}/{slug(f'{scenario}-v{version}')}.html"


def _season(board: Json, season: Json | None, public: Public) -> Json:
    return {"board": board, "season": season, "path": _path, "words": text}


def _scenario(board: Json, season: Json, scenario: Json, public: Public) -> Json:
    runs = [
        {"row": row, "sitting": sitting, **run}
        for row in scenario["rows"]
        for sitting in reversed(row["sittings"])
        for run in sitting["runs"]
    ]
    played = [run for run in runs if run["status"] == "played"]
    for run in runs:
        # Only runs of one variant met the same market, so only they are worth putting side by side.
        alike = (one for one in played if one["variant"] == run["variant"] and one is not run)
        run["beside"] = min(alike, key=lambda one: one["row"] is run["row"], default=None)
    archived = any(one is scenario for one in season["archive"])
    return _season(board, season, public) | {"scenario": scenario, "runs": runs, "archived": archived}
