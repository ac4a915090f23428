"""How much of a score has proofs and stamps, and what is still taken on trust, in plain words."""

import json
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple, TypeAlias

from canonical import Json
from prereg.records import Connection

Grade: TypeAlias = Literal["proved", "partly-proved", "unproved", "nothing-to-prove"]

CLOSE = "close"
"""The subject of a closing mark's proof."""

_COUNTS = """
WITH chosen AS (SELECT unnest(from_json($runs, '["VARCHAR"]')) AS run_id),
made AS (SELECT run_id, subject FROM proofs SEMI JOIN chosen USING (run_id) WHERE missing IS NULL),
needed AS (
    SELECT run_id, order_id AS subject, true AS is_fill FROM fills SEMI JOIN chosen USING (run_id)
    UNION ALL
    SELECT run_id, $close, false FROM marks SEMI JOIN chosen USING (run_id)
    WHERE closing AND json_array_length(holdings) > 0
)
SELECT run_id,
    count(*) FILTER (is_fill), count(made.subject) FILTER (is_fill),
    count(*) FILTER (NOT is_fill), count(made.subject) FILTER (NOT is_fill),
    bool_or(windows.profile IS NULL AND windows.simulation IS NOT NULL)::INT,
    bool_or(coalesce(windows.rules->>'deals', 'false') != 'false')::INT
FROM chosen JOIN runs USING (run_id) JOIN windows USING (window_id)
LEFT JOIN needed USING (run_id) LEFT JOIN made USING (run_id, subject)
GROUP BY run_id
"""
_STAMPED = """
WITH chosen AS (
    SELECT run_id, window_id, registration FROM runs JOIN windows USING (window_id)
    WHERE run_id IN (SELECT unnest(from_json($runs, '["VARCHAR"]')))
),
listed AS (
    SELECT DISTINCT one[1] AS run_id, try_cast(one[2] AS BIGINT) AS turn FROM (
        SELECT unnest(from_json(turns, '[["VARCHAR"]]')) AS one FROM stamps
        WHERE subject IN (SELECT window_id FROM chosen))
)
SELECT run_id, 1, count(turns.turn), count(listed.turn),
    (window_id IN (SELECT subject FROM stamps WHERE kind = 'close'))::INT,
    coalesce(registration IN (SELECT subject FROM stamps WHERE kind = 'freeze'), false)::INT
FROM chosen LEFT JOIN turns USING (run_id) LEFT JOIN listed USING (run_id, turn)
GROUP BY run_id, window_id, registration
"""


class Proved(NamedTuple):
    """Of one run or of many. A closing mark counts only if its book held more than cash."""

    fills: int = 0
    proved_fills: int = 0
    marks: int = 0
    proved_marks: int = 0
    private_runs: int = 0
    """Runs on a private sandbox, which anyone can rebuild."""
    dealing_runs: int = 0
    """Runs whose rules allow deals, which move money with no fill."""
    runs: int = 0
    turns: int = 0
    """These two are counted only in a store that has stamps."""
    stamped_turns: int = 0
    stamped_closes: int = 0
    stamped_freezes: int = 0
    """How many of the runs have their close stamped, and the freeze of their registered test."""

    @property
    def has_stamps(self) -> bool:
        return bool(self.stamped_turns or self.stamped_closes or self.stamped_freezes)

    @property
    def grade(self) -> Grade:
        needed, proved = self.fills + self.marks, self.proved_fills + self.proved_marks
        if not needed:
            return "nothing-to-prove"
        return "proved" if proved == needed else "partly-proved" if proved else "unproved"

    @property
    def lines(self) -> list[str]:
        """What is proved, and then what is taken on trust."""
        stamped = [self._stamped()] if self.has_stamps else []
        return [self._proved(), *stamped, *(f"Taken on trust: {one}." for one in self._trusted())]

    def _proved(self) -> str:
        if self.grade == "nothing-to-prove":
            return "Nothing to prove: no order was filled."
        counts = f"{self.proved_fills:,} of {self.fills:,} fills"
        counts += f" and {self.proved_marks:,} of {self.marks:,} closing marks" * bool(self.marks)
        said = f"{self.grade.replace('-', ' ').capitalize()}: {counts} can be run again with no node."
        if self.grade != "proved" and self.private_runs:
            return f"{said} `referee verify --rpc sandbox` rebuilds the sandbox and runs them all."
        return said

    def _stamped(self) -> str:
        def of_runs(count: int) -> str:
            return f" of {count:,} of {self.runs:,} runs" * (self.runs > 1)

        parts = [f"{self.stamped_turns:,} of {self.turns:,} turns"]
        parts += [f"the close{of_runs(self.stamped_closes)}"] * bool(self.stamped_closes)
        parts += [f"the test's freeze{of_runs(self.stamped_freezes)}"] * bool(self.stamped_freezes)
        return (
            f"Stamped by a timestamp authority, and so fixed by the time of the stamp: {'; '.join(parts)}. "
            "`referee verify` says how long after its landing block each decision was stamped."
        )

    def _trusted(self) -> list[str]:
        trusted = ["which orders the bots gave and when"]
        if self.has_stamps:
            unstamped = "the turns that have no stamp, and " * (self.stamped_turns < self.turns)
            trusted = [
                f"{unstamped}that no decision was changed before its stamp, however late that came",
                "that the authority is independent, and that no other version was stamped and then discarded",
            ]
        trusted.append(
            "each order's quote, route and landing block, when standing orders fired, "
            "and which orders an outage or a refusal ended"
        )
        trusted += ["the deals, which no proof covers"] * bool(self.dealing_runs)
        if self.proved_fills or self.proved_marks:
            trusted += [
                "that the blocks and the pools' logs are the chain's own, and that the closing block is "
                "the right one, until `referee verify --rpc` has compared them",
                "the network's profile, its price of ETH, aggregators' offers and L1 data fees. "
                "A false block, log, profile or offer can give a false score",
            ]
        if self.grade in ("partly-proved", "unproved"):
            trusted.insert(0, "the amounts that have no proof, and what later trades carry over from them")
        return trusted

    def to_json(self) -> Json:
        names = ["fills", "proved_fills", "marks", "proved_marks"]
        names += ["turns", "stamped_turns", "stamped_closes", "stamped_freezes"] * self.has_stamps
        return {"grade": self.grade} | {name: getattr(self, name) for name in names}


def has_stamps(connection: Connection) -> bool:
    return bool(connection.execute("SELECT EXISTS (FROM stamps)").fetchall()[0][0])


def proved_by_run(connection: Connection, run_ids: Collection[str]) -> dict[str, Proved]:
    """What the tables hold. `referee verify` checks that each proof and stamp is sound."""
    runs, stamped = {"runs": json.dumps(list(run_ids))}, {}
    if has_stamps(connection):
        stamped = {run_id: counts for run_id, *counts in connection.execute(_STAMPED, runs).fetchall()}
    found = connection.execute(_COUNTS, runs | {"close": CLOSE}).fetchall()
    return {run_id: Proved(*counts, *stamped.get(run_id, ())) for run_id, *counts in found}


def total(parts: Iterable[Proved]) -> Proved:
    return Proved(*map(sum, zip(*parts, strict=True)))
