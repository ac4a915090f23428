"""The columns that several tables have, with their documentation."""

from datetime import datetime
from typing import Annotated

RunId = Annotated[str, "The run."]
WindowId = Annotated[str, "The window."]
OrderId = Annotated[str, "The order."]
TurnNumber = Annotated[int, "0 is the research turn; trading turns count from 1."]
Time = Annotated[datetime, "When, on the window's clock."]
