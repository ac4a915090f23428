"""Follows a sweep to its end, with one progress bar in a terminal or a notebook."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from referee.core.replies import SeriesProgress
from referee.core.text import clean


@contextmanager
def progress_bar(*, heading: str = "", shown: bool = True) -> Iterator[Callable[[SeriesProgress], None]]:
    """It is drawn on stderr. Where that is a pipe, each change of its text is printed as a line."""
    console = Console(stderr=True, quiet=not shown, markup=False, highlight=False, soft_wrap=True)
    if heading:
        console.print(heading)
    drawn = console.is_terminal or console.is_jupyter
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=console, disable=not drawn, speed_estimate_period=600) as bar:
        task = bar.add_task("")

        def show(progress: SeriesProgress) -> None:
            text = clean(
                progress["trouble"] or f"{progress['played']} of {progress['planned']} markets played."
            )
            if not drawn and text != bar.tasks[0].description:
                console.print(text)
            done = progress["played"] + progress["under_way"]
            bar.update(task, description=text, total=progress["planned"], completed=done)

        yield show


async def follow_series(
    operate: Callable[..., Awaitable[Any]], series: str, show: Callable[[SeriesProgress], object]
) -> SeriesProgress:
    """Wait for a series to end, and show its progress once a second."""
    while True:
        progress: SeriesProgress = await operate("wait_series", series=series, seconds=1)
        show(progress)
        if progress["ended"]:
            return progress
