"""Paper liquidity positions on V2, V3 and hookless V4 pools."""

from chain.positions.desk import Appraisal, Desk, Estate
from chain.positions.position import Position
from chain.positions.values import Bound, PositionError, PositionWorth, Terms

__all__ = ["Appraisal", "Bound", "Desk", "Estate", "Position", "PositionError", "PositionWorth", "Terms"]
