"""Takes bots' turns on other machines, through Temporal. It needs the `temporal` extra."""

from referee.core.errors import InputError

try:
    import temporalio  # noqa: F401
except ImportError:
    raise InputError(
        "workers need the `temporal` extra; in the checkout: pip install '.[temporal]'"
    ) from None

from referee.workers.dispatch import dispatch_to_workers
from referee.workers.worker import work

__all__ = ["dispatch_to_workers", "work"]
