"""The short and the long form of the fault tests, and the processes that they run in."""

import asyncio
import multiprocessing
import os
import random
import traceback

import pytest

LONG = os.environ.get("FAULTS") == "long"
SEED = int(os.environ.get("FAULTS_SEED", "1"))

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["tests.conftest", "tests.faults.twin", "referee.cli", "aiohttp.web", "eth_abi", "psutil"]
)


def draws(*about):
    return random.Random(repr((SEED, *about)))


def report(**figures):
    """Shown by `pytest -s`."""
    print("\n" + ", ".join(f"{name.replace('_', ' ')}: {value}" for name, value in figures.items()))


def apart(work, *arguments):
    """Run `work` in a fork that has the product imported. Returns its exit code and its result."""
    results, sender = _FORKS.Pipe(duplex=False)
    process = _FORKS.Process(target=_send_result, args=(sender, work, arguments))
    process.start()
    sender.close()
    try:
        with results:
            failure, result = results.recv()
    except EOFError:
        failure = result = None
    except BaseException:
        process.kill()
        raise
    finally:
        process.join()
    assert failure is None, failure
    return process.exitcode, result


def _send_result(sender, work, arguments):
    try:
        result = work(*arguments)
        sender.send((None, asyncio.run(result) if asyncio.iscoroutine(result) else result))
    except (Exception, pytest.fail.Exception):
        sender.send((traceback.format_exc(), None))
