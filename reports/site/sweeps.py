"""Each sweep's page: its setups beside the baseline, and the markets behind each figure."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean

from canonical import Json
from prereg import RunOutcome
from reports.comparison import comparison_csv, comparison_of
from reports.grouping import grouped
from reports.public import Public
from reports.site.charts import COLOURS, Chart, Point, Ruler, Trace, percent_tick
from reports.site.site import File, Page, Site, constant
from reports.site.words import slug


def files(site: Site, public: Public) -> Iterator[File | Page]:
    series = grouped(site.summaries.windows.values(), lambda window: window.series_id)
    for series_id in sweep_ids(public):
        windows = site.summaries.read([window.window_id for window in series.get(series_id, [])])
        runs = [run for own in windows.values() for run in own]
        sweep = comparison_of(public.connection, runs, series_id, site.summaries.setups_tried)
        path = f"sweeps/{slug(series_id)}"
        yield Page(f"{path}.html", "sweep.html", partial(_sweep, sweep, runs))
        yield constant(f"{path}.csv", comparison_csv(sweep))
        yield constant(f"{path}.json", json.dumps(sweep, indent=1))


def sweep_ids(public: Public) -> list[str]:
    """Newest first."""
    query = """SELECT series_id FROM windows WHERE sweep_markets IS NOT NULL
        GROUP BY 1 ORDER BY min(scheduled_at) DESC, 1"""
    return [series_id for (series_id,) in public.connection.execute(query).fetchall()]


def _sweep(sweep: Json, runs: Sequence[RunOutcome], public: Public) -> Json:
    setups = sweep["setups"] + (sweep["held_out"] or {"setups": []})["setups"]
    ends = (end for one in setups for end in (one["difference"] or {}).values() if end is not None)
    markets: list[Json] = [
        {"window": own[0].window, "scores": _scores(own)}
        for own in grouped(runs, lambda run: run.window_id).values()
    ]
    markets.sort(key=lambda market: market["window"].repeat)
    swept = [market for market in markets if market["window"].repeat < sweep["planned"]]
    return {
        "sweep": sweep,
        "window": runs[0].window,
        "ruler": Ruler(ends),
        "markets": markets,
        "chart": _chart([one["name"] for one in sweep["setups"]], swept).svg(),
    }


def _scores(runs: Sequence[RunOutcome]) -> dict[str, float]:
    """Each setup's mean score in one window, best first. A setup with an unvalued run has none."""
    counted = (run for run in runs if run.window.state == "closed" and not run.void)
    means = {
        name: fmean(run.score or 0 for run in own)
        for name, own in grouped(counted, lambda run: run.name).items()
        if all(run.score is not None for run in own)
    }
    return dict(sorted(means.items(), key=lambda pair: -pair[1]))


def _chart(names: Sequence[str], markets: Sequence[Json]) -> Chart:
    def points(name: str) -> list[Point]:
        scores = ((market["window"].repeat + 1, market["scores"].get(name)) for market in markets)
        return [(number, None if score is None else 100 * score) for number, score in scores]

    traces = [Trace(f"line s{index % COLOURS}", points(name), name) for index, name in enumerate(names)]
    title = "Each setup's score on each market"
    return Chart(title, traces[::-1], x_name="market", y_tick=percent_tick, least=0.5, x_span=(1, 2))
