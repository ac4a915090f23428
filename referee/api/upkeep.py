"""The daemon's regular chores: checking the store, backing it up, and telling systemd that it is not stuck.

A check or a backup is a command in a process of its own, at low priority.
"""

import asyncio
import os
import socket
from pathlib import Path
from typing import NoReturn

import structlog

from referee.api.child import end_child, start_child
from referee.core.text import clean
from referee.daemon import Referee
from referee.store import Store

FIRST_S = 5
"""The pause after the daemon starts, in which it resumes its windows."""
CHECK_EVERY_S = 24 * 3600

log = structlog.get_logger()


async def check_blocks(referee: Referee) -> NoReturn:
    await _repeat(referee, "check", CHECK_EVERY_S, "verify", "--blocks")


async def back_up(referee: Referee, folder: Path, every_s: float) -> NoReturn:
    await _repeat(referee, "backup", every_s, "backup", str(folder))


async def _repeat(referee: Referee, name: str, every_s: float, *command: str) -> NoReturn:
    """A failure is in `troubles` until the command next succeeds."""
    await asyncio.sleep(min(FIRST_S, every_s))
    while True:
        if failure := await _failure_of(*command, "--home", str(referee.home.path)):
            referee.troubles[name] = f"The last {name} of the store failed: {failure}"
            log.error(f"a {name} of the store failed", cause=failure)
        else:
            referee.troubles.pop(name, None)
        await asyncio.sleep(every_s)


async def _failure_of(*command: str) -> str | None:
    quiet = {"stdin": asyncio.subprocess.DEVNULL, "stdout": asyncio.subprocess.DEVNULL}
    try:
        child = await start_child("referee.cli", *command, **quiet, stderr=asyncio.subprocess.PIPE)
    except OSError as error:
        return str(error)
    try:
        _, said = await child.communicate()
    finally:
        await end_child(child)
    last = said.decode(errors="replace").strip().rpartition("\n")[2].removeprefix("error: ")
    return clean(last or f"it ended with status {child.returncode}", 1000) if child.returncode else None


async def report_to_systemd(store: Store) -> None:
    """The watchdog is fed only while the event loop and the store's writing thread both get work done."""
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    _notify(address, "READY=1")
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    while microseconds.isdecimal() and int(microseconds):
        await store.wait_for_writer()
        _notify(address, "WATCHDOG=1")
        await asyncio.sleep(int(microseconds) / 1e6 / 4)


def _notify(address: str, state: str) -> None:
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            sender.sendto(state.encode(), "\0" + address[1:] if address.startswith("@") else address)
    except OSError as error:
        log.warning("systemd could not be notified", cause=str(error))
