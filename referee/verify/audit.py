"""What a verification found: what it checked, and each failure by name."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import duckdb

from chain.proofs.inputs import PoolLogs
from chain.values import Block
from referee.core.text import clean
from referee.store.damage import is_damage
from reports.proved import CLOSE, Proved, total

Source: TypeAlias = Literal["home", "dataset", "export"]
FillCheck: TypeAlias = Literal["proved", "simulated", "mined", "pool_logs", "block_hash", "none"]


@dataclass(frozen=True, slots=True)
class Failure:
    subject: str
    """Such as `run w1-r2`, `window w1` or `record 7`."""
    message: str


@dataclass(frozen=True, slots=True)
class Rechecked:
    """The strongest check that a node allowed for one fill or closing mark."""

    order_id: str
    """For a closing mark, the run's id."""
    block: int
    check: FillCheck
    ok: bool | None
    """None if nothing could be checked."""
    note: str | None = None


@dataclass(frozen=True, slots=True)
class Stamped:
    """When a freeze, a close, or a decision that had an order sent was first stamped."""

    what: Literal["freeze", "decision", "close"]
    subject: str
    """The test, the run or the window."""
    turn: int | None
    time: str | None
    """None for a decision that has no stamp."""
    delay_s: float | None
    """After the test's first opening, the first landing block, or the close. None on the virtual clock."""
    landing_proved: bool | None = None
    """For a decision: whether its landing blocks' times are from proofs, and not the operator's word."""


class Passed(NamedTuple):
    """What a store held when it passed. Only stamps can be added to a window after its seal."""

    head: str
    stamp_counts: dict[str, int]


@dataclass(slots=True)
class Audit:
    source: Source
    path: str
    only_run: str | None = None
    """An export holds the rows of this run alone."""
    failures: list[Failure] = field(default_factory=list)
    checked: Counter[str] = field(default_factory=Counter)
    unsealed: list[str] = field(default_factory=list)
    """Windows that have not ended, and so have no digests yet."""
    head: str | None = None
    anchor: int | None = None
    """The record that has the digest saved earlier."""
    unanchored: list[str] = field(default_factory=list)
    """Windows that were sealed after that record, so that the saved digest does not cover them."""
    fills: list[Rechecked] | None = None
    closing_marks: list[Rechecked] | None = None
    grades: dict[str, Proved] = field(default_factory=dict)
    """By run: what has a proof."""
    proved: dict[tuple[str, str], list[PoolLogs]] = field(default_factory=dict)
    """By the run and the subject of each proof that holds: the events that it took on trust."""
    landing_times: dict[str, int] = field(default_factory=dict)
    """By order: the time that its rows give the block of its paper fill."""
    stamps: list[Stamped] = field(default_factory=list)
    authorities: set[str] = field(default_factory=set)
    """The roots that the operator stored, if no others were given."""
    authority_given: bool = False
    receipts: int = 0
    checked_before: int = 0
    """How many sealed windows passed an earlier check, and were not read this time."""
    stamp_counts: dict[str, int] = field(default_factory=dict)
    """By window or test: how many stamps the store had."""

    @property
    def ok(self) -> bool:
        return not self.failures

    @property
    def result(self) -> str:
        if self.failures:
            return "failed"
        if self.anchor is None or len(self.unanchored) == self.checked["windows"] > 0:
            return "self-consistent"
        return "partly-anchored" if self.unanchored else "anchored"

    @property
    def proof(self) -> Proved:
        """Of all runs together. A proof that does not hold counts as none."""
        marks = sum(subject == CLOSE for _, subject in self.proved)
        return total(self.grades.values())._replace(proved_fills=len(self.proved) - marks, proved_marks=marks)

    @property
    def proof_lines(self) -> list[str]:
        """A grade says nothing of the windows that were not read."""
        if not self.checked_before:
            return self.proof.lines
        heading = "Of the windows that were read this time:"
        return [heading, *self.proof.lines] if self.checked["windows"] else []

    @property
    def not_rebuilt(self) -> list[str]:
        """The fills and closing marks whose amounts neither a proof nor the node gave."""
        return [
            one.order_id
            for one in (*(self.fills or ()), *(self.closing_marks or ()))
            if one.check not in ("proved", "mined", "simulated") or (one.check == "simulated" and one.note)
        ]

    def fail(self, subject: str, message: str) -> None:
        self.failures.append(Failure(clean(subject), clean(message, 600)))

    def expect(self, subject: str, what: str, found: object, expected: object, because: str) -> bool:
        """Fail, with both values, unless they are equal. `because` reads as in "the ledger gives"."""
        if found != expected:
            self.fail(subject, f"{what} is {_shown(found)}; {because} {_shown(expected)}")
        return found == expected

    def expect_landing(self, run_id: str, order_id: str, block: Block) -> bool:
        """Fail unless the order's rows give the time in its block's header."""
        what, stated = f"order {order_id}: its landing block's time", self.landing_times.get(order_id)
        return stated is None or self.expect(f"run {run_id}", what, stated, block.time, "the header has")

    @contextmanager
    def reading(self, subject: str) -> Iterator[None]:
        """Turn an error from reading malformed, untrusted rows into a failure of this check alone."""
        try:
            yield
        except (
            *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
            *(RecursionError, duckdb.Error),
        ) as error:
            if self.source == "home" and is_damage(error):
                raise
            self.fail(subject, f"its rows cannot be checked: {type(error).__name__}: {error}")

    def to_json(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "result": self.result,
            "source": self.source,
            "path": self.path,
            "checked": {key: self.checked[key] for key in ("records", "windows", "runs", "fills", "marks")},
            "checked_before": self.checked_before,
            "unsealed": self.unsealed,
            "head": self.head,
            "anchor": self.anchor,
            "unanchored": self.unanchored,
            "fills": None if self.fills is None else [asdict(fill) for fill in self.fills],
            "closing_marks": self.closing_marks and [asdict(mark) for mark in self.closing_marks],
            "proof": self.proof.to_json() | {"lines": self.proof_lines},
            "not_rebuilt": self.not_rebuilt,
            "stamps": [asdict(one) for one in self.stamps],
            "authorities": sorted(self.authorities),
            "authority_given": self.authority_given,
            "receipts": self.receipts,
            "failures": [asdict(failure) for failure in self.failures],
        }


@dataclass(eq=False)
class SubjectCheck:
    """A check whose failures all have one subject, such as a run or a window."""

    audit: Audit
    subject: str

    def fail(self, message: str) -> None:
        self.audit.fail(self.subject, message)

    def expect(self, what: str, found: object, expected: object, because: str) -> bool:
        return self.audit.expect(self.subject, what, found, expected, because)


def _shown(value: object) -> str:
    return clean(value if isinstance(value, str) else json.dumps(value, default=str), 200)
