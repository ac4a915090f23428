"""What counts as evidence. It only reads, through a DuckDB connection to the documented tables.

Scores are here. The statistics need numpy and pydantic, so they are imported from their own modules.
"""

from prereg.outcomes import Outcome, Status, outcomes
from prereg.windows import Window, independent, windows

__all__ = ["Outcome", "Status", "Window", "independent", "outcomes", "windows"]
