"""The played home that these tests share."""

from tests.support.record import played

__all__ = ["played"]
