"""The `referee` command. Its modules import little at the top, so that it starts quickly."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module

import typer

from referee.cli.console import complain
from referee.core.errors import InputError, RefereeError

__all__ = ["main"]

_MODULES = (
    *("play", "sweeps", "debug", "starter", "serve", "doctor", "window", "market", "harness", "exam"),
    *("prereg", "trial", "season", "record", "verify", "shared", "store", "entrant", "worker"),
)
"""Each has an `app`. They are in the order in which the help lists their commands."""
_GROUPS = ("window", "market", "harness", "prereg", "trial", "season", "entrant")
"""These modules' commands follow the module's name, as in `referee window list`."""


def __getattr__(name: str) -> typer.Typer:
    """`app` has every command, and is made when it is first used."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, _app_of(*_MODULES))  # type: ignore[no-any-return]


def _app_of(*modules: str) -> typer.Typer:
    app = typer.Typer(
        help="Tells whether an AI trading setup makes money in a real market, by more than luck.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in modules:
        app.add_typer(import_module(f"{__name__}.{name}").app, name=name if name in _GROUPS else None)
    return app


def _first_words(module: str) -> list[str]:
    if module in _GROUPS:
        return [module]
    commands = import_module(f"{__name__}.{module}").app.registered_commands
    return [command.name or command.callback.__name__ for command in commands]


def main() -> None:
    """Exit 0 on success, 1 on a failed check or run, 2 on bad input."""
    # A short command would spend a tenth of its time collecting garbage, during its imports and at its exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # OpenBLAS would reserve about 100 MB for each core, and our matrices are small.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A token's name need not fit the locale.
    # Typer prepares every command that it is given, so it gets only the module that is asked for.
    asked = next(([name] for name in _MODULES if set(sys.argv[1:2]) & set(_first_words(name))), _MODULES)
    try:
        _app_of(*asked)(prog_name="referee")
    except RefereeError as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
    except RuntimeError as error:
        if str(error) != "Query interrupted":  # This is how DuckDB reports Ctrl-C.
            raise
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
