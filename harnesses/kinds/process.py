"""Runs one program to a deadline under `supervisor.py`, and leaves none of its processes behind."""

import asyncio
import contextlib
import errno
import marshal
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from io import FileIO
from pathlib import Path
from typing import Literal

from harnesses.kinds.confinement import FILE_MB, MEMORY_MB
from harnesses.protocol import MAX_REPLY_BYTES

_KEPT_STDERR_BYTES = 16_000
_PIPE_BYTES = 2**16
_SUPERVISOR = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))
_ENDING_S = 10
"""How long the supervisor has to end the program's processes."""
_QUEUE_S, _RETRY_S = 120, 0.1


@dataclass(frozen=True, slots=True)
class ProcessResult:
    """How a program ended, and what it wrote."""

    end: Literal["exited", "timeout", "too_large", "memory_limit"]
    code: int | None
    stdout: bytes
    stderr: bytes


class Launcher:
    """The process that forks supervisors, started when it is first needed.

    It holds no key, and a turn under way does not depend on it.
    """

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    async def launch(self, descriptors: Sequence[int]) -> None:
        """Waits while the socket is full, as it is when hundreds of bots wake together."""
        for _ in range(round(_QUEUE_S / _RETRY_S)):
            if self._running and self._running[0].poll() is not None:
                self.close()
            self._running = self._running or self._start()
            try:
                socket.send_fds(self._running[1], [b"."], descriptors)
            except BlockingIOError:
                await asyncio.sleep(_RETRY_S)
            except OSError:
                break
            else:
                return
        raise OSError(errno.EAGAIN, "its supervisor failed")

    def close(self) -> None:
        if self._running:
            (process, requests), self._running = self._running, None
            requests.close()
            process.kill()
            process.wait()

    @staticmethod
    def _start() -> tuple[subprocess.Popen[bytes], socket.socket]:
        ours, theirs = socket.socketpair()
        ours.setblocking(False)
        with theirs:
            quiet, given = subprocess.DEVNULL, theirs.fileno()
            process = subprocess.Popen(
                _SUPERVISOR, stdin=given, stdout=quiet, stderr=quiet, cwd="/", env={}, process_group=0
            )
        return process, ours


async def run_process(
    command: Sequence[str],
    stdin: bytes,
    *,
    folder: Path,
    environment: Mapping[str, str],
    seconds: float,
    memory_mb: int = MEMORY_MB,
    file_mb: int = FILE_MB,
    launcher: Launcher | None = None,
) -> ProcessResult:
    """Raises OSError if the program cannot be started."""
    variables = {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
    request = [*map(os.fsencode, command)], os.fsencode(os.path.abspath(folder)), variables
    turn = _Turn()
    with contextlib.ExitStack() as ours:
        launcher = launcher or ours.enter_context(contextlib.closing(Launcher()))
        supervisor = await _start(launcher, turn, stdin, ours)
        try:
            if not supervisor.is_closing():
                supervisor.write(marshal.dumps((*request, memory_mb << 20, file_mb << 20)))
            # The turn ends when the program exits, not at end-of-file: a child may keep the pipes open.
            in_time = await _within(seconds, turn.stopped)
        finally:
            report = await _end(supervisor, turn)
    if "errno" in report:
        raise OSError(report["errno"], os.strerror(report["errno"]))
    if "supervisor" not in report:
        if not turn.closed["report"].is_set():
            launcher.close()  # It no longer answers.
        raise OSError(errno.EAGAIN, "its supervisor failed")
    end: Literal["exited", "timeout", "memory_limit"] = "exited" if in_time else "timeout"
    if "memory" in report:
        end = "memory_limit"
    return ProcessResult(
        "too_large" if turn.too_large else end,
        report.get("code", -signal.SIGKILL.value),
        bytes(turn.stdout[:MAX_REPLY_BYTES]),
        turn.stderr,
    )


class _Turn(asyncio.Protocol):
    """What a program and its supervisor have written so far. As a protocol, it reads the report."""

    def __init__(self) -> None:
        self.stdout = bytearray()
        self.stderr = self.report = b""
        self.stopped = asyncio.Event()
        self.closed = {stream: asyncio.Event() for stream in ("stdout", "stderr", "report")}

    @property
    def too_large(self) -> bool:
        return len(self.stdout) > MAX_REPLY_BYTES

    def take(self, stream: str, data: bytes) -> None:
        """No data means that the stream has ended."""
        if not data:
            self.closed[stream].set()
        elif stream == "report":
            self.report += data
        elif stream == "stderr":
            self.stderr = (self.stderr + data)[-_KEPT_STDERR_BYTES:]
        elif not self.too_large:
            self.stdout += data
        if self.too_large or self.closed["report"].is_set():
            self.stopped.set()

    def data_received(self, data: bytes) -> None:
        self.take("report", data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.take("report", b"")


async def _start(
    launcher: Launcher, turn: _Turn, stdin: bytes, ours: contextlib.ExitStack
) -> asyncio.WriteTransport:
    """Have a supervisor forked, and return the socket on which it awaits its request.

    Pipes get no transport, because uvloop would close the descriptor of each twice.
    """
    with contextlib.ExitStack() as theirs:
        read, write = _pipe(theirs, ours)
        _keep_writing(write, stdin, ours)
        descriptors = [read.fileno()]
        for stream in ("stdout", "stderr"):
            read, write = _pipe(ours, theirs)
            _keep_reading(read, partial(turn.take, stream), ours)
            descriptors.append(write.fileno())
        near, far = socket.socketpair()
        ours.enter_context(near)
        descriptors.append(theirs.enter_context(far).fileno())
        supervisor, _ = await asyncio.get_running_loop().create_connection(lambda: turn, sock=near)
        ours.callback(supervisor.abort)
        await launcher.launch(descriptors)
    return supervisor


def _keep_writing(pipe: FileIO, data: bytes, until: contextlib.ExitStack) -> None:
    """Write the data as the pipe takes it, and then close the pipe. A program need not read it all."""
    loop, left = asyncio.get_running_loop(), memoryview(data)

    def end() -> None:
        if not pipe.closed:
            loop.remove_writer(pipe.fileno())
            pipe.close()

    def write() -> None:
        nonlocal left
        with contextlib.suppress(BrokenPipeError):
            if left := left[pipe.write(left) or 0 :]:
                return
        end()

    os.set_blocking(pipe.fileno(), False)
    loop.add_writer(pipe.fileno(), write)
    until.callback(end)


def _keep_reading(pipe: FileIO, take: Callable[[bytes], None], until: contextlib.ExitStack) -> None:
    loop = asyncio.get_running_loop()

    def read() -> None:
        if (data := pipe.read(_PIPE_BYTES)) == b"":
            loop.remove_reader(pipe.fileno())
        if data is not None:
            take(data)

    os.set_blocking(pipe.fileno(), False)
    loop.add_reader(pipe.fileno(), read)
    until.callback(loop.remove_reader, pipe.fileno())


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[FileIO, FileIO]:
    read, write = os.pipe()
    return reader.enter_context(FileIO(read, "r")), writer.enter_context(FileIO(write, "w"))


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


async def _end(supervisor: asyncio.WriteTransport, turn: _Turn) -> dict[str, int]:
    """Have the supervisor end the program and all that it started. Returns what the supervisor reported."""
    with contextlib.suppress(OSError):
        if not supervisor.is_closing():
            supervisor.write_eof()
    gone = await _within(_ENDING_S, turn.closed["report"])
    words = turn.report.decode().split()
    report = dict(zip(words[::2], map(int, words[1::2]), strict=True))
    if "ended" not in report:  # The supervisor itself was killed or stopped.
        for group in filter(None, (report.get("pid"), None if gone else report.get("supervisor"))):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)
    for stream in ("stdout", "stderr"):
        await _within(1, turn.closed[stream])
    return report
