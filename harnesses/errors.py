"""This package's one error. What goes wrong within a turn is an `Answer`, not an exception."""


class HarnessError(ValueError):
    """A harness or a setup cannot be used. The message says why, and how to fix it."""
