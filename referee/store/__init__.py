"""The DuckDB store: tables, the one writer, and the record log."""

from typing import TYPE_CHECKING, Any

from referee.store.database import StoreError
from referee.store.schema import connect

if TYPE_CHECKING:
    from referee.store.writer import Store

__all__ = ["Store", "StoreError", "connect"]


def __getattr__(name: str) -> Any:
    """The writer is imported when first named: it would slow the start of every command that only reads."""
    if name != "Store":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from referee.store.writer import Store

    return Store
