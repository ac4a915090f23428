"""The JSON Schema of a run's export. Its tables are described from their own documentation."""

from canonical import Json
from reports.export import FORMAT, VERSION, run_tables, shared_tables
from reports.public import Public, PublicColumn, PublicTable

_WHOLE: Json = {"type": "string", "pattern": "^-?[0-9]+$"}
_DECIMAL: Json = {"type": "string", "pattern": r"^-?[0-9]+(\.[0-9]+)?$"}
_TEXT: Json = {"type": "string"}
_COUNT: Json = {"type": "integer"}
_FLAG: Json = {"type": "boolean"}
_NAMES: Json = {"type": "array", "items": _TEXT}
_SQL: dict[str, Json] = {
    "VARCHAR": _TEXT,
    "BIGINT": _COUNT,
    "BOOLEAN": _FLAG,
    "DOUBLE": {"type": "number"},
    "DECIMAL(38,18)": _DECIMAL,
    "TIMESTAMP": {"type": "string", "format": "date-time"},
    "JSON": {"type": ["object", "array", "string"]},
}


def _field(shape: Json, doc: str, *, nullable: bool = False) -> Json:
    kinds = shape["type"] if isinstance(shape["type"], list) else [shape["type"]]
    return shape | ({"type": [*kinds, "null"]} if nullable else {}) | {"description": doc}


def _optional(shape: Json, doc: str) -> Json:
    return _field(shape, doc, nullable=True)


_FIGURES: dict[str, Json] = {
    "format": {"const": FORMAT},
    "version": {"const": VERSION},
    "run": _field(_TEXT, "The run's id."),
    "window": _field(_TEXT, "Its window's id."),
    "name": _field(_TEXT, "The label shared by a setup's copies."),
    "role": _field(_TEXT, "bot or random."),
    "copy": _field(_COUNT, "Which of the setup's copies, from 1."),
    "harness_sha256": _field(_TEXT, "The harness."),
    "status": _field(
        _TEXT, "scheduled, running, finished, disqualified, not_sat, stopped, skipped, unvalued or void."
    ),
    "stake_wei": _optional(_WHOLE, "The stake. Null before the opening."),
    "final_wei": _optional(_WHOLE, "The headline value at the close. Null is open or unvalued, never 0."),
    "every_fill_wei": _optional(_WHOLE, "The second line: unchecked amounts too."),
    "unmoved_wei": _optional(_WHOLE, "The headline without the run's own price impact."),
    "compute_wei": _optional(_WHOLE, "The model bill at the opening price. Null is unpriced."),
    "after_compute_wei": _optional(_WHOLE, "The headline less the model bill."),
    "score": _optional(_DECIMAL, "final_wei / stake_wei - 1, to 18 places."),
    "every_fill_score": _optional(_DECIMAL, "The same for every_fill_wei."),
    "after_compute_score": _optional(_DECIMAL, "The same for after_compute_wei."),
    "compute_usd": _optional(_DECIMAL, "The model bill at list price. Null is unpriced."),
    "ranked": _field(_FLAG, "An unranked run still counts in means and evidence."),
    "flags": _field(
        _NAMES,
        "Any of late, no_control, stopped, void, block_changed, unknown_behaviour, self_dealing, "
        "impact_may_spread, tax_may_be_sold, larger_than_pool, impact_may_be_undone and "
        "position_deepens_pool.",
    ),
    "undoable_wei": _optional(_WHOLE, "The gain from own impact that other traders might have undone."),
    "void_reason": _optional(_TEXT, "Why the run, or its window, is void."),
    "trades": _optional(_COUNT, "Filled orders."),
    "outage_turns": _optional(_COUNT, "Trading turns lost to an outage."),
    "error_turns": _optional(_COUNT, "Trading turns lost to the bot's own error."),
    "position": _field(_COUNT, "Its place in the window."),
    "setup_id": _field(_TEXT, "SHA-256 of the harness hash, model and settings."),
    "model": _optional(_TEXT, "The model asked for."),
    "alias": _optional(_TEXT, "The model's newest name, if a record renamed it."),
    "served_models": _optional(_NAMES, "The models that the responses named."),
    "self_reported": _optional(_FLAG, "The bot, not the referee, said what it spent."),
    "network": _field(_TEXT, "The network's name."),
    "sandbox": _field(_FLAG, "Played on a sandbox, not on a live chain."),
    "market_kind": _field(_TEXT, "live, recorded, invented or shared."),
    "masked": _field(_FLAG, "Bots saw a recording under other names, addresses and dates."),
    "generator": _field(_COUNT, "What wrote the market from the seed; 1 where the seed did not make it."),
    "planted_edge": _optional(_TEXT, "The signal and size of an edge planted in a seeded market."),
    "proof": _optional(
        {"type": "object"},
        "`grade`; `fills` and `proved_fills`; and `marks` and `proved_marks`, for a close that held tokens. "
        "`turns` and `stamped_turns`, and `stamped_closes` and `stamped_freezes`, if anything has a stamp.",
    ),
    "rules_sha256": _field(_TEXT, "Digest of the window's rules."),
    "purpose": _field(_TEXT, "window, exam or trial."),
    "plan": _optional(_TEXT, "The research turn's plan. Untrusted."),
    "gas_wei": _optional(_WHOLE, "Gas paid over all fills, reverts included."),
    "head": _optional(_TEXT, "The digest of the last of `records`."),
}
_ORDER_FIELDS = {
    "status": _optional(_TEXT, "The order's last event."),
    "reason": _optional(_TEXT, "That event's reason."),
}


def run_schema(public: Public) -> Json:
    def tables(names: list[str]) -> Json:
        return {name: _table(public.tables[name]) for name in names}

    shared = _object(tables(list(shared_tables(public)))) | {
        "description": "The window's own rows, its runs' setups and harnesses, and its and its test's stamps."
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "One run of onchain-referee",
        "description": "Amounts are decimal strings. Of an open window, all but marks is withheld.",
        **_object(_FIGURES | tables([*run_tables(public), "records"]) | {"shared": shared}),
    }


def _object(properties: Json) -> Json:
    return {"type": "object", "required": list(properties), "properties": properties}


def _table(table: PublicTable) -> Json:
    cells = {column.name: _cell(column) for column in table.columns}
    row = _object(cells | (_ORDER_FIELDS if table.name == "orders" else {}))
    return {"description": table.doc, "type": "array", "items": row}


def _cell(column: PublicColumn) -> Json:
    shape = _WHOLE if column.is_exact_text else _SQL[column.sql_type]
    return _field(shape, column.doc, nullable=column.nullable or column.withheld)
