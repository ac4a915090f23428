"""Prints a run turn by turn. A bot's own output stands behind a bar, so it cannot pass for the referee's."""

import json
from fractions import Fraction

from canonical import Json
from referee.cli.console import say, table
from referee.core.text import clean
from referee.core.units import format_units

_SHORT_LINE, _SHORT_LOG = 160, 8
_WHOLE_LINE = 100_000


def print_run(run: Json, *, whole: bool = False) -> None:
    score = "" if run["score"] is None else f", score {float(Fraction(run['score'])):+.2%}"
    say(f"Run {run['run']}, {run['name']}, copy {run['copy']}: {run['status'].replace('_', ' ')}{score}")
    say()
    for turn in run["by_turn"]:
        print_turn(turn, whole=whole)
    if whole:
        return
    if tokens := run["by_token"]:
        amounts = ("spent_wei", "received_wei", "gas_wei", "held_wei", "pnl_wei")
        rows = [
            [one["symbol"] or "", one["token"] or "deals or cap", *(_eth(one[k]) for k in amounts)]
            for one in tokens
        ]
        profits = [one["pnl_wei"] for one in tokens]
        rows.append(["all", *[""] * 5, _eth(None if None in profits else str(sum(map(int, profits))))])
        headers = ("Token", "Address", "Spent", "Received", "Gas", "Still held", "Profit, ETH")
        table(headers, rows, numbers=range(2, 7))
        say()
    say(f"`referee show {run['run']} --turn N` gives one turn in full.")


def print_turn(turn: Json, heading: str = "Turn", *, whole: bool = False) -> None:
    """Without `whole`, long text is shortened and stderr is cut to its last lines."""
    width = _WHOLE_LINE if whole else _SHORT_LINE

    def line(label: str, text: str, limit: int = width) -> None:
        print(f"  {label:<7} {clean(text, limit)}".rstrip())

    def output(label: str, text: str) -> None:
        lines = text.rstrip().splitlines()
        if not whole and lines[_SHORT_LOG:]:
            line(label, f"({len(lines) - _SHORT_LOG} earlier lines are left out)")
            label, lines = "", lines[-_SHORT_LOG:]
        for index, one in enumerate(lines):
            indent = " " * min(len(one) - len(one.lstrip()), 40)
            print(f"  {label * (index == 0):<7} | {indent}{clean(one, width)}".rstrip())

    value = "" if turn["value_wei"] is None else f", book worth {_eth(turn['value_wei'])} ETH"
    status = turn["status"].replace("_", " ") + f" ({turn['error']})" * bool(turn["error"])
    say(f"{heading} {turn['turn']} at {turn['time']}{value}: {status}")
    if turn["message"]:
        line("error", turn["message"], _WHOLE_LINE)
    for call in turn["model_calls"]:
        cost = "unpriced" if call["cost_usd"] is None else f"${call['cost_usd']}"
        used = ["unknown" if call[key] is None else call[key] for key in ("input_tokens", "output_tokens")]
        line("model", f"{call['model']}: {call['error'] or '{} tokens in, {} out'.format(*used)}, {cost}")
    for call in turn["tool_calls"]:
        line("tool", f"{call['name']} {_json(call['arguments'])}")
        line("", f"gave {_json(call['reply'])}")
    for name in ("plan", "reason", "notes"):
        if turn[name]:
            line(name, turn[name])
    for order in turn["orders"]:
        line(order["order"], _json(order["request"]), max(width, 400))
        line("", _outcome(order), _WHOLE_LINE)
    if turn["turn"] and turn["status"] == "decided" and not turn["orders"]:
        line("orders", "none")
    if turn["forecasts_refused"]:
        line("refused", turn["forecasts_refused"])
    if turn["reply"] and turn["status"] != "decided":
        output("answer", turn["reply"])
    if turn["log"]:
        output("stderr", turn["log"])
    say()


def _outcome(order: Json) -> str:
    if order["status"] is None:
        return "not simulated"
    text = order["status"] + (f": {order['reason']}" if order["reason"] else "")
    if not (fill := order["fill"]):
        return str(text)
    gas = f"gas {format_units(int(fill['gas_wei']))} ETH" + ", unchecked" * (not fill["checked"])
    if order["status"] == "reverted":
        return f"{text}; {gas}"
    tokens, eth = _signed(fill["tokens"], fill["decimals"]), _signed(fill["wei"], 18)
    moved = f"{tokens} {clean(fill['symbol'], 30)}, {eth} ETH, {gas}"
    return f"{text} at {order['time']} on {fill['venue']}: {moved}"


def _signed(units: str, decimals: int) -> str:
    return "+" * (int(units) > 0) + format_units(int(units), decimals)


def _eth(wei: str | None) -> str:
    return "unvalued" if wei is None else f"{int(wei) / 10**18:.8f}"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
