"""What counts as evidence. It only reads, through a DuckDB connection to the documented tables.

Scores are here. The statistics need numpy and pydantic, so they are imported from their own modules.
"""

import aliases
from prereg.scores import RunOutcome, Status, outcomes
from prereg.stored_windows import Window, independent, windows

__all__ = ["RunOutcome", "Status", "Window", "independent", "outcomes", "windows"]

aliases.install(__name__)
