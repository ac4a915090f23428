"""Finds a registered test in a store, and compares it with its file. Nothing here writes."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from duckdb import DuckDBPyConnection

from canonical import Json
from prereg import verdict_text
from prereg.pilot import pilot
from prereg.registration import Registration, changes
from prereg.scores import outcomes
from prereg.sizing import Sizing, expense, sizings
from prereg.summaries import Kept, Summaries
from prereg.verdict import Verdict, hindsight, verdicts_of_summaries
from referee.core.errors import InputError
from referee.core.rules import Rules
from referee.core.text import clean
from referee.estimate import estimate_cost
from referee.registered.corrections import corrected
from referee.registered.file import Draft, date_problem, read_draft
from referee.store.rows import select
from referee.store.tables import RegistrationRow


@dataclass(frozen=True, slots=True)
class KnownTest:
    """A test's public verdict, with what only the operator has: its file's place and its secret."""

    verdict: Verdict
    private: RegistrationRow

    @property
    def sha256(self) -> str:
        return self.verdict.test.sha256

    def draft(self, path: Path | None = None) -> Draft:
        test = self.verdict.test
        return read_draft(path or Path(self.private.path), test.frozen.seed_commitment, test.current)

    def differences(self, draft: Draft) -> list[str]:
        """What the authors have changed. A hash that a correction changed is no difference."""
        return [str(one) for one in changes(corrected(self.verdict.test.current, draft), draft.registration)]


def known_tests(connection: DuckDBPyConnection, kept: Kept | None = None) -> list[KnownTest]:
    private = {row.test_sha256: row for row in select(connection, RegistrationRow)}
    verdicts = verdicts_of_summaries(Summaries(connection, kept))
    return [KnownTest(verdict, private[verdict.test.sha256]) for verdict in verdicts]


def absolute(name: str) -> str:
    """A test's name as a referee in another folder must be given it."""
    is_hash = re.fullmatch("[0-9a-fA-F]{4,64}", name)
    return name.lower() if is_hash and not os.path.isfile(name) else os.path.realpath(name)


def find(connection: DuckDBPyConnection, name: str, kept: Kept | None = None) -> KnownTest:
    """By the start of its hash, or the newest frozen from a file."""
    name, known = absolute(name), known_tests(connection, kept)
    found = [one for one in known if one.sha256.startswith(name)]
    if len(found) > 1:
        raise InputError(f"{len(found)} tests begin with {name}; give more of the hash")
    for one in found or reversed([one for one in known if one.private.path == name]):
        return one
    if os.path.isfile(name):
        raise InputError(f"{name}: is not frozen in this home; run `referee prereg freeze` on it first")
    raise InputError(f"there is no test or file {clean(name, 300)}; see `referee prereg list`")


def unfinished_from(known: Sequence[KnownTest], path: Path) -> KnownTest | None:
    """The test that still reads this file."""
    reading = (one for one in known if one.private.path == os.path.realpath(path))
    return next((one for one in reading if one.verdict.test.ending is None), None)


def report(known: KnownTest) -> Json:
    """The verdict, with how the file now differs from what is registered."""
    try:
        differences = known.differences(known.draft())
    except InputError as error:
        differences = [] if known.verdict.test.ending else str(error).splitlines()
    return verdict_text.to_json(known.verdict) | {"file_changes": differences}


def _sizings(registration: Registration, earlier: Sequence[Verdict]) -> list[Sizing]:
    return sizings(registration, earlier, turns=Rules.model_validate(registration.rules).turns)


def refusals(registration: Registration, earlier: Sequence[Verdict]) -> list[str]:
    """Why a valid registration still cannot be frozen."""
    found = [date_problem(registration), *(sizing.refusal for sizing in _sizings(registration, earlier))]
    return [reason for reason in found if reason]


def check(known: Sequence[KnownTest], path: Path, pilots: DuckDBPyConnection | None = None) -> Json:
    """A file's defaults, power and cost, also by the windows in `pilots`. If frozen, how it has changed."""
    frozen = unfinished_from(known, path)
    draft = frozen.draft(path) if frozen else read_draft(path)
    registration = draft.registration
    earlier = [one.verdict for one in (known[: known.index(frozen)] if frozen else known)]
    runs = outcomes(pilots) if pilots else []
    return {
        "registration": registration.to_json(),
        "planned": {"windows": registration.windows, **expense(registration, registration.windows)},
        "likely_cost": estimate_cost(draft.plan) | {"windows": registration.windows},
        "hypotheses": [
            sizing.to_json() | {"pilot": pilot(sizing, pilots, runs) if pilots else None}
            for sizing in _sizings(registration, earlier)
        ],
        "refusals": [] if frozen else refusals(registration, earlier),
        "hindsight": hindsight(
            registration, frozen.verdict.test.freeze.time if frozen else datetime.now(UTC)
        ),
        "frozen_as": frozen.sha256 if frozen else None,
        "file_changes": frozen.differences(draft) if frozen else [],
    }
