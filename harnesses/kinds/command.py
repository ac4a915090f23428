"""Takes a `command` bot's turn: one turn on stdin, one decision on stdout."""

import asyncio
import errno
import hashlib
import json
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from canonical import Json
from harnesses.errors import HarnessError
from harnesses.kinds.confinement import SHOW, Confinement
from harnesses.kinds.process import Launcher, ProcessResult, run_process
from harnesses.manifest import Harness, Setup
from harnesses.pricing import at_least
from harnesses.protocol import Answer, Grant, Tools
from harnesses.reading import read_answer
from harnesses.usage import reported_calls

PROVIDER_OUTAGE_EXIT = 75
"""EX_TEMPFAIL: how a bot with a model says that the model's provider was down."""

_NAMED_EXITS = {
    76: ("truncated", "The model's answer was cut off."),
    77: ("step_limit", "The model ran out of steps before it decided."),
    78: ("context_limit", "The conversation outgrew the model's context window."),
    79: ("refused", "The model, or its provider's filter, refused to answer."),
}
_HOST_FAULTS = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC)


class _ModelWords(BaseModel):
    """What a bot may print in place of a decision, to have the referee read its model's words."""

    model_config = ConfigDict(extra="forbid")

    text: str
    usage: Any = None
    total_cost_usd: Decimal = Field(default=Decimal(0), ge=0, le=10**6)


class CommandRunner:
    """Runs each bot in its run's private copy of the harness's files, which lasts from turn to turn.

    An isolated bot cannot see the `private` paths, nor another run's copy.
    """

    def __init__(self, workdir: Path, environment: Mapping[str, str], private: Sequence[Path] = ()) -> None:
        self._workdir = workdir.absolute()
        self._environment = environment
        self._private = [self._workdir, *(path.absolute() for path in private)]
        self._launcher, self._runs = Launcher(), set[str]()

    async def take(self, setup: Setup, turn: Json, grant: Grant, tools: Tools) -> Answer:
        folder = self._folder(grant.run)
        self._runs.add(grant.run)
        try:
            confinement = Confinement.read(self._environment)
            # A window that is resumed has had no checks, and its bots must not run unconfined or be blamed.
            if confinement.isolate:
                await asyncio.to_thread(self.check, setup.harness)
            if not folder.exists():
                await asyncio.to_thread(_copy, setup.harness, folder)
        except HarnessError as error:
            return _host_fault(str(error))
        except OSError as error:
            return _host_fault(error.strerror)
        try:
            finished = await run_process(
                confinement.command(setup.harness.manifest.command or (), folder, self._private),
                json.dumps(turn).encode() + b"\n",
                folder=folder / "files",
                environment=self._variables(setup, grant, folder, confinement),
                seconds=grant.seconds,
                memory_mb=confinement.memory_mb,
                file_mb=confinement.file_mb,
                launcher=self._launcher,
            )
        except OSError as error:
            if error.errno in _HOST_FAULTS:
                return _host_fault(error.strerror)
            return Answer(status="bot_error", error="crashed", message=f"It did not start: {error.strerror}.")
        return _answer(finished, setup, grant, confinement)

    def check(self, harness: Harness) -> None:
        """Raise HarnessError if one of the harness's programs is missing, or a setting cannot be kept."""
        manifest, confinement = harness.manifest, Confinement.read(self._environment)
        confinement.check()
        self._passed_on(harness)
        for program in [*(manifest.command or ())[:1], *(manifest.needs_programs or ())]:
            own = os.path.normpath(program) in harness.files
            in_folder = "/" in program and not os.path.isabs(program)
            if not (own if in_folder else shutil.which(program, path=self._path())):
                mend = f"write it as ./{program}" if own else "install it, or mend the harness"
                raise HarnessError(f"the program {program!r} was not found; {mend}")
            seen = shutil.which(program, path=self._path(confinement))
            if not (in_folder or (seen and confinement.shows(seen))):
                found = Path(seen or shutil.which(program, path=self._path()) or program)
                folders = " and ".join(sorted({str(found.parent), str(found.resolve().parent)}))
                raise HarnessError(f"`isolate` hides the program {program!r}; add {folders} to {SHOW}")

    def release(self, run: str) -> None:
        """Delete a finished run's copy."""
        shutil.rmtree(self._folder(run), ignore_errors=True)
        self._runs.discard(run)
        if not self._runs:
            self.close()

    def close(self) -> None:
        """End the process that starts bots. Another turn would start it again."""
        self._launcher.close()

    def _folder(self, run: str) -> Path:
        return self._workdir / hashlib.sha256(run.encode()).hexdigest()[:24]

    def _path(self, confinement: Confinement | None = None) -> str:
        # Our own Python's folder goes last in PATH, so that `python3` is always found.
        given = self._environment.get("PATH", os.defpath).split(os.pathsep)
        folders = [*given, os.path.dirname(sys.executable)]
        return os.pathsep.join(filter(confinement.shows, folders) if confinement else folders)

    def _variables(
        self, setup: Setup, grant: Grant, folder: Path, confinement: Confinement
    ) -> dict[str, str]:
        variables = {
            "PATH": self._path(confinement),
            "HOME": str(folder / "home"),
            "TMPDIR": str(folder / "tmp"),
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "PYTHONUTF8": "1",
            "PYTHONHASHSEED": "0",
            "REFEREE_SEED": str(grant.seed),
            "REFEREE_SECONDS": f"{grant.seconds:.3f}",
            "REFEREE_TOOL_CALLS": str(grant.limits.tool_calls),
            "REFEREE_SETTINGS": json.dumps(setup.settings),
        }
        if setup.model:
            variables["REFEREE_MODEL"] = setup.model
        if grant.tools_url:
            variables["REFEREE_TOOLS_URL"] = grant.tools_url
            variables["REFEREE_MCP_URL"] = f"{grant.tools_url}/mcp"
            variables["REFEREE_TOKEN"] = grant.token
        return variables | self._passed_on(setup.harness)

    def _passed_on(self, harness: Harness) -> dict[str, str]:
        asked = harness.manifest.env or ()
        return {name: self._environment[name] for name in asked if name in self._environment}


def _copy(harness: Harness, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place, so that a crash never leaves half a harness to run.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, "run")
        for name in ("files", "home", "tmp"):
            (draft / name).mkdir(parents=True)
        for path, content in harness.files.items():
            file = draft / "files" / path
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
            file.chmod(0o700)  # The hash does not cover modes, so they must not matter.
        # dotenv libraries search upward, and would otherwise find the operator's keys.
        (draft / ".env").touch()
        draft.chmod(0o700)
        draft.rename(folder)


def _host_fault(cause: str | None) -> Answer:
    message = f"The referee's machine could not start the bot: {cause}."
    return Answer(status="provider_outage", error="host_fault", message=message)


def _answer(finished: ProcessResult, setup: Setup, grant: Grant, confinement: Confinement) -> Answer:
    reply = finished.stdout.decode("utf-8-sig", errors="replace")
    answer = Answer(
        status="answered",
        reply=reply,
        log=finished.stderr.decode(errors="replace"),
        model_calls=reported_calls(reply, setup.model, grant.prices),
    )
    if setup.uses_model:
        answer = _read_words(answer)
    if finished.end == "too_large":
        cut = answer.model_copy(update={"reply": reply[:10_000]})
        return cut.as_bot_error("too_large", "The answer was longer than 1 MB.")
    if finished.end == "timeout":
        return answer.as_bot_error("timeout", f"It had not finished after {grant.seconds:.0f} s.")
    if finished.end == "memory_limit":
        return answer.as_bot_error("memory_limit", f"It used more than {confinement.memory_mb} MB of memory.")
    # A shell, and bubblewrap, give a child's death by a signal as 128 plus its number.
    if finished.code in (-signal.SIGXFSZ, 128 + signal.SIGXFSZ):
        return answer.as_bot_error("file_limit", f"It wrote a file of more than {confinement.file_mb} MB.")
    last_words = "".join(answer.log.strip().splitlines()[-1:])
    said = f": {last_words}" if last_words else "."
    if finished.code == PROVIDER_OUTAGE_EXIT and setup.uses_model:
        return answer.as_outage("unavailable", f"The bot reported an outage of its provider{said}")
    if finished.code in _NAMED_EXITS and setup.uses_model:
        return answer.as_bot_error(*_NAMED_EXITS[finished.code])
    if finished.code:
        how = f"exited with {finished.code}" if finished.code > 0 else f"died of signal {-finished.code}"
        return answer.as_bot_error("crashed", f"It {how}{said}")
    return answer


def _read_words(answer: Answer) -> Answer:
    try:
        words = _ModelWords.model_validate(json.loads(answer.reply))
    except (ValueError, RecursionError):
        return answer
    reading, (*earlier, last) = read_answer(words.text), answer.model_calls
    rest_usd = words.total_cost_usd - sum(call.cost_usd or 0 for call in earlier)
    last = at_least(last, rest_usd).model_copy(update={"unwrapped": reading.unwrapped or None})
    if (count := len(reading.decisions)) > 1:
        answer = answer.as_bot_error("two_decisions", f"The answer held {count} decisions; give one.")
    reply = reading.reply if count < 2 else words.text
    return answer.model_copy(update={"reply": reply, "model_calls": [*earlier, last]})
