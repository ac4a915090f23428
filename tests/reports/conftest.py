"""The played home, the built sites and the browser that these tests share."""

from tests.support.record import played
from tests.support.site import browser, real, varied

__all__ = ["browser", "played", "real", "varied"]
