"""The referee's errors, by whose fault they are."""

from collections.abc import Iterator
from contextlib import contextmanager


class RefereeError(Exception):
    """A check or a run failed. The command exits with 1."""


class InputError(RefereeError):
    """The operator's input is wrong; the message says why and how to fix it. The command exits with 2."""


class BotError(Exception):
    """A bot's answer cannot be used. It loses its turn and is told why."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class RefusalError(Exception):
    """One order breaks a rule. It costs nothing, and the bot is told why."""


@contextmanager
def as_input_error(*kinds: type[Exception], about: object = None) -> Iterator[None]:
    """Raise these errors as InputError. `about` names the option, key or file that is at fault."""
    try:
        yield
    except kinds as error:
        raise InputError(f"{about}: {error}" if about else str(error)) from None
