"""Programs written against format 1's release still find its modules, names and arguments."""

import importlib
import inspect
import pkgutil
import subprocess
import sys
from functools import reduce
from pathlib import Path

LINES = Path(__file__).with_name("names.txt").read_text().splitlines()
RELEASED = {line.split()[0]: line.split()[1:] for line in LINES if not line.startswith("#")}


def takes(function, argument):
    """An alias of an argument is in no signature, so the function is called with that argument alone."""
    if argument in inspect.signature(function).parameters:
        return True
    try:
        result = function(**{argument: None})
        if inspect.iscoroutine(result):
            result.send(None)
    except TypeError as error:
        return "missing" in str(error)
    except AttributeError:  # It took the argument, and then tried to use None.
        pass
    return True


def test_every_released_name_is_there_and_takes_its_released_arguments():
    lost = []
    for path, names in RELEASED.items():
        module = importlib.import_module(path)
        for name in names:
            dotted, _, arguments = name.rstrip(")").partition("(")
            try:
                found = reduce(getattr, dotted.split("."), module)
            except AttributeError:
                lost.append(f"{path}.{dotted}")
            else:
                lost += [f"{path}.{dotted}({x})" for x in arguments.split(",") if x and not takes(found, x)]
    assert lost == []


def test_old_paths_and_the_functions_named_like_them_both_work_in_a_new_process():
    program = """
from prereg.outcomes import Outcome
from prereg.windows import Window
from chain.simulate.replay import Replayed
from referee.window.schedule import next_opening
from referee.api.trials.gate import Gate
from referee.window import *
import inspect, chain.simulate, prereg, referee.arena, referee.window
assert all(map(callable, [prereg.outcomes, prereg.windows, chain.simulate.replay, referee.window.schedule]))
assert Outcome is prereg.RunOutcome and Stage is WindowContext
assert referee.arena.Arena is referee.market_access.MarketAccess
assert inspect.iscoroutinefunction(play)
context = Stage.__new__(Stage)
context.arena = 1
assert context.access == context.arena == 1
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_no_module_shares_a_name_with_what_its_package_exports():
    for path in RELEASED:
        package = importlib.import_module(path)
        modules = {one.name for one in pkgutil.iter_modules(getattr(package, "__path__", []))}
        assert not modules & set(getattr(package, "__all__", ())), path
