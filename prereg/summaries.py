"""Computes something from each window's runs, and keeps it for as long as the window cannot differ.

Whatever sums up a long history reads these summaries, and so reads the runs of new windows only.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property
from typing import Protocol, TypeVar

import msgspec

from prereg.records import Connection
from prereg.registry import CORRECTION, DEVIATION, FREEZE
from prereg.scores import RunOutcome, listed_outcomes
from prereg.stored_windows import Window, windows

_Summary = TypeVar("_Summary")
_WINDOWS_A_READ = 50

# A sealed window gets no more rows. Only these records and stamps can change what is computed from it.
_KEYS = """
WITH later AS (
    SELECT subject, digest FROM records WHERE kind IN ('window_closed', 'void', 'alias') OR kind IN $of_tests
    UNION ALL
    SELECT subject, count(*)::VARCHAR FROM stamps GROUP BY 1
), subjects AS (
    SELECT window_id, unnest([window_id, registration]) AS subject FROM windows
    UNION ALL
    SELECT window_id, run_id FROM runs
    UNION ALL
    SELECT DISTINCT window_id, model FROM runs JOIN setups USING (setup_id)
)
SELECT window_id, sha256(window_id || to_json(list([subject, digest] ORDER BY subject, digest)))
FROM subjects JOIN later USING (subject)
WHERE window_id IN (SELECT subject FROM records WHERE kind = 'window_closed') GROUP BY 1
"""
_TRIED = """
SELECT count(DISTINCT setup_id) FROM runs JOIN windows USING (window_id) SEMI JOIN openings USING (window_id)
WHERE role = 'bot' AND purpose = 'window'
"""


class Kept(Protocol):
    """Where summaries are kept, by their kind. A dictionary will do."""

    def get(self, name: str, /) -> bytes | None: ...
    def __setitem__(self, name: str, content: bytes, /) -> None: ...


class Summaries:
    """The windows of one consistent view of a store. What is `kept` must come from this same code.

    About `most_runs` of the runs that are read for one kind of summary stay in memory for the other kinds.
    """

    def __init__(self, connection: Connection, kept: Kept | None = None, most_runs: int = 0) -> None:
        self._most_runs = most_runs
        self.connection, self._kept = connection, {} if kept is None else kept
        self._runs: dict[str, list[RunOutcome]] = {}

    @cached_property
    def windows(self) -> dict[str, Window]:
        """Those that have runs, in the order in which they were scheduled."""
        entered = set(self.connection.execute("SELECT DISTINCT window_id FROM runs").fetchall())
        return {one.window_id: one for one in windows(self.connection) if (one.window_id,) in entered}

    @cached_property
    def keys(self) -> dict[str, str]:
        """For each sealed window, a digest that changes whenever its runs' outcomes or proofs may."""
        found = self.connection.execute(_KEYS, {"of_tests": [FREEZE, DEVIATION, CORRECTION]})
        return dict(found.fetchall())

    @cached_property
    def setups_tried(self) -> int:
        """What `standings.setups_tried` gives for all runs."""
        return int(self.connection.execute(_TRIED).fetchall()[0][0])

    def read(self, window_ids: Collection[str]) -> dict[str, list[RunOutcome]]:
        """These windows' runs."""
        found, due = defaultdict(list), [one for one in window_ids if one not in self._runs]
        for run in listed_outcomes(self.connection, due) if due else ():
            found[run.window_id].append(run)
        return {one: self._runs.get(one) or found[one] for one in window_ids}

    def runs_of(self, window_ids: Collection[str]) -> dict[str, list[RunOutcome]]:
        """The same, and they stay in memory for the next caller."""
        self._runs |= (found := self.read(window_ids))
        return found

    def of(
        self,
        name: str,
        kind: type[_Summary],
        summarise: Callable[[Sequence[Sequence[RunOutcome]]], Iterable[_Summary]],
        window_ids: Iterable[str] | None = None,
        given: object = None,
    ) -> dict[str, _Summary]:
        """A summary of each of these windows, or of all.

        `summarise` gets several windows' runs, and gives one summary for each window from that window alone.
        A summary holds only named tuples and what JSON can hold. `given` is anything else that it depends on.
        """
        listed = list(self.windows if window_ids is None else window_ids)
        salt = hashlib.sha256(repr(given).encode()).hexdigest()[:8]
        keys = {one: (self.keys[one] + salt).encode() for one in listed if one in self.keys}
        lines = (self._kept.get(name) or b"").split(b"\n")
        before = dict(zip(lines[::2], lines[1::2], strict=False))
        texts = {one: before[key] for one, key in keys.items() if key in before}
        due = [one for one in listed if one not in texts]
        for start in range(0, len(due), _WINDOWS_A_READ):
            read = self.runs_of if sum(map(len, self._runs.values())) < self._most_runs else self.read
            batch = read(due[start : start + _WINDOWS_A_READ])
            for one, summary in zip(batch, summarise(list(batch.values())), strict=True):
                text = json.dumps(summary, separators=(",", ":"), ensure_ascii=False)
                texts[one] = text.encode(errors="replace")
        if before.keys() != set(keys.values()):
            self._kept[name] = b"\n".join(line for one, key in keys.items() for line in (key, texts[one]))
        # New summaries are parsed too, so that they cannot differ from kept ones.
        decode = msgspec.json.Decoder(kind).decode  # It makes named tuples three times as fast as pydantic.
        return {one: decode(texts[one]) for one in listed}
