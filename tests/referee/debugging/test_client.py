"""The client's types and their manual agree with what the referee sends and accepts."""

import inspect
import json
import re
from decimal import Decimal
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints, is_typeddict

import pytest

from harnesses.tools import TOOLS
from referee import bot
from referee.api.client import reading
from referee.core.orders import ACTIONS
from referee.store.ids import find_run
from referee.store.tables import ToolCallRow
from referee.turn_again import read_turn
from tests.support.docs import DOCS

MANUAL = (DOCS / "client.md").read_text()


def fits(value, kind):
    origin, inner = get_origin(kind), get_args(kind)
    if is_typeddict(kind):
        fields = get_type_hints(kind)
        keys_fit = isinstance(value, dict) and kind.__required_keys__ <= value.keys() <= fields.keys()
        return keys_fit and all(fits(one, fields[key]) for key, one in value.items())
    if origin in (list, dict):
        return type(value) is origin and all(
            fits(one, inner[-1]) for one in (value.values() if origin is dict else value)
        )
    if origin is Literal:
        return value in inner
    return (
        any(fits(value, one) for one in inner) if inner or origin is UnionType else kind in (Any, type(value))
    )


def types_in(kind):
    inner = get_type_hints(kind).values() if is_typeddict(kind) else get_args(kind)
    return {found for one in inner for found in types_in(one)} | ({kind} if is_typeddict(kind) else set())


def reply_type(tool):
    return get_type_hints(getattr(bot.Session, tool))["return"]


def test_real_turns_and_replies_have_the_clients_types(debugged):
    calls = debugged.rows(ToolCallRow)
    assert {call.name for call in calls} == set(TOOLS)
    for call in calls:
        assert fits(call.reply, reply_type(call.name)), call
        assert not fits(call.reply | {"new": 1}, reply_type(call.name))
    for turns in debugged.seen.values():
        for turn in turns:
            assert fits(turn, bot.Turn), turn


def test_each_tools_method_takes_its_arguments():
    for name, tool in TOOLS.items():
        taken = set(inspect.signature(getattr(bot.Session, name)).parameters) - {"self"}
        taken = set(get_type_hints(bot.TokenFilters)) if taken == {"filters"} else taken
        assert taken == set(tool.arguments.model_fields)


def test_each_order_has_the_referees_fields_in_its_type_and_in_the_manual():
    typed = {name: kind for kind in get_args(bot.Order) for name in get_args(get_type_hints(kind)["action"])}
    assert typed.keys() == ACTIONS.keys()
    for action, model in ACTIONS.items():
        optional = {name for name, field in model.model_fields.items() if not field.is_required()}
        assert (set(get_type_hints(typed[action])), typed[action].__optional_keys__) == (
            set(model.model_fields),
            optional,
        )
        (row,) = re.findall(rf"\| `{typed[action].__name__}` \|(.*)", MANUAL)
        assert {"action", *re.findall(r"`(\w+)`", row)} == set(model.model_fields)
        assert set(re.findall(r"\[`(\w+)`\]", row)) == optional


def test_the_manual_names_every_field_of_every_reply():
    for kind in {kind for tool in TOOLS for kind in types_in(reply_type(tool))}:
        section = MANUAL.split(f"### {kind.__name__}\n")[1].split("\n#")[0]
        inherited = get_type_hints(bot.Token) if kind is bot.TokenDetail else {}
        assert {name for name in get_type_hints(kind) if f"`{name}`" not in section} <= set(inherited), kind


def test_a_bot_is_fed_a_saved_turn(debugged, tmp_path):
    with reading(debugged.home) as connection:
        saved = read_turn(connection, find_run(connection, "trader"), 2).to_json()
    (path := tmp_path / "turn.json").write_text(json.dumps(saved), encoding="utf-8-sig")

    def decide(turn, session):
        assert turn == debugged.seen["trader"][1]
        token = turn["book"]["holdings"][0]["token"]
        trades = session.recent_trades(token, limit=session.settings["limit"])["trades"]
        return {"orders": [{"action": "buy", "token": token, "eth": Decimal("1e-7") * len(trades)}]}

    assert bot.feed(decide, path, settings={"limit": 2})["orders"][0]["eth"] == "0.0000002"
    with pytest.raises(LookupError, match="has no call of recent_trades"):
        bot.feed(decide, path, settings={"limit": 3})
    with pytest.raises(bot.ToolError, match="recent_trades: down") as raised:
        bot.feed(decide, path, settings={"limit": 3}, tools=lambda *_: {"error": "down", "outage": True})
    assert raised.value.outage
