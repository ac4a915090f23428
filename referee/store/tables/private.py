"""The tables that only the operator has. They are never exported."""

from datetime import datetime
from typing import Annotated

from canonical import Json
from referee.store.rows import Row


class PlanRow(Row, table="plans", key="series_id", public=False):
    """What the operator asked for, kept to resume and repeat windows. Holds local paths: never exported."""

    series_id: Annotated[str, "The id of the series' first window."]
    plan: Annotated[Json, "The window file, with its harnesses read in."]


class RegistrationRow(Row, table="registrations", key="test_sha256 number", public=False):
    """The private side of each registered test. The registration is in its `freeze` record."""

    test_sha256: Annotated[str, "The frozen hash."]
    number: Annotated[int, "Counts the places that its file has had, from 1."]
    path: Annotated[str, "The file, which is read again before each window."]
    secret: Annotated[str, "What its windows' seeds derive from. Published when the test ends."]


class InvitationRow(Row, table="invitations", key="code_sha256", public=False):
    """Each code that lets one entrant bind a key. Never exported."""

    code_sha256: Annotated[str, "The code itself is not kept."]
    note: Annotated[str, "The operator's reminder of whom it is for."]
    created_at: Annotated[datetime, "Real time."]
    expires_at: Annotated[datetime, "It cannot be used after this."]
