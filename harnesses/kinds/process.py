"""Runs one program to a deadline, and leaves nothing of its process group behind."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL
from typing import Literal, cast

from harnesses.protocol import MAX_REPLY_BYTES

_KEPT_STDERR_BYTES = 16_000
# This script leads the process group and reads a pipe from us. When we exit, it kills the group.
_WATCHER = ("/bin/sh", "-c", "trap '' HUP INT TERM TTIN TTOU; read line; kill -s KILL 0")


@dataclass(frozen=True, slots=True)
class ProcessResult:
    """How a program ended, and what it wrote."""

    end: Literal["exited", "timeout", "too_large"]
    code: int | None
    stdout: bytes
    stderr: bytes


async def run_process(
    command: Sequence[str], stdin: bytes, *, folder: Path, environment: Mapping[str, str], seconds: float
) -> ProcessResult:
    """Raises OSError if the program cannot be started."""
    loop = asyncio.get_running_loop()
    async with contextlib.AsyncExitStack() as stack:
        watcher, watching = await loop.subprocess_exec(
            _Output, *_WATCHER, stdout=DEVNULL, stderr=DEVNULL, env={}, process_group=0
        )
        stack.push_async_callback(_close, watcher, watching)
        group = watcher.get_pid()
        stack.callback(_end_group, group)
        bot, output = await loop.subprocess_exec(
            _Output, *command, cwd=folder, env=dict(environment), process_group=group
        )
        stack.push_async_callback(_close, bot, output)
        pipe = cast(asyncio.WriteTransport, bot.get_pipe_transport(0))
        pipe.write(stdin)
        pipe.write_eof()
        try:
            in_time = await _within(seconds, output.stopped)
        finally:
            # The turn ends when the program exits, not at end-of-file: a child may keep the pipes open.
            _end_group(group)
        if in_time and not output.too_large:
            await _within(2, output.closed)
        return ProcessResult(
            "too_large" if output.too_large else "exited" if in_time else "timeout",
            bot.get_returncode(),
            bytes(output.stdout[:MAX_REPLY_BYTES]),
            output.stderr,
        )


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.stdout = bytearray()
        self.stderr = b""
        self.stopped = asyncio.Event()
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
        self.stopped.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()


def _end_group(group: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


async def _close(transport: asyncio.SubprocessTransport, output: _Output) -> None:
    # Closing a transport polls the child, which races asyncio's own wait: let that finish first.
    try:
        await _within(1, output.closed)
    finally:
        pipe = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
        if pipe.get_write_buffer_size():
            pipe.abort()
        transport.close()
