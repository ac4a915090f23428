"""A comparison as an SVG that stands alone: each setup's difference from the baseline, with its interval."""

import xml.etree.ElementTree as ET
from decimal import Decimal

import leather

from canonical import Json

_PLOT, _ROW, _MARGIN, _LETTER = 480, 22, 24, 7
_LONGEST_NAME = 48
_INK, _FAINT, _SWEPT, _HELD = "#222", "#ddd", "#1f5fa8", "#b4530a"


def chart(comparison: Json) -> str:
    setups = [(one["name"], one["difference"], _SWEPT) for one in comparison["setups"]]
    if (held := comparison["held_out"]) and held["baseline"] == comparison["baseline"]:
        setups += [(f"held out: {one['name']}", one["difference"], _HELD) for one in held["setups"]]
    rows = [(_short(name), estimate, colour) for name, estimate, colour in setups if estimate]
    percents = [0.5, -0.5, *(100 * end for _, one, _ in rows for end in one.values() if end is not None)]
    scale = leather.Linear(Decimal(f"{min(percents):.6f}"), Decimal(f"{max(percents):.6f}"))
    left = 2 * _MARGIN + _LETTER * max([12, *(len(name) for name, _, _ in rows)])
    top = 3 * _MARGIN
    bottom, width = top + _ROW * len(rows), left + _PLOT + 2 * _MARGIN
    size = {"width": str(width), "height": str(bottom + 2 * _MARGIN)}
    root = ET.Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "role": "img", **size})
    root.attrib |= {
        "viewBox": f"0 0 {width} {size['height']}",
        "font-family": "sans-serif",
        "font-size": "12",
    }

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {key.replace("_", "-"): str(value) for key, value in attributes.items()}
        ET.SubElement(root, tag, named).text = text

    def x_of(percent: float) -> str:
        return f"{float(scale.project(Decimal(f'{percent:.6f}'), left, left + _PLOT)):.1f}"

    title = f"Mean score less that of {_short(comparison['baseline'])}, on {comparison['markets']} markets"
    add("title", title)
    add("rect", width="100%", height="100%", fill="white")
    add("text", title, x=_MARGIN, y=_MARGIN, font_size=14, font_weight="bold", fill=_INK)
    about = f"A description, not a verdict: {comparison['market_kind']} markets, uncorrected 95% intervals."
    add("text", about, x=_MARGIN, y=_MARGIN + 18, fill=_INK)
    for tick in (one for one in scale.ticks() if min(percents) <= one <= max(percents)):
        x = x_of(float(tick))
        add("line", x1=x, x2=x, y1=top - _ROW // 2, y2=bottom, stroke=_FAINT)
        add("text", f"{tick.normalize():+,f}%" if tick else "0%", x=x, y=bottom + 16, text_anchor="middle")
    add("line", x1=x_of(0), x2=x_of(0), y1=top - _ROW // 2, y2=bottom, stroke=_INK)
    for index, (name, estimate, colour) in enumerate(rows):
        y = top + _ROW * index
        add("text", name, x=left - _MARGIN // 2, y=y + 4, text_anchor="end", fill=_INK)
        if estimate["low"] is not None:
            ends = {"x1": x_of(100 * estimate["low"]), "x2": x_of(100 * estimate["high"])}
            add("line", **ends, y1=y, y2=y, stroke=colour, stroke_width=2)
        add("circle", cx=x_of(100 * estimate["mean"]), cy=y, r=4, fill=colour)
    return ET.tostring(root, encoding="unicode") + "\n"


def _short(name: str) -> str:
    name = "".join(char for char in name if char.isprintable())
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
