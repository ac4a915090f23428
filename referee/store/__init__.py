"""The DuckDB store: its tables, its one writer, the record log, and all of the referee's SQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from referee.store.damage import StoreError
    from referee.store.schema import connect
    from referee.store.writer import Store

__all__ = ["Store", "StoreError", "connect"]

_MODULES = {"Store": "writer", "StoreError": "damage", "connect": "schema"}


def __getattr__(name: str) -> Any:
    """Each name is imported when first used, so that a command which needs no DuckDB starts quickly."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
