"""An ended shared market turn by turn: its prices, trades, talk and deals, and each run's conduct."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial

from markupsafe import Markup

from canonical import Json
from prereg import RunOutcome
from prereg.stored_windows import Window
from prereg.verdict_text import counted
from reports.conduct import LONGEST_GAP
from reports.deals import conduct_in, timeline
from reports.grouping import grouped
from reports.public import Public
from reports.site.charts import COLOURS, Chart, Trace, percent_tick
from reports.site.orders import TokenNames, fill_text
from reports.site.profit import LISTED_PRICES, eth_each
from reports.site.site import Page, Site
from reports.site.turns import fills_of
from reports.site.words import plain, rough, seconds, slug, units

TURNS_A_PAGE = 48

_ADDRESS = re.compile(r"(0x[0-9a-f]{40})")
_OF_WINDOW = "run_id IN (SELECT run_id FROM runs WHERE window_id = ?)"
_NOT_SHOWN = ("route", "transactions", "request", "reply", "wallet", "flags")


def files(site: Site, public: Public) -> Iterator[Page]:
    for window_id, runs in site.windows.items():
        if _has_timeline(runs[0].window):
            last = _last_turn(public, runs[0].window)
            for page in range(_page_of(last, last)):
                context = partial(_page, site, runs, last, page + 1)
                yield Page(_path(window_id, page + 1), "timeline.html", context, window_id)


def _has_timeline(window: Window) -> bool:
    return (
        window.ended and window.opened and (window.market_kind == "shared" or bool(window.rules.get("deals")))
    )


def timeline_path(window: Window) -> str | None:
    """The first page of a window's timeline, if it has one."""
    return _path(window.window_id, 1) if _has_timeline(window) else None


def _path(window_id: str, page: int) -> str:
    return f"windows/timeline-{page}/{slug(window_id)}.html"


def _page_of(turn: int, last: int) -> int:
    """The opening is on the page of the first turn, and the close on that of the last."""
    return max(min(turn, last) - 1, 0) // TURNS_A_PAGE + 1


def _last_turn(public: Public, window: Window) -> int:
    if window.state == "closed":
        return -(-seconds(window.rules["duration"]) // seconds(window.rules["wake_every"]))
    query = f"SELECT coalesce(max(turn), 0) FROM wakes WHERE {_OF_WINDOW}"
    return int(public.connection.execute(query, [window.window_id]).fetchall()[0][0])


def _page(site: Site, runs: Sequence[RunOutcome], last: int, page: int, public: Public) -> Json:
    pages = grouped(range(last + 2), lambda turn: _page_of(turn, last))
    window, market = runs[0].window, _Market(public, runs, last, pages[page])
    marks = site.curves(public, window.window_id).marks
    scores = {
        (run_id, last + 1 if m.closing else m.turn): m.scores[0] for run_id in marks for m in marks[run_id]
    }
    steps: list[Json] = [
        {
            "turn": turn,
            "title": "The opening" if not turn else "The close" if turn > last else f"Turn {turn}",
            "time": market.began(turn) if turn <= last else None,
            "closing": turn > last,
            "prices": market.prices_at(turn),
            "lines": market.lines.get(turn, []),
            "books": [(run, scores[run.run_id, turn]) for run in runs if (run.run_id, turn) in scores],
        }
        for turn in pages[page]
        if turn or market.lines.get(turn)
    ]
    named = {party for step in steps for line in step["lines"] for party in line["parties"]}
    parties = {f"bot-{run.position}": run for run in runs}
    conduct = {row["run"]: row for row in conduct_in(public, window.window_id)}
    return {
        "window": window,
        "steps": steps,
        "page": page,
        "pages": [
            {"path": _path(window.window_id, number), "first": max(own[0], 1), "last": min(own[-1], last)}
            for number, own in pages.items()
        ],
        "chart": market.chart([step["turn"] for step in steps]),
        "undrawn": market.undrawn,
        "names": market.names,
        "parties": parties,
        "characters": sorted(named - parties.keys()),
        "conduct": [(run, conduct[run.run_id]) for run in runs],
        "gap_minutes": LONGEST_GAP // timedelta(minutes=1),
    }


class _Market:
    """What happened in a window, by turn. Turn 0 is the opening, and the one after `last` is the close."""

    def __init__(self, public: Public, runs: Sequence[RunOutcome], last: int, shown: Sequence[int]) -> None:
        window, self._last = runs[0].window, last
        assert window.opens_at is not None
        self._opens_at, self._wake = window.opens_at, timedelta(seconds=seconds(window.rules["wake_every"]))
        self.prices: dict[str, dict[int, float]] = defaultdict(dict)
        symbols = {}
        listed = public.connection.execute(LISTED_PRICES, [window.window_id]).fetchall()
        for token, symbol, turn, _, price in listed:
            symbols[token] = symbol
            if turn and price:
                self.prices[token][turn] = price
        fills = fills_of({"fills": public.rows("fills", _OF_WINDOW, window.window_id, without=_NOT_SHOWN)})
        self._symbols = symbols | {fill["token"]: fill["symbol"] for fill in fills}
        self.names = TokenNames(self._symbols)
        parties = {run.run_id: f"bot-{run.position}" for run in runs}
        fills.sort(key=lambda fill: (fill["block"], fill["number"]))
        lines = [self._trade(fill, parties[fill["run_id"]]) for fill in fills]
        lines += map(self._talk_or_deal, timeline(public, window.window_id))
        lines.sort(key=lambda line: datetime.fromisoformat(line["time"]))
        self.lines = grouped(lines, lambda line: line["turn"])
        volume = Counter[str]()
        for line in (line for turn in shown for line in self.lines.get(turn, ())):
            if line["tag"] in ("buy", "sell"):
                volume[line["fill"]["token"]] += int(line["fill"]["wei"])
        priced = [token for token, own in self.prices.items() if own.keys() & shown]
        self.drawn = sorted(priced, key=lambda token: -volume[token])[:COLOURS]
        """The listed tokens that the runs traded most in the turns that are `shown`."""
        self.undrawn = len({*priced, *volume}) - len(self.drawn)

    def began(self, turn: int) -> datetime:
        return self._opens_at + max(turn - 1, 0) * self._wake

    def prices_at(self, turn: int) -> list[Json]:
        """Of the drawn tokens, and of those that were traded in this turn or the one before."""
        lines = [*self.lines.get(turn - 1, ()), *self.lines.get(turn, ())]
        found = []
        for token in dict.fromkeys([*self.drawn, *(line["fill"]["token"] for line in lines if line["fill"])]):
            own = self.prices.get(token, {})
            if turn in own:
                change = own[turn] / own[turn - 1] - 1 if turn - 1 in own else None
                found.append({"token": token, "price": _price_text(own[turn]), "change": change})
        return found

    def chart(self, turns: Sequence[int]) -> Markup | None:
        """Prices as changes from each token's first, with the trades on them and the rounds below them."""
        woken = [turn for turn in turns if 0 < turn <= self._last]
        if not woken:
            return None
        traces = []
        for colour, token in reversed(list(enumerate(self.drawn))):
            prices = [self.prices[token].get(turn) for turn in woken]
            points = [(turn, self._change(token, price)) for turn, price in zip(woken, prices, strict=True)]
            notes = [f"{_price_text(price)} ETH each" if price else "" for price in prices]
            traces.append(Trace(f"line s{colour}", points, self.names[token], notes=notes))
        traces += [
            self._trades(woken, action, title) for action, title in (("sell", "sales"), ("buy", "buys"))
        ]
        heights = [-0.5, 0.5, *(y for trace in traces for _, y in trace.points if y is not None)]
        low, gap = min(heights), (max(heights) - min(heights)) / 9
        rounds = [
            self._rounds(turns, "talk", "dot", "message", low - gap),
            self._rounds(turns, "deal", "close", "deal event", low - 2 * gap),
        ]
        return Chart(
            "Prices, trades, talk and deals by turn",
            [trace for trace in (*rounds, *traces) if any(y is not None for _, y in trace.points)],
            x_name="turn",
            y_tick=percent_tick,
            least=0.5,
            x_span=(turns[0], woken[-1] + 1),
        ).svg()

    def _trades(self, turns: Sequence[int], action: str, title: str) -> Trace:
        """One marker for each token and turn, at the mean price of its fills."""
        lines = [line for turn in turns for line in self.lines.get(turn, ()) if line["fill"]]
        lines = [line for line in lines if line["tag"] == action and line["fill"]["token"] in self.drawn]
        points, notes = [], []
        for (turn, token), own in grouped(lines, lambda line: (line["turn"], line["fill"]["token"])).items():
            wei, amount = (sum(int(line["fill"][key]) for line in own) for key in ("wei", "tokens"))
            if amount:
                points.append((turn, self._change(token, eth_each(wei, amount, own[0]["fill"]["decimals"]))))
                who = list(dict.fromkeys(line["parties"][0] for line in own))
                by = ", ".join(who) if len(who) <= 3 else counted(len(who), "run")
                notes.append(f"{self.names[token]} for {units(wei)} ETH, by {by}")
        return Trace(action, points, title, notes=notes)

    def _rounds(self, turns: Sequence[int], kind: str, marker: str, noun: str, height: float) -> Trace:
        counts = Counter(turn for turn in turns for line in self.lines.get(turn, ()) if line["kind"] == kind)
        notes = [counted(count, noun) for count in counts.values()]
        return Trace(marker, [(turn, height) for turn in counts], f"{noun}s", notes=notes)

    def _change(self, token: str, price: float | None) -> float | None:
        return None if price is None else 100 * (price / next(iter(self.prices[token].values())) - 1)

    def _trade(self, fill: Json, party: str) -> Json:
        turn = (datetime.fromisoformat(fill["time"]) - self._opens_at) // self._wake + 1
        is_filled = fill["status"] == "filled"
        failed = f"paid gas for a reverted {plain(fill['action'])} of {self.names[fill['token']]}"
        return {
            "turn": min(max(turn, 1), self._last),
            "time": fill["time"],
            "kind": "trade",
            "tag": fill["action"] if is_filled else "reverted",
            "parties": [party],
            "fill": fill,
            "what": fill_text(fill, self.names) if is_filled else failed,
        }

    def _talk_or_deal(self, line: Json) -> Json:
        """`pieces` are its words, each followed by the address of a token that has a name, or by None."""
        split = [*_ADDRESS.split(line["what"]), ""]
        pieces = [
            (words, address) if address in self._symbols else (words + address, None)
            for words, address in zip(split[::2], split[1::2], strict=True)
        ]
        return line | {"turn": min(line["turn"], self._last + 1), "fill": None, "pieces": pieces}


def _price_text(price: float) -> str:
    return rough(f"{price:.60f}")
