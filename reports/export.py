"""One run as one JSON document, with all that is needed to verify it."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from canonical import Json
from prereg import RunOutcome, outcomes
from prereg.stored_windows import one_of
from reports.errors import ReportError
from reports.proved import proved_by_run
from reports.public import Public
from reports.spreadsheet import to_csv

FORMAT, VERSION = "onchain-referee/run", 2
DOCUMENT = "run.json"
ORDER_FIELDS = ("status", "reason")
"""What an export adds to each row of `orders`, from the order's last event."""

_FORMAT_1_KEYS = """format version run window name role copy harness_sha256 status stake_wei final_wei
every_fill_wei unmoved_wei compute_wei after_compute_wei score every_fill_score after_compute_score
compute_usd ranked flags void_reason trades outage_turns error_turns position setup_id model alias
served_models self_reported network sandbox rules_sha256 purpose plan gas_wei shared records head"""
_USED = {"setups": "setup_id", "harnesses": "harness_sha256", "harness_files": "harness_sha256"}
_UNTIL_THE_END = (
    *("compute_wei", "compute_usd", "trades", "outage_turns", "error_turns"),
    *("served_models", "self_reported"),
)
"""These figures come from withheld rows, so they are null, not zero, while the window is open."""
_FIRST_RECORD = """
SELECT least(
    (SELECT min(number) FROM records WHERE subject = $window),
    (SELECT max(number) FROM records WHERE kind = 'alias' AND subject = $model)
)
"""
_NOT_ASCII = re.compile(r"[^\x00-\x7e]+")
# A time is written as `Public.rows` gives it, and a body as it is stored.
_RECORD_AS_JSON = """concat(
    '{"number":', number, ',"time":"', replace(strftime(time, '%Y-%m-%dT%H:%M:%S.%fZ'), '.000000', ''),
    '","kind":', to_json(kind), ',"subject":', to_json(subject), ',"body":', body,
    ',"previous":', coalesce(to_json(previous), 'null'), ',"digest":', to_json(digest), '}')"""


def run_tables(public: Public) -> list[str]:
    """The tables whose rows belong to one run."""
    return [name for name, one in public.tables.items() if one.has("run_id") and not one.has("window_id")]


def shared_tables(public: Public) -> dict[str, str]:
    """The tables that a window's digest covers, and `stamps`, with the condition that picks its rows."""
    own = {name: "window_id = ?" for name, table in public.tables.items() if table.has("window_id")}
    own["stamps"] = "subject IN (SELECT unnest([window_id, registration]) FROM windows WHERE window_id = ?)"
    return own | {
        name: f"{key} IN (SELECT {key} FROM runs WHERE window_id = ?)" for name, key in _USED.items()
    }


def run_export(public: Public, run_id: str, *, to_write: bool = False) -> Json:
    """With `to_write`, its `records` are JSON text, which `export_json` writes without parsing."""
    found = outcomes(public.connection, run_id=run_id)
    if not found:
        raise ReportError(f"there is no run {run_id!r}; `referee window show WINDOW --json` lists a window's")
    return next(window_exports(public, found, to_write=to_write))


def window_exports(public: Public, runs: Sequence[RunOutcome], *, to_write: bool = False) -> Iterator[Json]:
    """The exports of runs that share a window."""
    window_id, head = runs[0].window_id, public.head()
    shared = {name: public.rows(name, where, window_id) for name, where in shared_tables(public).items()}
    chains = {model: _records(public, window_id, model, to_write) for model in {run.model for run in runs}}
    proved = proved_by_run(public.connection, run_ids := [run.run_id for run in runs])
    for run, own in zip(runs, rows_by_run(public, run_ids), strict=True):
        about = {"format": FORMAT, "version": VERSION, **_summary(run, own)}
        about["proof"] = proved[run.run_id].to_json() if run.window.ended else None
        yield about | own | {"shared": shared, "records": chains[run.model], "head": head and head["digest"]}


def rows_by_run(
    public: Public, run_ids: Sequence[str], without: Mapping[str, Sequence[str]] | None = None
) -> list[dict[str, list[Json]]]:
    """Each run's rows by table, in the order in which they happened. `without` names columns to leave out."""
    found: list[dict[str, list[Json]]] = [{} for _ in run_ids]
    where, chosen = one_of("run_id", run_ids)
    for name in run_tables(public):
        grouped = defaultdict(list)
        for row in public.rows(name, where, without=(without or {}).get(name, ()), **chosen):
            grouped[row["run_id"]].append(row)
        for run_id, tables in zip(run_ids, found, strict=True):
            tables[name] = grouped[run_id]
    for tables in found:
        tables["fills"].sort(key=lambda fill: fill["number"])
        last = {event["order_id"]: event for event in tables["order_events"]}
        for order in tables["orders"]:
            event = last.get(order["order_id"], {})
            order |= {"status": event.get("event"), "reason": event.get("reason")}
    return found


def figures(run: RunOutcome) -> Json:
    """A run's result, without the figures that are not yet public."""
    return run.to_json() | ({} if run.window.ended else dict.fromkeys(_UNTIL_THE_END))


def _summary(run: RunOutcome, own: Mapping[str, Sequence[Json]]) -> Json:
    return figures(run) | {
        "plan": next((turn["plan"] for turn in own["turns"] if turn["plan"] is not None), None),
        "gas_wei": str(sum(int(fill["gas_wei"]) for fill in own["fills"])) if run.window.ended else None,
    }


def export_json(document: Json, indent: int | None = None) -> str:
    colon, records = ": " if indent else ":", document.get("records")
    if not isinstance(records, str):
        return json.dumps(document, indent=indent, separators=(",", colon))
    # Only the head follows the records, so the last match is their place.
    start, key, end = export_json(document | {"records": []}, indent).rpartition(f'"records"{colon}[')
    return "".join((start, key, records, end))


def export_files(public: Public, document: Json) -> dict[str, str]:
    """An export as a folder: the document, its figures as `run.csv`, and a CSV for each of its tables."""
    tables = {f"{name}.csv": export_csv(public, document, name) for name in ("run", *run_tables(public))}
    return {DOCUMENT: export_json(document, indent=1) + "\n", **tables}


def export_csv(public: Public, document: Json, table: str, only: Collection[str] | None = None) -> str:
    own = run_tables(public)
    if table == "run":
        names, rows = [key for key in document if key not in (*own, "shared", "records")], [document]
    elif table in own:
        names, rows = [column.name for column in public.tables[table].columns], document[table]
        names += ORDER_FIELDS if table == "orders" else ()
    else:
        raise ReportError(f"a run has no table {table!r}; choose from run, {', '.join(own)}")
    return to_csv([name for name in names if only is None or name in only], rows)


def as_format_1(public: Public, document: Json) -> Json:
    """An export without the figures that were added since format 1."""
    kept = {*_FORMAT_1_KEYS.split(), *run_tables(public)}
    return {key: value for key, value in document.items() if key in kept} | {"version": 1}


def _records(public: Public, window_id: str, model: str | None, as_text: bool) -> list[Json] | str:
    """Every record from the first that concerns a run to the newest, so that no gap can go unnoticed."""
    ((first,),) = public.connection.execute(_FIRST_RECORD, {"window": window_id, "model": model}).fetchall()
    if not as_text:
        return public.rows("records", "number >= ?", first)
    query = f"SELECT number, {_RECORD_AS_JSON} FROM records WHERE number >= ?"
    # They are nearly always in order already, and DuckDB's sort would copy every line.
    text = ",\n".join(line for _, line in sorted(public.connection.execute(query, [first]).fetchall()))
    if text.isascii() and "\x7f" not in text:
        return text
    return _NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text)  # It may be printed on a terminal.
