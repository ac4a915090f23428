"""The short and the long form of the fault tests, and ways for a process to die."""

import os
import random
import signal
import threading
import time
from contextlib import contextmanager

LONG = os.environ.get("FAULTS") == "long"
SEED = int(os.environ.get("FAULTS_SEED", "1"))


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
