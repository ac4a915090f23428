"""Each run's page and downloads, the table of all runs, and two runs side by side."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from canonical import Json
from prereg import RunOutcome
from reports.conduct import cost_parts
from reports.export import export_csv, figures, rows_by_run, window_exports
from reports.proved import Proved, proved_by_run
from reports.public import Public
from reports.site import trials
from reports.site.site import File, Page, Site
from reports.site.words import kind_suffix, slug
from reports.spreadsheet import to_csv

_NOT_SHOWN = {
    "fills": ("route", "transactions", "request", "reply", "wallet", "flags", "time"),
    "wakes": ("time",),
    "turns": ("shown",),
    "order_events": ("detail", "time"),
    "ledger": ("order_id", "kind", "account", "token", "amount", "checked", "position"),
    "proofs": ("header", "nodes", "inputs"),
    "marks": ("holdings", "time", "block_hash", "cash_wei", "unmoved_wei"),
}


def files(site: Site, public: Public) -> Iterator[File | Page]:
    pages = _Pages(site)
    for index, run in enumerate(site.runs):
        yield Page(f"runs/{slug(run.run_id)}.html", "run.html", partial(pages.context, index), run.window_id)
    exports = _Exports(site)
    for run in (run for run in site.runs if run.run_id in site.exported):
        yield File(f"runs/{slug(run.run_id)}.json", partial(exports.as_json, run), run.window_id)
        yield File(f"runs/{slug(run.run_id)}.csv", partial(exports.fills_csv, run), run.window_id)
    yield File("runs.csv", lambda _: _all_runs(site.runs))
    yield File("runs.js", lambda _: _choices(site.newest_first))
    yield Page("compare.html", "compare.html", lambda _: {})


class _Pages:
    """Pages are asked for in the runs' order when a site is built, so a window's rows are read ahead."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._public: Public | None = None
        self._rows: dict[str, dict[str, list[Json]]] = {}
        self._proved: dict[str, Proved] = {}

    def context(self, index: int, public: Public) -> Json:
        run = self._site.runs[index]
        if public is not self._public or run.run_id not in self._rows:
            following = self._site.runs[index : index + self._site.batch]
            ahead = [one.run_id for one in following if one.window_id == run.window_id]
            self._rows = dict(zip(ahead, rows_by_run(public, ahead, _NOT_SHOWN), strict=True))
            self._public, self._proved = public, proved_by_run(public.connection, ahead)
        others = self._site.windows[run.window_id]
        own = self._rows[run.run_id]
        fills = [fill | _moved(fill) | {"parts": cost_parts(fill["costs"])} for fill in own["fills"]]
        return {
            "run": run,
            "trial": trials.of_run(run, public),
            "window": run.window,
            "rival": next((one for one in others if one.setup_id != run.setup_id), others[0]),
            "curves": self._site.curves(public, run.window_id),
            "marks": own["marks"],
            "fills": fills,
            "proof": self._proved[run.run_id].lines,
            "costs": list(dict.fromkeys(name for fill in fills for name in fill["parts"])),
            "self_run": run.setup_id in self._site.self_run,
            "plan": next((turn["plan"] for turn in own["turns"] if turn["plan"]), None),
            "turns": _turns(own, fills),
        }


def _moved(fill: Json) -> Json:
    """The ETH and the tokens that a fill moved, whether it was a buy or a sale."""
    paid, got = fill["amount_in"], fill["amount_out"]
    if fill["action"] == "close_position":
        return {"wei": got, "tokens": int(fill["held_after"]) - int(fill["held_before"])}
    return {"wei": got, "tokens": paid} if fill["action"] == "sell" else {"wei": paid, "tokens": got}


def _turns(own: Mapping[str, Sequence[Json]], fills: Sequence[Json]) -> list[Json]:
    """Each turn with what it saw, called, said and got."""
    parts: dict[int, dict[str, list[Json]]] = defaultdict(lambda: defaultdict(list))
    for table in ("wakes", "model_calls", "tool_calls", "orders"):
        for row in own[table]:
            parts[row["turn"]][table].append(row)
    by_order = {fill["order_id"]: fill for fill in fills}
    for order in own["orders"]:
        order["fill"] = by_order.get(order["order_id"])
    for call in own["model_calls"]:
        call["parts"] = list(_transcript(call["messages"]))
    return [turn | {"rows": parts[turn["turn"]]} for turn in own["turns"]]


def _transcript(messages: Any) -> Iterator[tuple[str, Any]]:
    """Each part of a model call's messages, with its kind. A shape that we do not know is shown whole."""
    for message in messages if isinstance(messages, list) else [messages]:
        parts = message.get("parts") if isinstance(message, dict) else None
        if not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
            yield "message", message
            continue
        for part in parts:
            kind = f"{part.get('part_kind', 'part')} {part.get('tool_name', '')}".replace("-", " ")
            yield kind, part.get("content", part.get("args", part))


class _Exports:
    """Makes a window's exports together, since they share most of their queries."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._made: dict[str, Json] = {}

    def as_json(self, run: RunOutcome, public: Public) -> str:
        return json.dumps(self._export(run, public), separators=(",", ":"))

    def fills_csv(self, run: RunOutcome, public: Public) -> str:
        return export_csv(public, self._export(run, public), "fills")

    def _export(self, run: RunOutcome, public: Public) -> Json:
        if run.run_id not in self._made:
            wanted = [one for one in self._site.windows[run.window_id] if one.run_id in self._site.exported]
            ahead = wanted[wanted.index(run) :][: self._site.batch]
            self._made = {made["run"]: made for made in window_exports(public, ahead)}
        return self._made[run.run_id]


def _all_runs(runs: Sequence[RunOutcome]) -> str:
    rows = [figures(run) for run in runs]
    return to_csv(list(rows[0]) if rows else ["run"], rows)


def _choices(runs: Sequence[RunOutcome]) -> str:
    """The runs to choose from, as JavaScript, because a page opened from a folder cannot fetch JSON."""
    named = {slug(run.run_id): f"{run.name} {run.copy}{kind_suffix(run.window.market_kind)}" for run in runs}
    return f"window.RUNS = {json.dumps(list(named.items()), separators=(',', ':'))};\n"
