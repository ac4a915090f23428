"""Child processes that play a sweep's windows, each on its own core. The writer does all their storing.

A child's store forwards each call and waits for its result, so a row is committed before the next step is
taken, exactly as in the writer's own process. Both ends are this program, so the messages are pickles.
"""

import asyncio
import itertools
import os
import pickle
import socket
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from canonical import Json
from referee.core.errors import InputError, RefereeError
from referee.plan import Plan
from referee.store import Store
from referee.turns import Turns

MAX_JOBS = 256
_JOB_BYTES = 700 * 2**20
"""The memory that is set aside for one window: its process, its node and its bots."""
_IDLE_S = 30
_PROGRAM = "from referee.cli import main; main()"


def jobs_for(plan: Plan, asked: int | None) -> int:
    """How many windows to play at once. The check of a provider's limits assumes one window at a time."""
    if asked is not None and not 1 <= asked <= MAX_JOBS:
        raise InputError(f"`jobs`: expected 1 to {MAX_JOBS}, got {asked}")
    if not (plan.is_sweep and plan.virtual):
        return 1
    if any(entry.setup.harness.manifest.memory for entry in plan.entries):
        return 1  # Each window needs the notes of the one before it.
    return asked or (1 if plan.providers else _default_jobs())


def fits_a_child(plan: Plan, turns: Turns) -> bool:
    """Model turns share the writer's provider limits, and workers' turns its connection."""
    kinds = {entry.setup.harness.kind for entry in plan.entries}
    return kinds <= {"builtin", "command"} - turns.checks_elsewhere.keys()


def _default_jobs() -> int:
    """One more than the cores, since a window waits at times for the disk. Fewer if memory is short."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(cores + 1, memory // 2 // _JOB_BYTES, MAX_JOBS))


class _Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._unsent: list[bytes] = []

    def send(self, *message: object) -> None:
        """The messages of one step of the event loop go together, so that their rows share a commit."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unsent += len(data).to_bytes(8), data

    def _flush(self) -> None:
        data, self._unsent = b"".join(self._unsent), []
        if not self._writer.is_closing():
            self._writer.write(data)

    async def receive(self) -> Any:
        """None once the other end has gone."""
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            size = int.from_bytes(await self._reader.readexactly(8))
            return pickle.loads(await self._reader.readexactly(size))
        return None

    def close(self) -> None:
        """A child stops its window and exits when its channel closes, as it does when the writer dies."""
        self._writer.transport.abort()


class Players:
    """The writer's side. A child is kept for the next window, since starting one takes seconds."""

    def __init__(self, home: Path, store: Store) -> None:
        self._home, self._store = home, store
        self._processes: dict[_Channel, asyncio.subprocess.Process] = {}
        self._idle: dict[_Channel, asyncio.TimerHandle] = {}

    async def play(self, *arguments: object) -> None:
        """Have a child call its `play` with these arguments. Raises RefereeError if that fails."""
        if self._idle:
            channel, timer = self._idle.popitem()
            timer.cancel()
        else:
            channel = await self._start()
        try:
            channel.send(None, arguments)
            await self._serve(channel)
        except BaseException:
            await self._end(channel)
            raise
        self._idle[channel] = asyncio.get_running_loop().call_later(_IDLE_S, self._dismiss, channel)

    async def close(self) -> None:
        for timer in self._idle.values():
            timer.cancel()
        self._idle.clear()
        await asyncio.gather(*map(self._end, list(self._processes)))

    def _dismiss(self, channel: _Channel) -> None:
        del self._idle[channel]
        channel.close()

    async def _end(self, channel: _Channel) -> None:
        channel.close()
        await self._processes[channel].wait()
        del self._processes[channel]

    async def _start(self) -> _Channel:
        ours, theirs = socket.socketpair()
        with theirs:
            channel = _Channel(*await asyncio.open_connection(sock=ours))
            try:
                self._processes[channel] = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-c", _PROGRAM, "player", "--home", self._home),
                    stdin=theirs.fileno(),
                    stdout=asyncio.subprocess.DEVNULL,
                    start_new_session=True,  # Ctrl-C is for the writer, which then ends its children.
                )
            except BaseException:
                channel.close()
                raise
        return channel

    async def _serve(self, channel: _Channel) -> None:
        async def answer(number: int, method: str, arguments: Sequence[Any], keywords: Json) -> None:
            try:
                channel.send(number, await getattr(self._store, method)(*arguments, **keywords))
            except Exception as error:
                channel.send(number, RefereeError(str(error)))

        async with asyncio.TaskGroup() as calls:
            while (message := await channel.receive()) and message[0] is not None:
                calls.create_task(answer(*message))
        if failure := message[1] if message else "the process that played it died":
            raise RefereeError(failure)


class WritersStore(Store):
    """A child's side. `read` and `transact` take only a module's function, or a partial of one."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._channel, self._numbers = _Channel(reader, writer), itertools.count()
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self.listeners = []
        for method in ("append", "record", "transact", "settle", "read", "select", "first"):
            setattr(self, method, partial(self._call, method))

    async def serve(self, play: Callable[..., Awaitable[str | None]]) -> None:
        """Play the writer's windows until it leaves. `play` returns why one failed, if it did."""

        async def report(arguments: Sequence[object]) -> None:
            self._channel.send(None, await play(*arguments))

        async with asyncio.TaskGroup() as tasks:
            playing = None
            while message := await self._channel.receive():
                number, body = message
                if number is None:
                    playing = tasks.create_task(report(body))
                elif not (answer := self._answers.pop(number)).done():
                    answer.set_exception(body) if isinstance(body, Exception) else answer.set_result(body)
            self._channel.close()
            if playing:
                playing.cancel()

    async def _call(self, method: str, *arguments: object, **keywords: object) -> Any:
        number = next(self._numbers)
        self._channel.send(number, method, arguments, keywords)
        answer = self._answers[number] = asyncio.get_running_loop().create_future()
        return await answer
