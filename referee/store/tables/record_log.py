"""The table of the record log."""

from datetime import datetime
from typing import Annotated

from canonical import Json
from referee.store.rows import Row


class RecordRow(Row, table="records", key="number"):
    """The record log: each record's digest covers the one before."""

    number: Annotated[int, "Its place in the log, from 1."]
    time: Annotated[datetime, "Real time, whatever a window's clock says."]
    kind: Annotated[
        str, "Such as window_scheduled, window_opened, run_closed, window_closed, void, exam, alias, freeze."
    ]
    subject: Annotated[str, "The window, run, setup, model or registered test that it is about."]
    body: Annotated[Json, "What is recorded."]
    previous: Annotated[str, "The digest of the record before; zeros for the first."]
    digest: Annotated[str, "SHA-256 of the canonical JSON of the other fields."]
