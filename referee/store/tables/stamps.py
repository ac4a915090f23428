"""The table of timestamps. It has no `window_id`, so no digest covers it and a stamp may follow the seal."""

from datetime import datetime
from typing import Annotated, Any, Literal

from canonical import Json
from referee.store.rows import Row


class StampRow(Row, table="stamps", key="subject number"):
    """A timestamp authority's signed word (RFC 3161) that a freeze, some turns or a close existed by then."""

    subject: Annotated[str, "The window or the registered test."]
    number: Annotated[int, "Counts the subject's stamps, from 1."]
    kind: Annotated[Literal["freeze", "turns", "close"], "freeze, turns, or close, which may have turns too."]
    record: Annotated[int, "The record that froze the test, or that scheduled, opened or closed the window."]
    head: Annotated[str, "That record's digest."]
    turns: Annotated[list[Any], "For each turn: its run, its number, and the digest of its status and reply."]
    salt: Annotated[str, "Random, so that the authority cannot guess a decision from the hash that it sees."]
    time: Annotated[datetime, "The authority's time."]
    token: Annotated[Json, "The authority's `response`, and the operator's `roots` for it: DER, in base64."]
