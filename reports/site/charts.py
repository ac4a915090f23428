"""Charts. Each is an SVG that needs no script, with its data, from which `charts.js` has Plotly draw it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from importlib import metadata
from pathlib import Path

import leather
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup, escape

from canonical import Json
from prereg.verdict_text import counted
from reports.site.words import MINUS

Point = tuple[float, float | None]
"""A point with no value breaks its line."""

COLOURS = 8
_FARTHEST = 1e9
"""Values are clamped to this size, because the axis cannot be computed for larger ones."""
_MARKERS = {"buy": "▲", "sell": "▼", "close": "◆", "dot": "●"}


@dataclass(frozen=True, slots=True)
class Trace:
    """A line, markers, or with `filled` the outline of a band. `kind` is its class in the style sheet."""

    kind: str
    points: Sequence[Point]
    title: str = ""
    filled: bool = False
    series: str = ""
    """Its entry in the legend, if that is not its title. Traces of one series are hidden together."""
    notes: Sequence[str] = ()
    """What each point says when it is pointed at. Without them it gives its value as a percentage."""


class Chart:
    """Traces on one pair of axes. `least` is the span around 0 that the y axis always shows."""

    def __init__(
        self,
        title: str,
        traces: Sequence[Trace],
        *,
        x_name: str,
        y_tick: Callable[[Decimal], str],
        least: float,
        least_y_step: int = 0,
        x_span: tuple[float, float] = (0, 1),
    ) -> None:
        points = [(x, _within(y)) for trace in traces for x, y in trace.points if y is not None]
        low, high = min([-least, *(y for _, y in points)]), max([least, *(y for _, y in points)])
        left, room = x_span[0], (high - low or 1) / 20
        right = max([left + 1, x_span[1], *(x for x, _ in points)])
        self._title, self._traces, self._x_name = title, traces, x_name
        self._x = left - (right - left) / 50, right + (right - left) / 50
        self._y = low - room, high + room
        self._x_ticks = [(float(tick), f"{tick:f}") for tick in _ticks(left, right, least_step=1)]
        self._y_ticks = [(float(tick), y_tick(tick)) for tick in _ticks(*self._y, least_y_step)]

    def svg(self, focus: Sequence[Point] = ()) -> Markup:
        """The chart and its legend. With `focus`, that line is drawn on top."""
        traces = [*self._traces, *[Trace("focus", focus, "this run")] * bool(focus)]
        series = {trace.series or trace.title: trace.kind for trace in reversed(traces)}
        legend = "".join(
            f'<li><i class="{kind}"></i><bdi>{escape(name)}</bdi></li>' for name, kind in series.items()
        )
        data = {
            "x": {"range": self._x, "ticks": self._x_ticks, "name": self._x_name},
            "y": {"range": self._y, "ticks": self._y_ticks},
            "traces": [_trace_json(trace) for trace in traces],
        }
        return Markup(
            f'<div class="chart" role="img" aria-label="{escape(self._title)}" '
            f"data-chart='{htmlsafe_json_dumps(data, separators=(',', ':'))}'>"
            f'<svg class="still">{"".join(self._axes())}{"".join(map(self._drawn, traces))}</svg></div>'
            f'<p class="x-name">{escape(self._x_name)}</p><ul class="legend">{legend}</ul>'
        )

    def _axes(self) -> Iterator[str]:
        for value, text in self._y_ticks:
            y = f"{self._down(value):.2f}%"
            yield f'<line x2="100%" y1="{y}" y2="{y}"/><text class="y" x="-6" y="{y}">{text}</text>'
        for value, text in self._x_ticks:
            yield f'<text x="{self._across(value):.2f}%" y="100%" dy="12">{text}</text>'

    def _drawn(self, trace: Trace) -> str:
        if marker := _MARKERS.get(trace.kind):
            return "".join(
                f'<text class="{trace.kind}" x="{self._across(x):.2f}%" y="{self._down(y):.2f}%">'
                f"{marker}</text>"
                for x, y in trace.points
                if y is not None
            )
        steps, drawing = [], False
        for x, y in trace.points:
            if y is not None:
                place = f"{self._across(x):.1f},{self._down(y):.1f}"
                steps.append(f"L{place}" if drawing else f"M{place}h0")  # `h0` makes a lone point a dot.
            drawing = y is not None
        path = f'<path class="{trace.kind}" d="{"".join(steps)}{"Z" * trace.filled}"/>'
        return f'<svg viewBox="0 0 100 100" preserveAspectRatio="none">{path}</svg>'

    def _across(self, x: float) -> float:
        return 100 * (x - self._x[0]) / (self._x[1] - self._x[0])

    def _down(self, y: float) -> float:
        return 100 * (self._y[1] - _within(y)) / (self._y[1] - self._y[0])


class Ruler:
    """One scale of scores, shared by strips that are drawn one above another."""

    def __init__(self, scores: Iterable[float]) -> None:
        percents = [-0.5, 0.5, *(_within(100 * score) for score in scores)]
        scale = leather.Linear(Decimal(f"{min(percents):.6f}"), Decimal(f"{max(percents):.6f}"))
        zero, one = (scale.project(value, 6, 94) for value in (0, 1))
        self._start, self._slope = float(zero), float(one - zero)
        self.ticks = [(self.at(float(tick) / 100), percent_tick(tick)) for tick in scale.ticks()]

    def at(self, score: float) -> str:
        """A score's place, as a share of the strip's width."""
        return f"{min(max(self._start + self._slope * _within(100 * score), 0), 100):.2f}%"


def percent_tick(value: Decimal) -> str:
    if abs(value) >= 10**5:
        return f"{value.normalize():+e}%".replace("-", MINUS).replace("e+", "e")
    return f"{value.normalize():+,f}%".replace("-", MINUS) if value else "0%"


def evidence_chart(e_path: Sequence[float], alpha: float) -> Markup:
    """The e-value after each window, on a log scale, with the level that an uncorrected test needs."""
    values = [1.0, *e_path]
    path = [(number, math.log10(min(max(e, 1e-12), 1e12))) for number, e in enumerate(values)]
    level = [(x, -math.log10(alpha)) for x in (0, max(len(e_path), 4))]
    needed = "what one claim alone needs; several claims or tries need more"
    traces = [
        Trace("level", level, needed),
        Trace("line s0", path, "evidence", notes=[f"{e:.3g}" for e in values]),
    ]
    return Chart(
        "Evidence after each window",
        traces,
        x_name="windows",
        y_tick=lambda power: f"{10 ** float(power):,g}",
        least=1,
        least_y_step=1,
    ).svg()


def calibration_chart(bins: Sequence[Json]) -> Markup:
    """How often tokens rose, by the probability that was given. Perfect forecasts lie on the diagonal."""
    points = [(100 * one["mean_probability"], 100 * one["share_rose"]) for one in bins]
    notes = [f"{one['share_rose']:.0%} rose, of {counted(one['forecasts'], 'forecast')}" for one in bins]
    name = "its forecasts, in tenths of the range"
    return Chart(
        "Share that rose, by the probability given",
        [
            Trace("level", [(0, 0), (100, 100)], "perfect calibration"),
            Trace("line s0", points, name, notes=notes),
            Trace("dot", points, name, notes=notes),
        ],
        x_name="probability given, %",
        y_tick=lambda value: f"{value.normalize():f}%",
        least=0,
    ).svg()


def library_files() -> dict[str, str]:
    """Plotly's bundle and licence, read from its installed package, by their names in a site."""
    plotly = metadata.distribution("plotly")
    bundle = Path(str(plotly.locate_file("plotly/package_data/plotly.min.js")))
    return {
        "plotly.min.js": bundle.read_text(encoding="utf-8"),
        "plotly.LICENSE.txt": plotly.read_text("licenses/LICENSE.txt") or "",
    }


def _trace_json(trace: Trace) -> Json:
    return {
        "kind": trace.kind,
        "title": trace.title,
        "series": trace.series or trace.title,
        "x": [round(x, 3) for x, _ in trace.points],
        "y": [None if y is None else float(f"{y:.9g}") for _, y in trace.points],
        "notes": trace.notes,
    }


def _ticks(low: float, high: float, least_step: int) -> list[Decimal]:
    """At most seven round numbers. The step is 1, 2 or 5 times a power of ten."""
    power = Decimal(10) ** math.floor(math.log10((high - low) / 6))
    step = max(next(power * n for n in (1, 2, 5, 10) if power * n * 6 >= high - low), Decimal(least_step))
    first, last = math.ceil(low / float(step)), math.floor(high / float(step))
    return [(step * number).normalize() for number in range(first, last + 1)]


def _within(value: float) -> float:
    return min(max(value, -_FARTHEST), _FARTHEST)
