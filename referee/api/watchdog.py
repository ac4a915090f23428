"""Tells systemd that the daemon is ready, and then that it is not stuck."""

import asyncio
import os
import socket

import structlog

from referee.store import Store

log = structlog.get_logger()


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
