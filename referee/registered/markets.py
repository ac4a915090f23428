"""A registered test's markets: those that it lists, or recordings that are yet to be made on a schedule."""

from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, field_validator

from prereg.records import iso
from prereg.registration import RecordingSchedule
from prereg.stored_windows import market_digest
from referee.core.errors import InputError
from referee.core.units import Duration
from referee.networks import SANDBOX, load_profile, locate_profile
from referee.plan import Plan
from referee.recordings import RecordingFile, recordings_among
from referee.window_file import time_with_zone


class ScheduleFile(BaseModel):
    """A registration's `recordings`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True
    )

    network: str
    start: datetime
    every: Duration | None = None
    """By default the windows' duration, which is how `referee market record` cuts a long stretch."""

    _with_zone = field_validator("start", mode="before")(time_with_zone)


def listed_terms(plan: Plan) -> dict[str, Any]:
    """What a registration says of the markets that its file lists."""
    if not plan.recordings:
        return {"markets": [market_digest(script.model_dump(mode="json")) for script in plan.markets]}
    first = plan.recordings[0]
    if len(plan.recordings) < len(plan.markets):
        raise InputError("`markets`: a test plays scripts or recordings, not both; keep one kind")
    for other in plan.recordings:
        if (other.source, other.chain_id, other.kind) != (first.source, first.chain_id, first.kind):
            raise InputError(f"`markets`: {first.path} and {other.path} are of different networks; keep one")
    for earlier, later in pairwise(sorted(plan.recordings, key=lambda recording: recording.opens_at)):
        if later.opens_at < earlier.opens_at + plan.rules.duration:
            raise InputError(
                f"`markets`: the windows on {earlier.path} and {later.path} overlap, and would count once; "
                "remove one"
            )
    source = _source_terms(first.source, first.chain_id, first.of_sandbox)
    return {"markets": [recording.sha256 for recording in plan.recordings], "masked": plan.mask} | source


def scheduled_terms(file: ScheduleFile, plan: Plan, base: Path, *, masked: bool) -> dict[str, Any]:
    """What a registration says of the recordings that it will play."""
    if not plan.virtual:
        raise InputError("`recordings` needs `network: sandbox`, on its virtual clock")
    if (network := locate_profile(file.network, base)) == SANDBOX:
        raise InputError("`recordings.network`: name the network that is to be recorded, such as `robinhood`")
    every = plan.rules.duration if file.every is None else file.every
    if every < plan.rules.duration:
        raise InputError("`recordings.every`: the windows would overlap; make it at least `duration`")
    profile = load_profile(network)
    schedule = {"chain_id": profile.chain_id, "start": file.start, "every_s": int(every.total_seconds())}
    source = _source_terms(profile.name, profile.chain_id, profile.sandbox)
    return {"recordings": schedule, "masked": masked} | source


def due_recording(schedule: RecordingSchedule, plan: Plan, places: list[Path], opened: int) -> RecordingFile:
    """The recording for the window that follows `opened` others. No other can stand in for it."""
    opens_at = schedule.opening(opened)
    if datetime.now(UTC) < (ends_at := opens_at + plan.rules.duration):
        raise InputError(f"the stretch from {iso(opens_at)} is not over; record it after {iso(ends_at)}")
    found = {
        recording.sha256: recording
        for recording in recordings_among(place for place in places if place.exists())
        if (recording.chain_id, recording.opens_at) == (schedule.chain_id, opens_at)
    }
    where = ", ".join(map(str, places))
    if not found:
        raise InputError(f"{where}: has no recording from {iso(opens_at)}; `referee market record` makes it")
    if len(found) > 1:
        raise InputError(f"{where}: has {len(found)} different recordings from {iso(opens_at)}; keep one")
    return found.popitem()[1]


def _source_terms(network: str, chain_id: int, of_sandbox: bool) -> dict[str, Any]:
    """Recordings of a sandbox are invented markets, as scripts are."""
    return {} if of_sandbox else {"network": network, "chain_id": chain_id, "market_kind": "recorded"}
