"""Starts and ends the daemon's child processes that read the store."""

import asyncio
import os
import sys
import threading
import time
from contextlib import suppress
from typing import Any

_PROGRAM = "from referee.api.child import end_with; end_with({parent}); from {module} import main; main()"


async def start_child(module: str, *arguments: str, **streams: Any) -> asyncio.subprocess.Process:
    """Run a module's `main` at low priority, in a process group that a terminal's Ctrl-C does not reach."""
    program = _PROGRAM.format(parent=os.getpid(), module=module)
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-c", program, *arguments, process_group=0, **streams
    )
    with suppress(OSError):  # It may have ended already.
        os.setpriority(os.PRIO_PROCESS, child.pid, os.getpriority(os.PRIO_PROCESS, 0) + 5)
    return child


async def end_child(child: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        child.kill()
    await child.communicate()


def end_with(parent: int) -> None:
    """Exit once the daemon has gone. A reader that outlived it would keep the next daemon waiting."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
