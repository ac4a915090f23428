"""Each run's page and downloads, and the table of all runs."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from canonical import Json
from prereg import RunOutcome
from prereg.snapshots import read_snapshots
from reports.export import export_csv, export_json, figures, rows_by_run, window_exports
from reports.picks import picks_of
from reports.proved import proved_by_run
from reports.public import Public
from reports.site import trials
from reports.site.compare import aligned
from reports.site.profit import Profits, costs
from reports.site.site import File, Page, Site, templates
from reports.site.timeline import timeline_path
from reports.site.turns import fills_of, turns_of
from reports.site.words import slug
from reports.spreadsheet import to_csv

_DOWNLOADS = re.compile(rb'<p id="downloads">.*?</p>', re.DOTALL)
_NOT_SHOWN = {
    "fills": ("route", "transactions", "request", "reply", "wallet", "flags"),
    "wakes": ("time",),
    "turns": ("shown",),
    "order_events": ("detail", "time"),
    "ledger": ("order_id", "kind", "account", "token", "amount", "checked", "position"),
    "proofs": ("header", "nodes", "inputs"),
    "snapshots": ("holdings", "time", "block_hash"),
    "snapshot_quotes": ("starts", "ends", "stuck"),
    "marks": ("holdings", "time", "block_hash", "cash_wei", "unmoved_wei"),
}


def files(site: Site, public: Public) -> Iterator[File | Page]:
    pages = _Pages(site)
    for index, run in enumerate(site.runs):
        path = f"runs/{slug(run.run_id)}"
        yield Page(f"{path}.html", "run.html", partial(pages.context, index), run.window_id)
        yield Page(f"{path}.js", "turns.js", partial(pages.to_compare, index), run.window_id)
    exports = _Exports(site)
    for run in (run for run in site.runs if run.run_id in site.exported):
        yield File(f"runs/{slug(run.run_id)}.json", partial(exports.as_json, run), run.window_id)
        yield File(f"runs/{slug(run.run_id)}.csv", partial(exports.fills_csv, run), run.window_id)


def relink(site: Site, folder: Path) -> None:
    """Make the runs' kept pages link to the exports that there are now, without making the pages again."""
    macros: Any = templates().get_template("run_parts.html").module
    for run in site.runs:
        page = folder / f"runs/{slug(run.run_id)}.html"
        paragraph = macros.downloads(run.run_id, run.run_id in site.exported).encode(errors="replace")
        if paragraph not in (text := page.read_bytes()):
            page.write_bytes(paragraph.join(_DOWNLOADS.split(text)))


def table_of_all(site: Site, public: Public) -> Iterator[File]:
    def lines(runs: Sequence[RunOutcome]) -> tuple[str, str]:
        rows = [figures(run) for run in runs]
        head, _, body = to_csv(list(rows[0]), rows).partition("\n")
        return head, body

    found = list(site.summaries.of("runs", tuple[str, str], partial(map, lines)).values())
    yield File(
        "runs.csv", lambda _: "".join([found[0][0] if found else "run", "\n", *(one for _, one in found)])
    )


class _WindowRows:
    """What the pages of one window's runs share."""

    def __init__(self, site: Site, public: Public, window_id: str) -> None:
        runs = site.windows[window_id]
        self.public, self.window_id = public, window_id
        self.profits = Profits(public, runs, site.curves(public, window_id))
        self.snapshots = read_snapshots(public.connection, runs)
        query = "SELECT profile ->> 'explorer' FROM windows WHERE window_id = ?"
        ((explorer,),) = public.connection.execute(query, [window_id]).fetchall()
        # A stranger's dataset may hold any text there.
        is_linked = runs[0].window.market_kind == "live" and (explorer or "").startswith("https://")
        self.explorer = explorer.rstrip("/") if is_linked else None


class _Pages:
    """Pages are asked for in the runs' order when a site is built, so a window's rows are read ahead."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._window: _WindowRows | None = None
        self._rows: dict[str, Json] = {}

    def context(self, index: int, public: Public) -> Json:
        run, (shared, own) = self._site.runs[index], self._read(index, public)
        fills, names = own["fills"], shared.profits.names
        return {
            **own,
            **picks_of([run], shared.snapshots),
            "run": run,
            "trial": trials.of_run(run, public),
            "window": run.window,
            "timeline": timeline_path(run.window),
            "curves": self._site.curves(public, run.window_id),
            "names": names,
            "explorer": shared.explorer,
            "tokens": shared.profits.tokens(run, fills),
            "prices": shared.profits.charts(run, fills),
            "costs": costs(fills),
            "cost_names": list(dict.fromkeys(name for fill in fills for name in fill["parts"])),
            "self_run": run.setup_id in self._site.self_run,
            "plan": next((turn["plan"] for turn in own["turns"] if turn["plan"]), None),
        }

    def to_compare(self, index: int, public: Public) -> Json:
        run, (_, own) = self._site.runs[index], self._read(index, public)
        marks = self._site.curves(public, run.window_id).marks[run.run_id]
        return {"run": run, "aligned": aligned(own["turns"], marks)}

    def _read(self, index: int, public: Public) -> tuple[_WindowRows, Json]:
        run, shared = self._site.runs[index], self._window
        if shared is None or shared.public is not public or shared.window_id != run.window_id:
            shared = self._window = _WindowRows(self._site, public, run.window_id)
            self._rows = {}
        if run.run_id not in self._rows:
            following = self._site.runs[index : index + self._site.batch]
            ahead = [one.run_id for one in following if one.window_id == run.window_id]
            proved, self._rows = proved_by_run(public.connection, ahead), {}
            for run_id, own in zip(ahead, rows_by_run(public, ahead, _NOT_SHOWN), strict=True):
                fills = fills_of(own)
                self._rows[run_id] = {
                    "fills": fills,
                    "marks": own["marks"],
                    "turns": turns_of(own, fills, shared.profits.names),
                    "proof": proved[run_id].lines,
                }
        return shared, self._rows[run.run_id]


class _Exports:
    """Makes a window's exports together, since they share most of their queries."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._made: dict[str, Json] = {}

    def as_json(self, run: RunOutcome, public: Public) -> str:
        return export_json(self._export(run, public))

    def fills_csv(self, run: RunOutcome, public: Public) -> str:
        return export_csv(public, self._export(run, public), "fills")

    def _export(self, run: RunOutcome, public: Public) -> Json:
        if run.run_id not in self._made:
            wanted = [one for one in self._site.windows[run.window_id] if one.run_id in self._site.exported]
            ahead = wanted[wanted.index(run) :][: self._site.batch]
            self._made = {made["run"]: made for made in window_exports(public, ahead, to_write=True)}
        return self._made[run.run_id]
