"""The DuckDB store: tables, the one writer, and the chained records."""

from referee.store.database import StoreError
from referee.store.schema import connect
from referee.store.writer import Store

__all__ = ["Store", "StoreError", "connect"]
