"""The one error that reports raise."""


class ReportError(ValueError):
    """What was asked for does not exist. The message says how to fix that."""
