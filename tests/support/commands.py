"""Runs the `referee` command as a user would."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from referee.api.client import query
from referee.home import Home
from tests.support.forks import FORKS

REFEREE = str(Path(sys.executable).with_name("referee"))


def referee(*words, code=0, cwd=None, env=None):
    """Run a command to its end and check its exit code. With `env`, it starts a new interpreter."""
    line = [REFEREE, *map(str, words)]
    if env:
        done = subprocess.run(line, capture_output=True, text=True, timeout=300, cwd=cwd, env=env)
    else:
        done = _forked(line, cwd or os.getcwd())
    assert done.returncode == code, done.stderr + done.stdout
    assert "Traceback" not in done.stderr, done.stderr
    return done


def _forked(line, folder):
    with NamedTemporaryFile("r") as out, NamedTemporaryFile("r") as err:
        process = FORKS.Process(target=_main, args=(line, folder, dict(os.environ), out.name, err.name))
        process.start()
        try:
            process.join(300)
        finally:
            process.kill()
            process.join()
        return subprocess.CompletedProcess(line, process.exitcode, out.read(), err.read())


def _main(line, folder, variables, *outputs):
    from referee.cli import main

    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = line
    main()


def referee_json(*words, **options):
    return json.loads(referee(*words, "--json", **options).stdout)


@contextmanager
def running(*words, **options):
    """A command that keeps running, with `ready` set to the JSON that it prints once it is."""
    with subprocess.Popen(
        [REFEREE, *map(str, words), "--json"], stdout=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            lines = []
            while (line := process.stdout.readline()) and line != "}\n":
                lines.append(line)
            assert lines, f"`referee {words[0]}` ended before it was ready"
            process.ready = json.loads("".join(lines) + "}")
            yield process
        finally:
            process.terminate()


def until(condition, seconds=120):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.25)
    return found


def closed(home, window):
    """Wait for a window to close, and give its result."""
    until(lambda: query(Home(home), "progress", window=window)[0]["state"] == "closed", 300)
    return query(Home(home), "window", window=window)[0]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
