"""A window's books over time: copies in one colour, the random traders as a band, and holding ETH."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from statistics import quantiles

from markupsafe import Markup

from prereg import RunOutcome
from reports.public import Public
from reports.site.charts import COLOURS, Chart, Point, Trace, percent_tick

MOST_LINES = 90
"""More lines than this cannot be told apart; the table has every run."""

_BAND = "random traders: range, middle half, median"
_MARKS = """
SELECT run_id, turn, time, closing, value_wei, every_fill_wei FROM marks
WHERE run_id BETWEEN ? AND ? AND run_id IN (SELECT run_id FROM runs WHERE window_id = ?) ORDER BY turn
"""


@dataclass(frozen=True, slots=True)
class Mark:
    turn: int
    time: datetime
    scores: tuple[Fraction | None, Fraction | None]
    """Its two scores: without unchecked amounts (the headline), and with every fill."""
    closing: bool = False


class Curves:
    """The marks of one window's runs."""

    def __init__(self, public: Public, runs: Sequence[RunOutcome]) -> None:
        self._runs, self._window, by_id = runs, runs[0].window, {run.run_id: run for run in runs}
        self.marks: dict[str, list[Mark]] = {run_id: [] for run_id in by_id}
        found = public.connection.execute(_MARKS, [min(by_id), max(by_id), self._window.window_id]).fetchall()
        for run_id, turn, time, closing, *values in found:
            headline, every_fill = (by_id[run_id].score_of(None if v is None else int(v)) for v in values)
            self.marks[run_id].append(Mark(turn, time.replace(tzinfo=UTC), (headline, every_fill), closing))
        self.lines_differ = any(len(set(mark.scores)) > 1 for own in self.marks.values() for mark in own)
        self.drawn = [run for run in runs if run.role == "bot"][:MOST_LINES]
        self.colours = {name: n % COLOURS for n, name in enumerate(dict.fromkeys(r.name for r in self.drawn))}
        self._opens_at = self._window.opens_at or self._window.planned_at
        length = (self._window.closes_at or self._opens_at) - self._opens_at
        self._unit = (
            "hours" if length > timedelta(hours=3) else "minutes" if length.seconds > 240 else "seconds"
        )
        self._end = length / timedelta(**{self._unit: 1})
        self.last = max((own[-1] for own in self.marks.values() if own), key=lambda m: m.turn, default=None)
        """The newest mark of any run."""
        self._bands = [self._band(line) for line in range(1 + self.lines_differ)]

    def charts(self, run: RunOutcome | None = None) -> list[Markup]:
        """The headline score, then the every-fill score if it ever differs. Of all books, or of one run."""
        differ = any(len(set(m.scores)) > 1 for m in self.marks[run.run_id]) if run else self.lines_differ
        return [self._chart(line, run) for line in range(1 + differ)] if self.last else []

    def chart(self, title: str, traces: Sequence[Trace]) -> Chart:
        """Percentages over the window's time."""
        x_name = f"{self._unit} since the opening"
        return Chart(title, traces, x_name=x_name, y_tick=percent_tick, least=0.5, x_span=(0, self._end))

    def points(self, run_id: str, line: int) -> list[Point]:
        return [(self.x(mark.time), _percent(mark.scores[line])) for mark in self.marks[run_id]]

    def x(self, time: datetime) -> float:
        return max((time.replace(tzinfo=UTC) - self._opens_at) / timedelta(**{self._unit: 1}), 0)

    def _chart(self, line: int, run: RunOutcome | None) -> Markup:
        """A run is drawn beside its setup's other copies only."""
        drawn = [one for one in self.drawn if not run or (one.name == run.name and one is not run)]
        books = [
            Trace(
                f"line s{self.colours[one.name]}",
                self.points(one.run_id, line),
                f"{one.name} {one.copy}",
                series="its other copies" if run else one.name,
            )
            for one in reversed(drawn)
        ]
        traces = [Trace("hold", [(0, 0), (self._end, 0)], "holding ETH"), *self._bands[line], *books]
        if run:
            traces.append(Trace("focus", self.points(run.run_id, line), "this run"))
        return self.chart(("Score over time", "Every-fill score over time")[line], traces).svg()

    def _band(self, line: int) -> list[Trace]:
        """Worst to best, the middle half and the median, at the marks where every random trader is valued."""
        by_time = defaultdict(list)
        for run in (run for run in self._runs if run.role == "random"):
            for x, y in self.points(run.run_id, line):
                by_time[x].append(y)
        spreads = {
            x: [min(known), *(quantiles(known, method="inclusive") if known[1:] else known * 3), max(known)]
            for x, scores in sorted(by_time.items())
            if len(known := [score for score in scores if score is not None]) == len(scores)
        }

        def edge(index: int) -> list[Point]:
            return [(x, spread[index]) for x, spread in spreads.items()]

        if not spreads:
            return []
        return [
            Trace("band", edge(0) + edge(4)[::-1], _BAND, filled=True),
            Trace("band", edge(1) + edge(3)[::-1], _BAND, filled=True),
            Trace("median", edge(2), "the median random trader", series=_BAND),
        ]


def _percent(score: Fraction | None) -> float | None:
    return None if score is None else 100 * float(score)
