"""Paper liquidity positions on V2, V3 and hookless V4 pools."""

from chain.positions.position import Position
from chain.positions.simulator import Portfolio, PortfolioValue, PositionSimulator
from chain.positions.values import Bound, PositionError, PositionTerms, PositionWorth

__all__ = [
    "Bound",
    "Portfolio",
    "PortfolioValue",
    "Position",
    "PositionError",
    "PositionSimulator",
    "PositionTerms",
    "PositionWorth",
]
