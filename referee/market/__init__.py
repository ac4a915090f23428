"""The cache of a network's pools and swaps, and what bots are shown of it."""

from referee.market.market import Market

__all__ = ["Market"]
