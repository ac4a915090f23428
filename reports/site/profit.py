"""Why runs made or lost money: each token's profit and price, and the costs by kind."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any

from markupsafe import Markup

from canonical import Json
from prereg import RunOutcome
from prereg.views import VIEWS
from reports.public import Public
from reports.site.charts import Point, Trace
from reports.site.curves import Curves
from reports.site.orders import TokenNames, fill_text
from reports.site.words import plain

MOST_CHARTS = 40

_OWN = "run_id BETWEEN $1 AND $2"
# These names hide the whole tables from the view, so that its cost does not grow with other windows.
_TOKEN_PNL = f"""
WITH marks AS (FROM marks WHERE {_OWN}), ledger AS (FROM ledger WHERE {_OWN}),
     fills AS (FROM fills WHERE {_OWN})
SELECT run_id, token, spent_wei, received_wei, gas_wei, held_wei, pnl_wei FROM ({VIEWS["token_pnl"]})
ORDER BY pnl_wei DESC, token
"""
LISTED_PRICES = f"""
WITH views AS (FROM views WHERE window_id = $1)
SELECT token, symbol, turn, time, price_eth FROM ({VIEWS["prices"]}) ORDER BY turn, token
"""
_SYMBOLS = """
SELECT token, min(symbol) FROM fills
WHERE run_id BETWEEN $1 AND $2 AND run_id IN (SELECT run_id FROM runs WHERE window_id = $3) GROUP BY 1
"""
_HELD = f"SELECT run_id, holdings FROM marks WHERE closing AND {_OWN}"
_LEVELS = f"""
SELECT run_id, token, order_id, action, request ->> 'drop', time, until, level FROM (
    SELECT order_id, number, event, time, try_cast(detail ->> 'level_eth' AS DOUBLE) AS level,
           lead(time) OVER (PARTITION BY order_id ORDER BY number) AS until
    FROM order_events WHERE {_OWN}
) JOIN (FROM orders WHERE {_OWN}) USING (order_id) WHERE event = 'armed' AND level > 0 ORDER BY number
"""
_LEVEL_KINDS = {"take_profit": "target", "limit_buy": "level"}


class Profits:
    """Of one window's runs."""

    def __init__(self, public: Public, runs: Sequence[RunOutcome], curves: Curves) -> None:
        def rows(query: str, *parameters: str) -> list[tuple[Any, ...]]:
            return public.connection.execute(query, parameters).fetchall()

        ids, self._curves = [run.run_id for run in runs], curves
        span, window_id = (min(ids), max(ids)), runs[0].window_id
        self._pnl: dict[str, list[Json]] = defaultdict(list)
        for run_id, *values in rows(_TOKEN_PNL, *span):
            keys = ("token", "spent", "received", "gas", "held", "pnl")
            self._pnl[run_id].append(dict(zip(keys, values, strict=True)))
        self._held = {run_id: json.loads(held) for run_id, held in rows(_HELD, *span)}
        self._levels: dict[tuple[str, str], list[list[Any]]] = defaultdict(list)
        for run_id, token, *level in rows(_LEVELS, *span):
            self._levels[run_id, token].append(level)
        self._wakes: dict[int, float] = {}
        self._prices: dict[str, dict[int, float | None]] = defaultdict(dict)
        symbols = {}
        for token, symbol, turn, time, price in rows(LISTED_PRICES, window_id):
            symbols[token] = symbol
            if turn:
                self._wakes[turn], self._prices[token][turn] = curves.x(time), price
        self.names = TokenNames(symbols | dict(rows(_SYMBOLS, *span, window_id)))

    def tokens(self, run: RunOutcome, fills: Sequence[Json]) -> list[Json]:
        """Each token that it traded, the most profitable first. Amounts are in wei."""
        # A row with no token holds the cash of deals, or the excess of a capped holding in format 1.
        rest = "Its deals" if run.window.rules.get("deals") else "The cap after an unchecked buy"
        return [
            row
            | {"name": self.names[row["token"]] if row["token"] else rest}
            | {"notes": list(dict.fromkeys(self._notes(run, row["token"], fills)))}
            for row in self._pnl[run.run_id]
        ]

    def charts(self, run: RunOutcome, fills: Sequence[Json]) -> list[Json]:
        """The price charts of the tokens that moved its result most, in the order of `tokens`."""
        rows = [row for row in self._pnl[run.run_id] if row["token"]]
        largest = sorted(rows, key=lambda row: -abs(row["pnl"] or 0))[:MOST_CHARTS]
        made = (row | {"chart": self._chart(run, row["token"], fills)} for row in rows if row in largest)
        return [row for row in made if row["chart"]]

    def _notes(self, run: RunOutcome, token: str | None, fills: Sequence[Json]) -> Iterator[str]:
        for held in (one for one in self._held.get(run.run_id, ()) if one["token"] == token):
            why = f": {held['note'].removeprefix('cannot be sold: ')}" if held.get("note") else ""
            if held.get("value_wei") is None:
                yield "Held at the end, and the node gave no price"
            elif not held["checked"]:
                yield f"Held at the end, and counted as 0, because its sale could not be checked{why}"
            elif int(held["value_wei"]) <= 0:
                yield f"Held at the end, and could not be sold for more than its gas{why}"
            elif "counted_wei" in held:
                yield "Counted at no more than its cost, because a buy could not be checked"
        for fill in (one for one in fills if one["token"] == token):
            if fill["status"] != "filled":
                yield "An order reverted, and paid its gas"
            elif not fill["checked"] and fill["action"] in ("sell", "close_position"):
                yield "The proceeds of an unchecked sale are not counted"

    def _chart(self, run: RunOutcome, token: str, fills: Sequence[Json]) -> Markup | None:
        listed = [(x, self._prices[token].get(turn)) for turn, x in self._wakes.items()]
        own = [fill for fill in fills if fill["token"] == token]
        trades = [fill for fill in own if fill["status"] == "filled" and int(fill["tokens"])]
        known = [price for _, price in listed if price]
        known += [eth_each(fill["wei"], fill["tokens"], fill["decimals"]) for fill in trades]
        if not (first := next(filter(None, known), None)):
            return None

        def trace(kind: str, title: str, points: Sequence[Point], said: Sequence[str] = ()) -> Trace:
            notes = ["" if price is None else f"{Decimal(f'{price:.4g}'):f} ETH each" for _, price in points]
            notes = [f"{one}, at {note}" for one, note in zip(said, notes, strict=True)] if said else notes
            changes = [(x, None if price is None else 100 * (price / first - 1)) for x, price in points]
            return Trace(kind, changes, title, notes=notes)

        traces = [trace("line s0", "pool price", listed)]
        traces += [
            trace(_LEVEL_KINDS.get(action, "stop"), plain(action), points)
            for action, points in self._level_lines(run, token).items()
        ]
        for action, title in (("buy", "buys"), ("sell", "sales")):
            made = [fill for fill in trades if fill["action"] == action]
            points = [
                (self._x(fill), eth_each(fill["wei"], fill["tokens"], fill["decimals"])) for fill in made
            ]
            traces.append(trace(action, title, points, [fill_text(fill, self.names) for fill in made]))
        for held in self._held.get(run.run_id, ()):
            if held["token"] == token and "position" not in held and held.get("checked") and own:
                price = eth_each(max(int(held["value_wei"]), 0), held["amount"], own[0]["decimals"])
                end = self._curves.x(self._curves.marks[run.run_id][-1].time)
                traces.append(trace("close", "value at the end", [(end, price)]))
        drawn = [one for one in traces if any(y is not None for _, y in one.points)]
        return self._curves.chart(f"The price of {self.names[token]}", drawn).svg()

    def _level_lines(self, run: RunOutcome, token: str) -> dict[str, list[Point]]:
        """For each kind of standing order, the prices at which its orders would have fired."""
        by_order: dict[tuple[str, str], list[Point]] = defaultdict(list)
        for order_id, action, drop, since, until, level in self._levels.get((run.run_id, token), ()):
            if action == "trailing_stop":  # Its stored level is the peak.
                level *= 1 - float(drop.strip().removesuffix("%")) / 100
            by_order[action, order_id] += [(self._curves.x(time), level) for time in (since, until or since)]
        lines: dict[str, list[Point]] = defaultdict(list)
        for (action, _), points in by_order.items():
            lines[action] += [*points, (points[-1][0], None)]
        return lines

    def _x(self, fill: Json) -> float:
        return self._curves.x(datetime.fromisoformat(fill["time"]))


def costs(fills: Sequence[Json]) -> list[Json]:
    """A run's trading costs by kind, in wei, and then their sum. `whole` is false if a part is unknown."""
    parts: dict[str, list[int | None]] = defaultdict(list)
    for fill in fills:
        parts["gas"].append(int(fill["gas_wei"]))
        for name, wei in fill["parts"].items() if fill["status"] == "filled" else ():
            parts["price impact" if name == "impact" else name].append(wei)
    parts["all trading costs"] = [wei for own in parts.values() for wei in own]
    return [
        {"name": name, "wei": sum(wei or 0 for wei in own), "whole": None not in own}
        for name, own in parts.items()
    ]


def eth_each(wei: int | str, amount: int | str, decimals: int) -> float:
    """In ETH for one whole token."""
    return float(Fraction(int(wei) * 10 ** min(decimals, 200), (int(amount) or 1) * 10**18))
