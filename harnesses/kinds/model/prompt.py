"""The words of a model's turn: the system and user messages, as the harness's view shows them."""

import json
import re
from collections.abc import Sequence
from decimal import ROUND_DOWN, Context, Decimal
from typing import Any, NamedTuple, get_args

from canonical import Json
from harnesses.choices import TokenField, View
from harnesses.manifest import Harness
from harnesses.protocol import Grant
from harnesses.reading import DECIDE

_FIXED_FIRST = ("rules", "decision_schema", "phase", "plan")
_UNTRUSTED = ("symbol", "name")
_FIGURE_KEY = re.compile(r"eth|amount|change_\w+|\w+_eth(_1h)?")


class Prompt(NamedTuple):
    system: str
    user: str


def write_prompt(harness: Harness, turn: Json, grant: Grant) -> Prompt:
    """Text that is the same on every turn goes first, so that a provider can cache it."""
    view, shown = harness.manifest.view, dict(turn)
    rules = shown["rules"] = dict(turn.get("rules", {}))
    rules_text, table = rules.pop("text", ""), ""
    if grant.tools or harness.manifest.structured_output:
        shown.pop("decision_schema", None)
    if view:
        del shown["rules"]  # The text of the rules gives the same settings.
        rules_text = "\n".join(line for line in rules_text.splitlines() if _is_chosen(line, view))
        shown["tokens"] = [_with_fields(token, view) for token in view.listed(turn)]
        if view.digits:
            shown |= {key: _rounded(shown[key], view.digits) for key in ("tokens", "book", "results")}
        if view.format == "table":
            table = _table(shown.pop("tokens"))
    ordered = {key: shown[key] for key in _FIXED_FIRST if key in shown} | shown
    system = [harness.prompts["system"], rules_text, _how_to_answer(harness, grant)]
    user = [
        harness.prompts.get(turn["phase"], ""),
        compact(ordered),
        table,
        f"You have {grant.seconds:.0f} seconds.",
    ]
    return Prompt(_paragraphs(system), _paragraphs(user))


def compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _how_to_answer(harness: Harness, grant: Grant) -> str:
    manifest, limits = harness.manifest, grant.limits
    allowed = [f"{limits.tokens} tokens in all"] if limits.tokens else []
    allowed += [f"{grant.steps} answers"] if grant.steps else []
    if grant.tools:
        allowed.append(f"{limits.tool_calls} tool calls")
        how = f"End each turn by calling `{DECIDE}` once."
    elif manifest.structured_output:
        how = "Answer with one JSON object, and nothing else."
    else:
        how = "Answer with one JSON object that fits the turn's `decision_schema`, and nothing else."
    if allowed:
        how += f" A turn may use {' and '.join(allowed)}; more loses the turn."
    if manifest.memory:
        how += f" The first {manifest.memory} characters of your last `notes` carry to your next window."
    return how


def _is_chosen(paragraph: str, view: View) -> bool:
    return view.rules is None or paragraph.partition(":")[0].lower().replace(" ", "_") in view.rules


def _with_fields(token: Json, view: View) -> Json:
    if view.fields is None:
        return token
    untrusted = {key: text for key, text in token["untrusted"].items() if key in view.fields}
    kept = {key: value for key, value in token.items() if key in view.fields}
    return {"address": token["address"]} | ({"untrusted": untrusted} if untrusted else {}) | kept


def _rounded(value: Any, digits: int, key: str = "") -> Any:
    """Rounds towards zero, so that an amount which the model copies is one that it has."""
    if isinstance(value, list):
        return [_rounded(one, digits) for one in value]
    if isinstance(value, dict):
        return {name: _rounded(one, digits, name) for name, one in value.items()}
    if _FIGURE_KEY.fullmatch(key) and isinstance(value, str) and re.fullmatch(r"-?[0-9]+\.[0-9]+", value):
        context = Context(prec=digits, rounding=ROUND_DOWN)
        return f"{context.create_decimal(Decimal(value)).normalize():f}"
    return value


def _table(tokens: Sequence[Json]) -> str:
    """A stranger's text is written as a JSON string, so that it cannot add a column or a row."""
    if not tokens:
        return "tokens: none"
    rows = [token | token.get("untrusted", {}) for token in tokens]
    columns = [name for name in ("address", *get_args(TokenField)) if name in rows[0]]

    def cell(name: str, value: object) -> str:
        if isinstance(value, list):
            return "+".join(value)
        return value if isinstance(value, str) and name not in _UNTRUSTED else json.dumps(value)

    header = ",".join(f"untrusted.{name}" if name in _UNTRUSTED else name for name in columns)
    lines = (",".join(cell(name, row.get(name)) for name in columns) for row in rows)
    return "\n".join(["tokens:", header, *lines])


def _paragraphs(texts: Sequence[str]) -> str:
    return "\n\n".join(text.strip() for text in texts if text.strip())
