"""Charts as inline SVG. leather gives the scales and axes; the style sheet gives the colours."""

import math
import xml.etree.ElementTree as ET
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import leather
from markupsafe import Markup

from canonical import Json
from reports.site.words import MINUS

Point = tuple[float, float | None]
"""A point with no value breaks its line."""

_WIDTH, _HEIGHT = 560, 300
_FARTHEST = 1e9
"""Values are clamped to this size, because the axis cannot be computed for larger ones."""
_FOCUS = '<g class="focus" />'


@dataclass(frozen=True, slots=True)
class Trace:
    """A line, or with `filled` the outline of a band. `kind` is its class in the style sheet."""

    kind: str
    points: Sequence[Point]
    title: str = ""
    filled: bool = False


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
    ) -> None:
        points = [(x, _within(y)) for trace in traces for x, y in trace.points if y is not None]
        low, high = min([-least, *(y for _, y in points)]), max([least, *(y for _, y in points)])
        corners = [(Decimal(0), _decimal(low)), (_decimal(max([1, *(x for x, _ in points)])), _decimal(high))]
        self._shape, chart = _Traces(traces), leather.Chart()
        chart.add_series(leather.Series(corners), self._shape)
        chart.add_x_scale(corners[0][0], corners[1][0])
        chart.add_y_scale(corners[0][1], corners[1][1])
        chart.add_x_axis(tick_formatter=lambda value, *_: f"{value.normalize():f}", name=x_name)
        chart.add_y_axis(tick_formatter=lambda value, *_: y_tick(value))
        root = ET.Element("svg", {"class": "chart", "role": "img", "aria-label": title})
        root.set("viewBox", f"12 16 {_WIDTH - 24} {_HEIGHT - 32}")
        root.append(chart.to_svg_group(_WIDTH, _HEIGHT))
        for element in root.iter():
            element.attrib = {
                key: _short(key, value) for key, value in element.attrib.items() if key not in _STYLE
            }
        self._svg = ET.tostring(root, encoding="unicode")

    def svg(self, focus: Sequence[Point] = ()) -> Markup:
        """With `focus`, that line is drawn on top."""
        line = f'<path class="focus" d="{self._shape.path(focus)}" />' if focus else ""
        return Markup(self._svg.replace(_FOCUS, line))


class _Traces(leather.Shape):  # type: ignore[misc]
    def __init__(self, traces: Sequence[Trace]) -> None:
        self._traces = traces
        self._x = self._y = (0.0, 0.0)

    def validate_series(self, series: Any) -> None:
        """Accept any series: it is used only to set the range of the axes."""

    def to_svg(self, width: float, height: float, x_scale: Any, y_scale: Any, *_: Any) -> ET.Element:
        self._x, self._y = _linear(x_scale, 0, width), _linear(y_scale, height, 0)
        group = ET.Element("g")
        for trace in self._traces:
            path = ET.SubElement(group, "path", {"class": trace.kind})
            path.set("d", self.path(trace.points) + "Z" * trace.filled)
            if trace.title:
                ET.SubElement(path, "title").text = trace.title
        ET.SubElement(group, "g", {"class": "focus"})
        return group

    def path(self, points: Sequence[Point]) -> str:
        steps, drawing = [], False
        for x, y in points:
            if y is not None:
                place = f"{self._x[0] + self._x[1] * x:.1f},{self._y[0] + self._y[1] * _within(y):.1f}"
                steps.append(f"L{place}" if drawing else f"M{place}h0")  # `h0` makes a lone point a dot.
            drawing = y is not None
        return "".join(steps)


class Ruler:
    """One scale of scores, shared by strips that are drawn one above another."""

    def __init__(self, scores: Iterable[float]) -> None:
        percents = [-0.5, 0.5, *(_within(100 * score) for score in scores)]
        scale = leather.Linear(_decimal(min(percents)), _decimal(max(percents)))
        self._start, self._slope = _linear(scale, 6, 94)
        self.ticks = [(self.at(float(tick) / 100), percent_tick(tick)) for tick in scale.ticks()]

    def at(self, score: float) -> str:
        """A score's place, as a share of the strip's width."""
        return f"{min(max(self._start + self._slope * _within(100 * score), 0), 100):.2f}%"


def percent_tick(value: Decimal) -> str:
    return f"{value.normalize():+,f}%".replace("-", MINUS) if value else "0%"


def evidence_chart(e_path: Sequence[float], alpha: float) -> Markup:
    """The e-value after each window, on a log scale, with the level that an uncorrected test needs."""
    path = [(number, math.log10(min(max(e, 1e-12), 1e12))) for number, e in enumerate([1.0, *e_path])]
    level = -math.log10(alpha)
    traces = [Trace("level", [(0, level), (max(len(e_path), 4), level)]), Trace("line s0", path)]
    return Chart(
        "Evidence after each window",
        traces,
        x_name="windows",
        y_tick=lambda power: f"{10 ** float(power):.3g}",
        least=0.5,
    ).svg()


def calibration_chart(bins: Sequence[Json]) -> Markup:
    """How often tokens rose, by the probability that was given. Perfect forecasts lie on the diagonal."""
    points = [(100 * one["mean_probability"], 100 * one["share_rose"]) for one in bins]
    dots = [
        Trace("dot", [point], f"{one['forecasts']:,} forecasts")
        for point, one in zip(points, bins, strict=True)
    ]
    return Chart(
        "Share that rose, by the probability given",
        [Trace("level", [(0, 0), (100, 100)]), Trace("line s0", points), *dots],
        x_name="probability given, %",
        y_tick=lambda value: f"{value.normalize():f}%",
        least=0,
    ).svg()


_STYLE = frozenset({"font-family", "font-size", "fill", "stroke", "stroke-width"})


def _short(key: str, value: str) -> str:
    return f"{float(value):.1f}" if key in ("x", "y", "x1", "x2", "y1", "y2") else value


def _linear(scale: Any, start: float, end: float) -> tuple[float, float]:
    """A scale as an offset and a slope. leather's decimal arithmetic is too slow to use for every point."""
    zero, one = (scale.project(value, start, end) for value in (0, 1))
    return float(zero), float(one - zero)


def _within(value: float) -> float:
    return min(max(value, -_FARTHEST), _FARTHEST)


def _decimal(value: float) -> Decimal:
    return Decimal(f"{_within(value):.6f}")
