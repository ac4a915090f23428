"""The parent of one turn's program. It keeps the program to its limits, and ends all that it started.

`python -I -S supervisor.py` is started once, and forks a supervisor for each turn, which costs far less than
starting Python. Its stdin is a socket, on which each byte brings four descriptors: a turn's stdin, stdout,
stderr and socket. It exits when the referee closes that or dies.

On the turn's socket the referee sends what to run, and the supervisor reports in lines of a word and a
number. The program is ended when the referee closes its end or dies.
"""

import ctypes
import errno
import marshal
import os
import resource
import select
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36
_POLL_S = 0.1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def main() -> None:
    signal.signal(signal.SIGCHLD, _collect)
    requests = socket.socket(fileno=0)
    while (request := socket.recv_fds(requests, 1, 4))[0]:
        descriptors = request[1]
        with suppress(OSError):  # The referee sees the turn's socket close with no report.
            if not os.fork():
                try:
                    _take_turn(descriptors)
                finally:
                    os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _collect(*_: object) -> None:
    """Ignoring the signal would also remove ended supervisors, but their CPU time would not be counted."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _take_turn(descriptors: Sequence[int]) -> None:
    os.setpgid(0, 0)
    *streams, referee = descriptors
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.set_inheritable(referee, False)
    with open(referee, "rb", closefd=False) as file:
        command, folder, environment, memory_bytes, file_bytes = marshal.load(file)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    if _prctl:
        # An orphan becomes our child, not init's, even if it has left the session.
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        _be_killed_first()
    _lower(resource.RLIMIT_FSIZE, file_bytes)
    _lower(resource.RLIMIT_CORE, 0)
    _report(referee, "supervisor", os.getpid())
    try:
        os.chdir(folder)
        os.putenv("PATH", environment.get(b"PATH", os.defpath))  # `posix_spawnp` searches our own.
        python_ignores = (signal.SIGPIPE, signal.SIGXFSZ)
        program = os.posix_spawnp(command[0], command, environment, setsid=True, setsigdef=python_ignores)
    except (OSError, ValueError) as error:
        _report(referee, "errno", getattr(error, "errno", errno.EINVAL))
        return
    try:
        _report(referee, "pid", program)
        while referee not in (ready := select.select([referee, woken], [], [], _POLL_S)[0]):
            if ready:
                os.read(woken, 4096)
            if (code := _reap(program)) is not None:
                _report(referee, "code", code)
                break
            if not ready and (used := sum(map(_memory_of, _descendants(os.getpid())))) > memory_bytes:
                _report(referee, "memory", used)
                break
    finally:
        _end_all(program)
    _report(referee, "ended", program)


def _report(referee: int, word: str, number: int) -> None:
    os.write(referee, f"{word} {number}\n".encode())


def _lower(limit: int, most: int) -> None:
    most = min(one for one in (most, *resource.getrlimit(limit)) if one != resource.RLIM_INFINITY)
    resource.setrlimit(limit, (most, most))


def _be_killed_first() -> None:
    """If the machine runs out of memory, the kernel ends a bot before it ends the referee."""
    # Some containers mount /proc read-only.
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")


def _reap(program: int) -> int | None:
    """Collect the children that have ended. Returns the program's exit code if it is among them."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == program:
            return os.waitstatus_to_exitcode(ended[1])
    return None


def _end_all(program: int) -> None:
    _kill(-program)
    while True:
        for pid in _descendants(os.getpid()):
            _kill(pid)
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        select.select([], [], [], 0.002)


def _kill(pid: int) -> None:
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def _descendants(pid: int) -> list[int]:
    found = [pid]
    for parent in found:
        try:
            threads = os.listdir(f"/proc/{parent}/task")
        except OSError:
            continue
        for thread in threads:
            found += map(int, _read(f"/proc/{parent}/task/{thread}/children").split())
    return found[1:]


def _memory_of(pid: int) -> int:
    """Bytes in memory or swap. Shared pages are divided among their users, and mapped files are left out."""
    lines = map(str.split, _read(f"/proc/{pid}/smaps_rollup").splitlines())
    return 1024 * sum(int(words[1]) for words in lines if words[0] in ("Pss_Anon:", "Pss_Shmem:", "SwapPss:"))


def _read(path: str) -> str:
    try:
        with open(path) as file:
            return file.read()
    except OSError:
        return ""  # The process has ended.


if __name__ == "__main__":
    main()
