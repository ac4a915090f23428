"""The short and the long form of the fault tests, and the processes that they run in."""

import asyncio
import multiprocessing
import os
import random
import signal
import threading
import time
import traceback
from contextlib import contextmanager

import pytest

LONG = os.environ.get("FAULTS") == "long"
SEED = int(os.environ.get("FAULTS_SEED", "1"))

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["tests.conftest", "tests.faults.test_kills", "referee.cli", "reports.site", "aiohttp.web", "eth_abi"]
)


def draws(*about):
    return random.Random(repr((SEED, *about)))


def report(**figures):
    """Shown by `pytest -s`."""
    print("\n" + ", ".join(f"{name.replace('_', ' ')}: {value}" for name, value in figures.items()))


def kill_self():
    os.kill(os.getpid(), signal.SIGKILL)


@contextmanager
def dying_after(cpu_s, die=kill_self):
    """Die once the block has used this much CPU time, which a busy machine does not change.

    With None it never dies. Gives a function that tells the CPU time so far.
    """
    began, ended = time.process_time(), threading.Event()

    def watch():
        while not ended.wait(0.002):
            if time.process_time() - began >= cpu_s:
                die()

    if cpu_s is not None:
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: time.process_time() - began
    finally:
        ended.set()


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
