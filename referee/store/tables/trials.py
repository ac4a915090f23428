"""The tables that only trials have."""

from typing import Annotated, Any

from canonical import Json
from referee.store.rows import Row
from referee.store.tables.columns import RunId, TurnNumber, WindowId


class TrialRow(Row, table="trials", key="window_id"):
    """Which trial a window is, and what it is judged by. Points are not stored: a schedule gives them."""

    window_id: WindowId
    scenario: Annotated[str, "The scenario's name."]
    version: Annotated[int, "The scenario's version. Versions are never mixed."]
    scenario_sha256: Annotated[str, "Covers the version's briefs, caps, rules, markets and verifiers."]
    summary: Annotated[str, "The scenario in a sentence, for readers. The bot was not shown it."]
    season: Annotated[str, "The name from which the variants' seed derives."]
    variant: Annotated[int, "1 to 5."]
    sitting: Annotated[int, "Shared by the replicates of one `trial run`. A later one has a higher number."]
    replicate: Annotated[int, "Its place in the sitting, from 1."]
    replicates: Annotated[int, "How many the sitting was to have."]
    briefs: Annotated[list[str], "What the bot was told, for each turn."]
    steps: Annotated[int, "The most model calls in one turn."]
    tokens: Annotated[int, "The most model tokens in one turn."]
    notes_only: Annotated[
        bool, "Between turns the bot kept its book and notes: no results, history or files."
    ]
    pushes: Annotated[int | None, "The most pushes, if the bot had only the entrants' API; else null."]
    graded: Annotated[bool, "False if the verifiers are only reported."]
    verifiers: Annotated[list[Any], "Each one's name, tier, role and conditions, with the variant's values."]
    rent: Annotated[Json | None, "The `wei` to give `to` a character in each turn, to keep notes."] = None
    schedule: Annotated[str | None, "The newest shipped schedule when it was played. Null means 1."] = None


class PushRow(Row, table="pushes", key="run_id number"):
    """Each time that a trial's bot stopped early and was told to go on."""

    run_id: RunId
    number: Annotated[int, "Counts the run's pushes, from 1."]
    turn: TurnNumber
    told: Annotated[Json, "What the bot was given."]
