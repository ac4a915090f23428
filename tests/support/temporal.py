"""A real Temporal dev server on loopback."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

from tests.support.commands import free_port, until

PROGRAM = shutil.which("temporal")


@contextmanager
def temporal_server():
    """Gives its address."""
    port = free_port()
    command = [PROGRAM, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    variables = os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}

    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(
        command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            until(answers)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()
