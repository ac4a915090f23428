"""Times `referee demo`, `--help` and `status`, as a user runs them: `python -m tests.bench.commands`."""

import resource
import tempfile
import time
from statistics import median

from tests.bench.rig import heading
from tests.support.commands import referee, running

TIMES = 9


def timed(label, times, *words):
    def once():
        began, cpu_began = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        referee(*words)
        return time.perf_counter() - began, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_began

    wall, cpu = zip(*(once() for _ in range(times)), strict=True)
    print(f"{label:<28}median {median(wall):5.2f} s, slowest {max(wall):5.2f} s, CPU {median(cpu):5.2f} s")


def main():
    heading("Commands")
    with tempfile.TemporaryDirectory() as home:
        timed("demo", 1, "demo", "--home", home)
        timed("--help", TIMES, "--help")
        timed("status, from the file", TIMES, "status", "--home", home)
        with running("serve", "--home", home):
            timed("status, through the daemon", TIMES, "status", "--home", home)


if __name__ == "__main__":
    main()
