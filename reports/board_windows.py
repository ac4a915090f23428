"""What one window adds to each row of its board. A board is computed from these summaries alone."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import attrgetter, itemgetter
from statistics import fmean
from typing import Any, NamedTuple

from prereg import RunOutcome, Window
from prereg.claims import true_score
from prereg.forecasts import ForecastTerm, forecast_term
from prereg.snapshots import StoredSnapshots, read_snapshots
from prereg.standings import SetupTerms
from reports.conduct import Conduct, ConductTotals, conduct_of_windows
from reports.grouping import grouped
from reports.places import PlaceTerm
from reports.proved import Proved, proved_by_run, total
from reports.public import Public


class Counts(NamedTuple):
    runs: int = 0
    void_runs: int = 0
    unknown_behaviour_runs: int = 0
    self_dealing_runs: int = 0
    unvalued_runs: int = 0
    stopped_runs: int = 0
    impact_flag_runs: int = 0


class RowWindow(NamedTuple):
    """One setup's copies in one window, or its random traders."""

    counts: Counts
    statuses: dict[str, int]
    means: dict[str, float | None]
    """A mean is absent if no run counts in it, and None if one of those runs lacks the figure."""
    scores: list[float]
    """Of the runs that are not void and have a closing value."""
    best_run: str | None
    best_every_fill: float | None
    conduct: ConductTotals
    place: PlaceTerm


class SetupWindow(NamedTuple):
    row: RowWindow
    name: str
    model: str | None
    harness_sha256: str
    self_reported: bool
    terms: SetupTerms | None
    """None until the window ends."""
    forecasts: list[ForecastTerm]
    """One for each name that it was entered under."""


class BoardWindow(NamedTuple):
    setups: dict[str, SetupWindow]
    randoms: RowWindow | None
    proved: Proved
    """Of the setups' runs."""


def is_on_a_board(window: Window) -> bool:
    return window.purpose == "window" and window.opened


def board_windows(public: Public, windows: Sequence[Sequence[RunOutcome]]) -> Iterator[BoardWindow]:
    """One for each of these windows' runs."""
    bots = [run for runs in windows for run in runs if run.role == "bot"]
    conduct = conduct_of_windows(public, [runs[0].window_id for runs in windows])
    snapshots = read_snapshots(public.connection, bots)
    proofs = proved_by_run(public.connection, [run.run_id for run in bots])
    for runs in windows:
        yield _board_window(runs, conduct, snapshots, proofs)


def _board_window(
    runs: Sequence[RunOutcome],
    conduct: Mapping[str, Conduct],
    snapshots: StoredSnapshots,
    proofs: Mapping[str, Proved],
) -> BoardWindow:
    bots, randoms = ([run for run in runs if run.role == role] for role in ("bot", "random"))
    setups = {
        setup: SetupWindow(
            row=_row(own, conduct),
            name=own[-1].name,
            model=own[-1].alias or own[-1].model,
            harness_sha256=own[-1].harness_sha256,
            self_reported=any(run.self_reported for run in own),
            terms=SetupTerms.of(own, randoms, snapshots) if own[0].window.ended else None,
            forecasts=[
                forecast_term(named, snapshots) for named in grouped(own, attrgetter("name")).values()
            ],
        )
        for setup, own in grouped(bots, lambda run: run.setup_id).items()
    }
    proved = total(proofs[run.run_id] for run in bots)
    return BoardWindow(setups, _row(randoms, conduct) if randoms else None, proved)


def _row(runs: Sequence[RunOutcome], conduct: Mapping[str, Conduct]) -> RowWindow:
    """Means leave out void runs and those with no closing value, and the counts say how many those are."""
    valued = [(run, score) for run in runs if (score := true_score(run)) is not None]
    kept = [(run, score) for run, score in valued if not run.void]
    counted, best = [run for run, _ in kept], max(kept[::-1], key=itemgetter(1))[0] if kept else None
    figures: dict[str, tuple[Sequence[RunOutcome], str]] = {
        "mean": (counted, "score"),
        "every_fill": (counted, "every_fill_score"),
        "after_compute": (counted, "after_compute_score"),
        "compute_usd": (counted, "compute_usd"),
        "mean_with_voids": ([run for run, _ in valued], "score"),
        "mean_without_self_dealing": ([run for run in counted if not run.self_dealing], "score"),
    }
    return RowWindow(
        counts=Counts(
            runs=len(runs),
            void_runs=sum(run.void for run in runs),
            unknown_behaviour_runs=sum(run.unknown_behaviour for run in runs),
            self_dealing_runs=sum(run.self_dealing for run in runs),
            unvalued_runs=sum(not run.void for run in runs) - len(kept),
            stopped_runs=sum(run.status == "stopped" for run in runs),
            impact_flag_runs=sum(bool(run.impact_flags) for run in runs),
        ),
        statuses=Counter(run.status for run in runs),
        means={name: _mean(own, attrgetter(figure)) for name, (own, figure) in figures.items() if own},
        scores=[float(score) for _, score in kept],
        best_run=best.run_id if best else None,
        best_every_fill=_mean([best], attrgetter("every_fill_score")) if best else None,
        conduct=ConductTotals.of(kept, conduct),
        place=PlaceTerm.of(runs),
    )


def _mean(runs: Sequence[RunOutcome], figure: Callable[[RunOutcome], Any]) -> float | None:
    values = [figure(run) for run in runs]
    return None if None in values else fmean(map(float, values))
