"""How pages write numbers, times and ids. An unknown value is written as a word, never as zero."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from markupsafe import Markup, escape

from canonical import Json
from prereg.claims import true_score
from prereg.markets import market_label
from prereg.scores import RunOutcome
from prereg.stored_windows import Window
from prereg.verdict_text import counted

Number = Fraction | Decimal | float | int

MINUS = "\N{MINUS SIGN}"
LONGEST_TEXT = 20_000

_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_JSON = json.JSONEncoder(ensure_ascii=False, check_circular=False)
_SAFE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,80}")
_CELL = re.compile(r"(<td[^>]*>)((?:(?!</td>| <small>).)+)", re.DOTALL)
_DECIMAL = re.compile(r"-?[0-9]{1,100}(\.[0-9]{1,300})?")


def slug(name: str) -> str:
    """An id as a file's name. A stranger's dataset may hold any text there."""
    return name if _SAFE_NAME.fullmatch(name) else hashlib.sha256(name.encode(errors="replace")).hexdigest()


def score(value: Number | None, unknown: str = "unvalued") -> str:
    """A score as a signed percentage. Only an exact 0 has no sign."""
    if value is None:
        return unknown
    number = float(value)
    return f"{'+' if number > 0 else MINUS if number < 0 else ''}{share(abs(number))}"


def no_score(run: RunOutcome) -> str | None:
    """The word that every page shows in place of a score that no board counts. None if it has a score."""
    if not run.window.ended:
        return "not yet"
    if run.window.state != "closed":
        return run.window.state
    return "unvalued" if true_score(run) is None else None


def score_note(run: RunOutcome) -> str:
    """What a run with no score was worth when its book was valued, if it was."""
    if run.score is None or no_score(run) is None:
        return ""
    return f"{score(run.score)} {'when stopped' if run.window.state == 'stopped' else 'at a later block'}"


def share(value: Number | None, unknown: str = "unknown") -> str:
    if value is None:
        return unknown
    number = float(value)
    return f"{number:,.2%}" if abs(number) < 1e7 else f"{number * 100:.2e}%"


def dollars(value: Number | str | None) -> str:
    if value is None:
        return "unpriced"
    amount = float(value)
    return "<$0.0001" if 0 < amount < 0.0001 else f"${amount:,.{4 if 0 < amount < 1 else 2}f}"


def units(amount: int | str | None, decimals: int = 18) -> str:
    return "unknown" if amount is None else _short(_exact(amount, decimals))


def rough(decimal: str) -> str:
    return _short(Decimal(decimal)) if _DECIMAL.fullmatch(decimal) else decimal


def _short(number: Decimal) -> str:
    """To six significant digits, or a whole number. Downloads have every digit."""
    text = f"{number:,.{max(5 - number.adjusted(), 0)}f}"
    return (text.rstrip("0").rstrip(".") if "." in text else text).replace("-", MINUS)


def _exact(amount: int | str, decimals: int) -> Decimal:
    return Decimal(f"{int(amount)}e-{min(max(decimals, 0), 255)}")


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def moment(time: datetime | str | None) -> str:
    return "" if time is None else f"{str(time)[:10]} {str(time)[11:16]} UTC"


def clock(time: str) -> str:
    return time[11:19]


def plain(name: str) -> str:
    return name.replace("_", " ")


def coded(text: str) -> Markup:
    """Our own text, with what is between backticks shown as code."""
    pieces = enumerate(text.split("`"))
    return Markup().join(Markup("<code>%s</code>") % piece if at % 2 else piece for at, piece in pieces)


def row_page(board_id: str, row_id: str) -> str:
    """The path of the page with the runs behind one row of a board."""
    return f"boards/{board_id}/{slug(row_id)[:16]}.html"


def kind_prefix(kind: str) -> str:
    """Begins the name of a downloaded table, so that the file still says what market it is from."""
    return "" if kind == "live" else f"{market_label(kind)}-"


def kind_suffix(kind: str) -> str:
    return "" if kind == "live" else f" ({market_label(kind)})"


def cut(value: Any) -> str:
    """A bot's text, or JSON, shortened to fit on a page."""
    text = value if isinstance(value, str) else _JSON.encode(value)
    more = len(text) - LONGEST_TEXT
    return text if more <= 0 else f"{text[:LONGEST_TEXT]}\n… and {more:,} more characters, in the download."


def cell(value: Number | str | None, shown: str, kind: str = "") -> Markup:
    """A number's cell. It sorts and downloads by `value`, and reads as `shown`."""
    if value is None:
        return Markup(f'<td class="n unknown">{escape(shown)}</td>')
    raw = escape(value) if isinstance(value, str | int) else repr(float(value))
    return Markup(f'<td class="n {kind}" data-v="{raw}">{escape(shown)}</td>')


def linked(cells: Markup, href: str) -> Markup:
    """The same cells, with each one's figure as a link."""
    return Markup(_CELL.sub(lambda found: f'{found[1]}<a href="{escape(href)}">{found[2]}</a>', cells))


def score_cell(value: Number | None, unknown: str = "unvalued") -> Markup:
    if value is None:
        return cell(None, unknown)
    number = float(value)
    kind = "up" if number > 0 else "down" if number < 0 else ""
    return Markup(f'<td class="n {kind}" data-v="{number!r}">{score(number)}</td>')


def units_cell(amount: int | str | None, decimals: int = 18, unknown: str = "unknown") -> Markup:
    if amount is None:
        return cell(None, unknown)
    number = _exact(amount, decimals)
    return Markup(f'<td class="n" data-v="{number:f}">{_short(number)}</td>')


def rounded_cell(value: float | None, unknown: str, places: int = 1) -> Markup:
    return cell(value, unknown if value is None else f"{value:,.{places}f}".replace("-", MINUS))


def token_cells(token: Json) -> Markup:
    """A listed token's figures, as bots are given them."""
    cells = []
    for key in ("liquidity_eth", "price_eth", "change_5m", "change_1h", "volume_eth_1h", "trades_1h"):
        value = token.get(key)
        if value is not None and key.startswith("change"):
            cells.append(score_cell(float(value)))
        else:
            cells.append(cell(value, "unknown" if value is None else rough(str(value))))
    return Markup("".join(cells))


def usd(wei: int, window: Window) -> str:
    """To the cent, at the window's opening price. Only an exact 0 is written as $0."""
    size = abs(_dollars(wei, window))
    text = "$0" if not wei else "<$0.01" if size < 0.005 else f"${size:,.2f}"
    return MINUS * (wei < 0) + text


def usd_cell(wei: int | None, window: Window, signed: bool = False) -> Markup:
    if wei is None:
        return cell(None, "unvalued")
    kind = "" if not signed or not wei else "up" if wei > 0 else "down"
    return cell(_dollars(wei, window), "+" * (kind == "up") + usd(wei, window), kind)


def totals(rows: Sequence[Json], *keys: str) -> Json:
    """Each key's sum, or None if one of its values is unknown."""
    columns = {key: [row[key] for row in rows] for key in keys}
    return {key: None if None in values else sum(values) for key, values in columns.items()}


def seconds(duration: str) -> int:
    """Of a length of time as the rules store it, such as `1h30m`."""
    return sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"([0-9]+)([dhms])", duration))


def length_of_time(length: timedelta) -> str:
    left, parts = max(round(length.total_seconds()), 0), []
    for unit, size in _SECONDS.items():
        count, left = divmod(left, size)
        parts += [f"{count}{unit}"] * bool(count)
    return " ".join(parts) or "none"


def _dollars(wei: int, window: Window) -> float:
    assert window.eth_usd is not None, "only an opened window has amounts"
    return float(wei * window.eth_usd / 10**18)


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        *(slug, score, share, dollars, units, rough, p_value, moment, clock, plain, cut, counted),
        *(cell, score_cell, units_cell, rounded_cell, token_cells),
        *(no_score, score_note, coded, row_page, linked),
        *(usd, usd_cell, totals, seconds, length_of_time),
        *(market_label, kind_prefix, kind_suffix),
    )
}
