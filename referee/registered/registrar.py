"""Writes a registered test's freeze, deviations and abandonment into the record log."""

import asyncio
import os
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

from canonical import Json
from prereg import registry, verdict_text
from prereg.registration import MATERIAL, commitment, document_sha256
from referee.core.errors import InputError
from referee.core.text import clean, given_reason
from referee.daemon import Referee
from referee.registered.corrections import CORRECTIONS, corrected
from referee.registered.file import read_draft
from referee.registered.lookup import KnownTest, find, known_tests, refusals, unfinished_from
from referee.store.tables import RegistrationRow

_LOCKS: WeakKeyDictionary[Referee, defaultdict[str, asyncio.Lock]] = WeakKeyDictionary()
_SUMMARIES: WeakKeyDictionary[Referee, dict[str, bytes]] = WeakKeyDictionary()
"""What each sealed window adds to its test's verdict, so that a referee reads its runs only once."""


def _lock(referee: Referee, name: str) -> asyncio.Lock:
    return _LOCKS.setdefault(referee, defaultdict(asyncio.Lock))[name]


@asynccontextmanager
async def holding(referee: Referee, sha256: str) -> AsyncIterator[KnownTest]:
    """Lock a test against other changes, and yield it with any new correction recorded."""
    async with _lock(referee, sha256):
        known = await look_up(referee, sha256)
        if not known.verdict.test.ending and (body := await asyncio.to_thread(_correction, known)):
            await referee.store.record(registry.CORRECTION, sha256, body)
            known = await look_up(referee, sha256)
        yield known


async def look_up(referee: Referee, name: str) -> KnownTest:
    return await referee.store.read(find, name, _SUMMARIES.setdefault(referee, {}))


async def _known(referee: Referee) -> list[KnownTest]:
    return await referee.store.read(known_tests, _SUMMARIES.setdefault(referee, {}))


async def freeze_test(referee: Referee, file: str) -> Json:
    """Freezing a file again, unchanged, gives the test that is still reading it."""
    path, secret = Path(os.path.realpath(file)), secrets.token_hex(32)
    async with _lock(referee, "freeze"):
        known = await _known(referee)
        if frozen := unfinished_from(known, path):
            if differences := frozen.differences(await asyncio.to_thread(frozen.draft)):
                name = frozen.sha256[:12]
                mend = f"Undo that, or run `referee prereg deviate {name}` or `referee prereg abandon {name}`"
                raise InputError(
                    "\n".join([f"{path}: is frozen as {name}, and since then:", *differences, mend])
                )
            return verdict_text.to_json(frozen.verdict) | {"new": False}
        registration = (await asyncio.to_thread(read_draft, path, commitment(secret))).registration
        if reasons := refusals(registration, [one.verdict for one in known]):
            raise InputError("\n".join(f"{path}: {reason}" for reason in reasons))
        document = registration.to_json()
        sha256 = document_sha256(document)
        private = RegistrationRow(test_sha256=sha256, number=1, path=str(path), secret=secret)
        body = {"registration": document, "corrections": list(CORRECTIONS)}
        await referee.store.record(registry.FREEZE, sha256, body, private)
    return await _standing(referee, sha256) | {"new": True}


async def deviate_test(
    referee: Referee,
    test: str,
    reason: str,
    author: str | None = None,
    affects: str | None = None,
    file: str | None = None,
) -> Json:
    """Record a deviation. Whatever the file now says differently is part of it, and holds from here on."""
    if affects is not None and (affects := affects.strip().lower()) not in MATERIAL:
        raise InputError(f"`--affects`: expected one of {', '.join(MATERIAL)}, got {clean(affects)!r}")
    async with holding(referee, (await look_up(referee, test)).sha256) as known:
        standing, moved = known.verdict.test, []
        if file is not None:
            path = Path(os.path.realpath(file))
            other = unfinished_from(await _known(referee), path)
            if other and other.sha256 != known.sha256:
                raise InputError(f"{path}: is the file of test {other.sha256[:12]}; give this one its own")
            moved.append(replace(known.private, number=known.private.number + 1, path=str(path)))
            known = replace(known, private=moved[0])
        body = {
            "author": clean(author or "", 200) or ", ".join(standing.current.authors) or "not stated",
            "reason": given_reason(reason),
            "windows_seen": len(known.verdict.sample.opened),
            "affects": affects,
            "registration": None if standing.ending else await asyncio.to_thread(_amendment, known),
        }
        await referee.store.record(registry.DEVIATION, known.sha256, body, *moved)
    return await _standing(referee, known.sha256)


async def abandon_test(referee: Referee, test: str, reason: str) -> Json:
    """End a test without a verdict. It stays listed, and counts as an attempt at its claims."""
    async with holding(referee, (await look_up(referee, test)).sha256) as known:
        # Otherwise an author could abandon a test to avoid an unwelcome verdict.
        if known.verdict.test.ending or (known.verdict.over and not known.verdict.faults):
            raise InputError(f"test {known.sha256[:12]} has ended already; see `referee prereg verdict`")
        for window in known.verdict.sample.unfinished:
            raise InputError(
                f"window {window.window_id} is unfinished, and abandoning reveals its seed; "
                f"let it close, or run `referee window stop {window.window_id}`"
            )
        await end(referee, known, registry.ABANDONED, given_reason(reason))
    return await _standing(referee, known.sha256)


async def end(referee: Referee, known: KnownTest, kind: str, reason: str) -> None:
    """Close a test to further windows, and reveal the secret behind its seeds."""
    await referee.store.record(kind, known.sha256, {"reason": reason, "secret": known.private.secret})


def _correction(known: KnownTest) -> Json | None:
    """The record of the corrections that a running test has none of, if there are any."""
    test = known.verdict.test
    names, amended = [name for name in CORRECTIONS if name not in test.corrections_known], test.current
    with suppress(InputError):  # A file that cannot be read pauses the test when its next window is due.
        amended = corrected(test.current, known.draft())
    if not names and amended == test.current:
        return None
    return {
        "author": "the referee",
        "reason": " ".join(CORRECTIONS[name] for name in names) or "A correction changed these hashes.",
        "corrections": names,
        "windows_seen": len(known.verdict.sample.opened),
        "registration": None if amended == test.current else amended.to_json(),
    }


def _amendment(known: KnownTest) -> Json | None:
    draft, frozen = known.draft(), known.verdict.test.frozen
    amended, opened = draft.registration, len(known.verdict.sample.opened)
    if (amended.chain_id, amended.kind) != (frozen.chain_id, frozen.kind):
        raise InputError(
            f"{known.private.path}: a test keeps its `network` and its kind of market; "
            "abandon it and freeze another"
        )
    if amended.windows < opened:
        raise InputError(
            f"{known.private.path}: `windows`: {opened} have opened already, and all of them count"
        )
    return amended.to_json() if known.differences(draft) else None


async def _standing(referee: Referee, sha256: str) -> Json:
    return verdict_text.to_json((await look_up(referee, sha256)).verdict)
