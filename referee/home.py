"""The folder that holds a referee's data, and the lock that gives it one writer."""

import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from referee.core.errors import InputError, RefereeError

READERS_PATIENCE_S = 120


class HeldError(RefereeError):
    """Another process is the home's writer."""


@dataclass(frozen=True, slots=True)
class Home:
    path: Path

    @classmethod
    def find(cls, given: Path | None = None) -> Self:
        """`given`, else `REFEREE_HOME`, else the user's data folder."""
        import platformdirs

        path = Path(given or os.environ.get("REFEREE_HOME") or platformdirs.user_data_path("onchain-referee"))
        path = path.expanduser().absolute()
        if path.exists() and not path.is_dir():
            raise InputError(f"{path}: is a file; `--home` takes a folder")
        return cls(path)

    @property
    def store(self) -> Path:
        return self.path / "referee.duckdb"

    @property
    def lock(self) -> Path:
        return self.path / "referee.lock"

    @property
    def address(self) -> Path:
        """Holds the writer's operator URL while it runs."""
        return self.path / "operator.url"

    @property
    def webhook_position(self) -> Path:
        """Holds the number of the last record whose head the webhook took or refused."""
        return self.path / "webhook.position"

    @property
    def recordings(self) -> Path:
        """Each recording that a window was scheduled on, named by its hash."""
        return self.path / "recordings"

    @property
    def scratch(self) -> Path:
        """Bots' private copies, and copies of the store."""
        return self.path / "scratch"

    @property
    def cache(self) -> Path:
        """Files that can be made again: the market's caches, the live site, and how far `verify` came."""
        return self.path / "cache"

    @property
    def dotenvs(self) -> tuple[Path, Path]:
        """Where keys are read from: the working folder first, then the home."""
        return Path(".env"), self.path / ".env"

    def recording(self, sha256: str) -> Path:
        return self.recordings / f"{sha256}.recording.gz"

    def token(self) -> str:
        """The operator API's secret, readable by this user alone."""
        path = self.path / "operator.token"
        if not path.exists() or not path.read_text().strip():
            with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
                file.write(secrets.token_urlsafe(32))
        return path.read_text().strip()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Take the lock as the only writer. Waits for readers, and raises HeldError if there is a writer."""
        deadline = time.monotonic() + READERS_PATIENCE_S
        with self._lock_file() as file:
            while not _try_lock(file, fcntl.LOCK_EX):
                if not _try_lock(file, fcntl.LOCK_SH):
                    raise HeldError(
                        f"{self.path}: another referee is running in this home; stop it, or change `--home`"
                    )
                fcntl.flock(file, fcntl.LOCK_UN)
                if time.monotonic() > deadline:
                    raise RefereeError(f"{self.path}: another command is still reading the store; try again")
                time.sleep(0.05)
            self.address.unlink(missing_ok=True)
            try:
                yield
            finally:
                self.address.unlink(missing_ok=True)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Keep writers out. Raises HeldError if there is one."""
        with self._lock_file() as file:
            if not _try_lock(file, fcntl.LOCK_SH):
                raise HeldError(f"{self.path}: a referee is running in this home")
            yield

    def _lock_file(self) -> IO[str]:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            return open(os.open(self.lock, os.O_RDONLY | os.O_CREAT, 0o600))
        except OSError as error:
            raise InputError(f"{self.path}: cannot be used as the home: {error.strerror}") from None


def _try_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
