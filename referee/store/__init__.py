"""The DuckDB store: tables, the one writer, and the chained records."""

from referee.store.schema import connect
from referee.store.writer import Store, StoreError

__all__ = ["Store", "StoreError", "connect"]
