"""Finds the node for each window, and checks the window's fills and closing marks against it."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path

from duckdb import DuckDBPyConnection

from chain.errors import ChainError
from chain.network import Network
from chain.profiles import Profile
from chain.sandbox import Sandbox
from referee.core.errors import InputError
from referee.core.rules import Rules
from referee.core.text import clean
from referee.home import Home
from referee.market import Market
from referee.networks import SANDBOX, load_profile, locate_profile
from referee.recordings import RecordingFile, recordings_among
from referee.store.rows import first, select
from referee.store.tables import ClosingRow, FillRow, OpeningRow, RunRow, WindowRow
from referee.verify.audit import Audit, Rechecked
from referee.verify.mined import mark_again, mine_again
from referee.verify.rechecks import NodeCheck
from referee.verify.seals import marked_at
from referee.window.mined import SentFills
from referee.window.rebuilding import MarkToRebuild, ToRebuild, stored_results
from referee.window.script import mask_of, private_market

Advance = Callable[[datetime], Awaitable[None]]
"""Brings a node up to the block of a fill or a mark, given its time."""


class Nodes:
    """What `--rpc` named: `sandbox`, for private sandboxes; and a URL or a profile, for other windows."""

    def __init__(
        self, named: Sequence[str], recordings: Sequence[Path] = (), homes: Sequence[Home] = ()
    ) -> None:
        """A window's recording is looked for in `recordings`, files or folders, and then in `homes`."""
        self._given = {one.sha256: Path(one.path) for one in recordings_among(recordings)}
        self._homes = homes
        self.sandbox = any(name.lower() == SANDBOX for name in named)
        others = [name for name in named if name.lower() != SANDBOX]
        if others[1:]:
            raise InputError("give `--rpc` one URL or network, with or without `sandbox`")
        self.url = others[0] if others and "://" in others[0] else None
        if self.url and not self.url.lower().startswith(("http://", "https://")):
            raise InputError("`--rpc` takes an http or https URL, a network's name, a profile, or `sandbox`")
        # A home that is being verified may be a stranger's, so only the first, the operator's own, is read.
        dotenvs = homes[0].dotenvs if homes else [Path(".env")]
        self.profile = (
            load_profile(locate_profile(others[0], Path()), dotenvs) if others and not self.url else None
        )

    def refusal(self, window: WindowRow) -> str | None:
        """Why none of them serves this window."""
        if window.profile is None:
            return None if self.sandbox else "a private sandbox; add `--rpc sandbox`"
        if self.url or (self.profile and self.profile.chain_id == window.profile["chain_id"]):
            return None
        return f"on {window.network}; give `--rpc` a node of that network"

    def _recording_path(self, sha256: str) -> Path:
        # The hash is untrusted text, so it becomes part of a path only if it has the form of a hash.
        kept = [home.recording(sha256) for home in self._homes if re.fullmatch("[0-9a-f]{64}", sha256)]
        for path in filter(None, (self._given.get(sha256), *kept)):
            if path.is_file():
                return path
        raise InputError(f"played on the recording {clean(sha256[:12])}; give its file with `--recording`")

    def check_recording(self, window: WindowRow, audit: Audit) -> None:
        """A window must say of its recording what the file says, since that decides how it counts."""
        if window.recording is None:
            return
        file = RecordingFile.read(self._recording_path(window.recording["sha256"]))
        shared = window.market_kind == "shared" and window.rules.get("fills") == "mined"
        expected = {
            "recording": file.public(),
            "market_kind": "shared" if shared else file.kind,
            "network": file.network,
        }
        for key, value in expected.items():
            audit.expect(
                f"window {window.window_id}", f"`{key}`", getattr(window, key), value, "its file gives"
            )

    @asynccontextmanager
    async def open(self, window: WindowRow) -> AsyncIterator[tuple[Network, Advance]]:
        if window.profile is not None:
            # A stored profile is untrusted. Only its addresses are used, never its URLs or variable names.
            profile = self.profile or Profile.model_validate(window.profile).with_rpc(urls=[self.url])

            async def stay(time: datetime) -> None:
                """Do nothing: an outside node does not need to be advanced."""

            async with Network(profile) as network:
                yield network, stay
            return
        async with self.sandbox_of(window) as sandbox, Network(sandbox.profile) as network:
            yield network, lambda time: sandbox.advance(min(int(time.timestamp()), _latest(window)))

    def sandbox_of(self, window: WindowRow) -> Sandbox:
        """The window's private sandbox, before its opening."""
        version, opens_at = window.sandbox_version or 1, int(window.planned_at.timestamp())
        market = private_market(window, self._recording_path)
        return Sandbox(market, opens_at, version=version, mask=mask_of(window))


def _latest(window: WindowRow) -> int:
    """A Unix time after all of a window's fills. A forged time must not have a sandbox mine without end."""
    rules = Rules.model_validate(window.rules)
    return int((window.planned_at + 2 * (rules.duration + rules.research_time)).timestamp())


async def check_fills(connection: DuckDBPyConnection, audit: Audit, nodes: Nodes) -> None:
    """Checks closing marks too."""
    audit.fills, audit.closing_marks = [], []
    for window in select(connection, WindowRow):
        with audit.reading(f"window {window.window_id}"):
            await _check_window(connection, audit, nodes, window, audit.fills, audit.closing_marks)
    if audit.fills and all(fill.ok is None for fill in audit.fills):
        audit.fail("the node", f"no fill could be checked against it: {audit.fills[0].note}")


async def _check_window(
    connection: DuckDBPyConnection,
    audit: Audit,
    nodes: Nodes,
    window: WindowRow,
    done: list[Rechecked],
    marks_done: list[Rechecked],
) -> None:
    fills = select(connection, FillRow, window_id=window.window_id)
    fills.sort(key=lambda fill: (fill.block, fill.run_id, fill.number))
    runs = {run.run_id: run for run in select(connection, RunRow, window_id=window.window_id)}
    wallets, rules = {run.run_id: run.wallet for run in runs.values()}, Rules.model_validate(window.rules)
    results: dict[tuple[str, str], ToRebuild] = {}
    for run_id in sorted(runs if rules.deals and not audit.only_run else {fill.run_id for fill in fills}):
        with audit.reading(f"run {run_id}"):
            results |= {(run_id, one.subject): one for one in stored_results(connection, runs[run_id], rules)}
    marks = [one for one in results.values() if isinstance(one, MarkToRebuild)]
    first_fill, first_mark, refusal = len(done), len(marks_done), nodes.refusal(window)
    if window.market_kind == "shared" and audit.only_run:
        refusal = "its chain holds the other runs' fills too; verify the dataset or the home"
    if fills and not refusal:
        try:
            nodes.check_recording(window, audit)
            if rules.fills == "mined":
                sent, latest = SentFills(connection, window.window_id), _latest(window)
                async with nodes.sandbox_of(window) as sandbox:
                    done += [one async for one in mine_again(sandbox, sent, wallets, latest, audit)]
                    marks_done += [one async for one in mark_again(sandbox, marks, latest, audit)]
                return
            async with nodes.open(window) as (network, advance), Market(network) as market:
                check = NodeCheck(network, market, audit, window)
                for fill in fills:
                    await advance(fill.time)
                    result = results.get((fill.run_id, fill.order_id))
                    done.append(await check.fill(fill, wallets[fill.run_id], result))
                opening = first(connection, OpeningRow, window_id=window.window_id)
                closes_at = marked_at(opening, first(connection, ClosingRow, window_id=window.window_id))
                for mark in marks:
                    await advance(closes_at or mark.row.time)
                    marks_done.append(await check.mark(mark, closes_at))
        except (ChainError, InputError) as error:
            refusal = str(error)
    done += [
        Rechecked(one.order_id, one.block, "none", None, refusal) for one in fills[len(done) - first_fill :]
    ]
    left = (one.row for one in marks[len(marks_done) - first_mark :])
    marks_done += [Rechecked(row.run_id, row.block or 0, "none", None, refusal) for row in left]
