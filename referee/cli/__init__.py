"""The `referee` command. Its modules import little at the top, so that it starts quickly."""

import atexit
import gc
import io
import os
import sys

import typer

from referee.cli import (
    debug,
    doctor,
    entrant,
    exam,
    harness,
    market,
    play,
    prereg,
    record,
    season,
    serve,
    shared,
    starter,
    store,
    sweeps,
    trial,
    verify,
    window,
    worker,
)
from referee.cli.console import complain
from referee.core.errors import InputError, RefereeError

__all__ = ["main"]

app = typer.Typer(
    help="Tells whether an AI trading setup makes money in a real market, by more than luck.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(play.app)
app.add_typer(sweeps.app)
app.add_typer(debug.app)
app.add_typer(starter.app)
app.add_typer(serve.app)
app.add_typer(doctor.app)
app.add_typer(window.app, name="window")
app.add_typer(market.app, name="market")
app.add_typer(harness.app, name="harness")
app.add_typer(exam.app)
app.add_typer(prereg.app, name="prereg")
app.add_typer(trial.app, name="trial")
app.add_typer(season.app, name="season")
app.add_typer(record.app)
app.add_typer(verify.app)
app.add_typer(shared.app)
app.add_typer(store.app)
app.add_typer(entrant.app, name="entrant")
app.add_typer(worker.app)


def main() -> None:
    """Exit 0 on success, 1 on a failed check or run, 2 on bad input."""
    # A short command would spend a tenth of its time collecting garbage, during its imports and at its exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # OpenBLAS would reserve about 100 MB for each core, and our matrices are small.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A token's name need not fit the locale.
    try:
        app(prog_name="referee")
    except RefereeError as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
