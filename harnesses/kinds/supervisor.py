"""The parent of one turn's program. It keeps the program to its limits, and ends all that it started.

It is run as `python -I -S supervisor.py SOCKET MEMORY_BYTES FILE_BYTES COMMAND...`, and imports little
because it starts at every turn. SOCKET is a descriptor: the program is ended when the referee closes its end
or dies. Reports are written to it as lines of a word and a number.
"""

import ctypes
import os
import resource
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
else:
    import _signal as signal  # `signal` only adds enums, whose import is a quarter of this program's time.

_PR_SET_CHILD_SUBREAPER = 36
_POLL_S = 0.1


def main(descriptor: int, memory_bytes: int, file_bytes: int, command: list[str]) -> None:
    referee = os.dup(descriptor)  # The copy is not inherited, and its number is low enough for `select`.
    os.close(descriptor)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    if sys.platform == "linux":
        # An orphan becomes our child, not init's, even if it has left the session.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        _be_killed_first()
    _lower(resource.RLIMIT_FSIZE, file_bytes)
    _lower(resource.RLIMIT_CORE, 0)
    try:
        python_ignores = (signal.SIGPIPE, signal.SIGXFSZ)
        program = os.posix_spawnp(command[0], command, os.environ, setsid=True, setsigdef=python_ignores)
    except OSError as error:
        _report(referee, "errno", error.errno or 0)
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


def _report(referee: int, word: str, number: int) -> None:
    os.write(referee, f"{word} {number}\n".encode())


def _lower(limit: int, most: int) -> None:
    most = min(one for one in (most, *resource.getrlimit(limit)) if one != resource.RLIM_INFINITY)
    resource.setrlimit(limit, (most, most))


def _be_killed_first() -> None:
    """If the machine runs out of memory, the kernel ends a bot before it ends the referee."""
    try:
        with open("/proc/self/oom_score_adj", "w") as file:
            file.write("1000")
    except OSError:
        return  # Some containers mount /proc read-only.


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
    try:
        os.kill(pid, signal.SIGKILL)
    except OSError:
        return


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
    main(int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4:])
