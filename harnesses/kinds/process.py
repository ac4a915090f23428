"""Runs one program to a deadline under `supervisor.py`, and leaves none of its processes behind."""

import asyncio
import contextlib
import errno
import os
import signal
import socket
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

from harnesses.kinds.confinement import FILE_MB, MEMORY_MB
from harnesses.protocol import MAX_REPLY_BYTES

_KEPT_STDERR_BYTES = 16_000
_SUPERVISOR = (sys.executable, "-I", "-S", str(Path(__file__).with_name("supervisor.py")))
_ENDING_S = 10
"""How long the supervisor has to end the program's processes."""


@dataclass(frozen=True, slots=True)
class ProcessResult:
    """How a program ended, and what it wrote."""

    end: Literal["exited", "timeout", "too_large", "memory_limit"]
    code: int | None
    stdout: bytes
    stderr: bytes


async def run_process(
    command: Sequence[str],
    stdin: bytes,
    *,
    folder: Path,
    environment: Mapping[str, str],
    seconds: float,
    memory_mb: int = MEMORY_MB,
    file_mb: int = FILE_MB,
) -> ProcessResult:
    """Raises OSError if the program cannot be started."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            supervisor, output = await asyncio.get_running_loop().subprocess_exec(
                _Output,
                *_SUPERVISOR,
                *map(str, (theirs.fileno(), memory_mb << 20, file_mb << 20)),
                *command,
                cwd=folder,
                env=dict(environment),
                process_group=0,
                pass_fds=[theirs.fileno()],
            )
        try:
            pipe = cast(asyncio.WriteTransport, supervisor.get_pipe_transport(0))
            pipe.write(stdin)
            pipe.write_eof()
            # The turn ends when the program exits, not at end-of-file: a child may keep the pipes open.
            in_time = await _within(seconds, output.stopped)
        finally:
            report = await _end(supervisor, output, ours)
    if "errno" in report:
        raise OSError(report["errno"], os.strerror(report["errno"]))
    if in_time and not report and (supervisor.get_returncode() or 0) > 0:
        raise OSError(errno.EAGAIN, "its supervisor failed")
    end: Literal["exited", "timeout", "memory_limit"] = "exited" if in_time else "timeout"
    if "memory" in report:
        end = "memory_limit"
    return ProcessResult(
        "too_large" if output.too_large else end,
        report.get("code", -signal.SIGKILL.value),
        bytes(output.stdout[:MAX_REPLY_BYTES]),
        output.stderr,
    )


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.stdout = bytearray()
        self.stderr = b""
        self.stopped = asyncio.Event()
        self.exited = asyncio.Event()
        self.closed = asyncio.Event()

    @property
    def too_large(self) -> bool:
        return len(self.stdout) > MAX_REPLY_BYTES

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data)[-_KEPT_STDERR_BYTES:]
        elif not self.too_large:
            self.stdout += data
        if self.too_large:
            self.stopped.set()

    def process_exited(self) -> None:
        self.exited.set()
        self.stopped.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()


async def _end(
    supervisor: asyncio.SubprocessTransport, output: _Output, ours: socket.socket
) -> dict[str, int]:
    """Have the supervisor end the program and all that it started. Returns what the supervisor reported."""
    with contextlib.suppress(OSError):
        ours.shutdown(socket.SHUT_WR)
    words = []
    try:
        await _within(_ENDING_S, output.exited)
        with contextlib.suppress(OSError):
            words = ours.recv(4096, socket.MSG_DONTWAIT).decode().split()
        report = dict(zip(words[::2], map(int, words[1::2]), strict=True))
        if supervisor.get_returncode() != 0 and "pid" in report:  # The supervisor itself was killed.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(report["pid"], signal.SIGKILL)
        await _within(2, output.closed)
        return report
    finally:
        pipe = cast(asyncio.WriteTransport, supervisor.get_pipe_transport(0))
        if pipe.get_write_buffer_size():
            pipe.abort()
        supervisor.close()
