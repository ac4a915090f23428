"""`verify`: check a home, a dataset or an export."""

import json
import math
import statistics
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from referee.api.client import reading
from referee.cli.console import FullOption, HomeOption, JsonOption, answer, counting, say, table, wait_for
from referee.core.errors import InputError, RefereeError
from referee.core.text import counted
from referee.home import Home

app = typer.Typer()

_MOST_SHOWN = 50


@app.command()
def verify(
    path: Annotated[
        Path | None, typer.Argument(metavar="[PATH]", help="A run's export, a dataset or a home.")
    ] = None,
    head: Annotated[
        str | None, typer.Option(metavar="HASH", help="A head of the record log that you saved earlier.")
    ] = None,
    rpc: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NODE", help="Check fills and closing marks against a URL, a network, or `sandbox`."
        ),
    ] = None,
    recording: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH", help="For `--rpc sandbox`: a recording, or a folder, that no home keeps."
        ),
    ] = None,
    home: HomeOption = None,
    as_json: JsonOption = False,
    full: FullOption = False,
    blocks: Annotated[
        bool, typer.Option("--blocks", help="Only read every block of a home's store, to find damage.")
    ] = False,
    authority: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The root certificates of the timestamp authorities you trust."),
    ] = None,
    receipts: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="An entrant's receipts, to hold against it.")
    ] = None,
) -> None:
    """Rebuild every book from its fills, run every proof, and check the record log's digests."""
    if blocks:
        if head or rpc or recording or authority or receipts:
            raise InputError("`--blocks` checks nothing else; use it without the other options")
        answer(_check_blocks(path or home), as_json, "OK: every block of the store can be read.")
        return
    from referee import __version__
    from referee import verify as checks
    from referee.receipts import read_receipts
    from referee.stamps.tokens import read_roots
    from referee.store.damage import notice_path
    from referee.verify.audit import Passed

    roots = read_roots(authority, "`--authority`") if authority else None
    kept = [receipt for file in receipts or () for receipt in read_receipts(file)]
    if recording and not rpc:
        raise InputError("`--recording` is for rebuilding a sandbox; add `--rpc sandbox`")
    if rpc:
        from referee.verify.node import Nodes, check_fills

        nodes = Nodes(rpc, recording or (), [Home.find(home), *([Home(path)] if path else [])])
    # Only one's own home remembers a pass. Whoever made a folder that is given could have written the note.
    passed, since = None if path else Home.find(home).cache / f"verified-{__version__}", None
    if passed:
        if not (full or head or rpc or roots or kept or notice_path(Home.find(home).store).exists()):
            with suppress(OSError, ValueError, TypeError):
                last, counts = json.loads(passed.read_bytes())
                since = Passed(str(last), {subject: int(count) for subject, count in dict(counts).items()})
        with suppress(OSError):
            passed.unlink()
    checking = checks.verify(
        path or Home.find(home).path,
        reading,
        head=head,
        since=since,
        progress=counting("Checked"),
        roots=roots,
        receipts=kept,
    )
    with checking as (audit, rows):
        if rpc:
            wait_for(check_fills(rows, audit, nodes))
        answer(audit.to_json(), as_json, _in_words)
    if passed and audit.ok and audit.head and audit.source == "home":
        with suppress(OSError):  # The home may be read-only.
            passed.parent.mkdir(exist_ok=True)
            passed.write_text(json.dumps(Passed(audit.head, audit.stamp_counts)))
    if failures := audit.failures:
        first = f"{failures[0].subject}: {failures[0].message}"
        raise RefereeError(f"verification failed in {counted(len(failures), 'place')}; first, {first}")


def _check_blocks(folder: Path | None) -> dict[str, Any]:
    from referee.store.damage import notice_path, read_every_block

    home = Home.find(folder)
    if not home.store.is_file():
        raise InputError(f"{home.path}: has no store to check")
    with reading(home) as connection:
        read_every_block(connection, home.store)
    with suppress(OSError):
        notice_path(home.store).unlink()
    return {"ok": True, "path": str(home.store)}


def _in_words(audit: dict[str, Any]) -> None:
    counts = ", ".join(counted(number, name[:-1]) for name, number in audit["checked"].items())
    say(f"Checked the {audit['source']} at {audit['path']}: {counts}.")
    if earlier := audit["checked_before"]:
        say(f"Not read again: {counted(earlier, 'window')} that passed earlier. `--full` checks all.")
    if audit["fills"] is not None:
        _print_checks("Fill", "fills", audit["fills"])
        _print_checks("Closing mark", "closing marks", audit["closing_marks"])
    for failure in audit["failures"][:_MOST_SHOWN]:
        say(f"FAILED {failure['subject']}: {failure['message']}")
    if audit["failures"][_MOST_SHOWN:]:
        say(f"And {len(audit['failures']) - _MOST_SHOWN:,} more; `--json` lists all.")
    if not audit["ok"]:
        return
    for line in audit["proof"]["lines"]:
        say(line)
    if left := audit["not_rebuilt"]:
        results = counted(len(left), "result")
        say(f"The node did not work out {results} from the orders. A false amount there could pass.")
    _print_stamps(audit)
    if audit["receipts"]:
        say(f"The record agrees with {counted(audit['receipts'], 'receipt')} that the referee signed.")
    if audit["unsealed"]:
        say(f"Not ended, so not sealed: {', '.join(audit['unsealed'])}.")
    if audit["anchor"] is None:
        say("OK: self-consistent only. A log rewritten as a whole would pass too; `--head` rules that out.")
    elif audit["unanchored"]:
        later = ", ".join(audit["unanchored"])
        say(f"OK: unchanged up to your head, record {audit['anchor']}. Self-consistent only: {later}.")
    else:
        say(f"OK: unchanged up to your head, record {audit['anchor']}, which covers every sealed window.")
    if audit["head"]:
        say(f"The record log's head is {audit['head']}.")


def _print_stamps(audit: dict[str, Any]) -> None:
    if not (stamps := audit["stamps"]):
        if audit["authority_given"]:
            say("Nothing that was checked has a stamp, so no time is proved.")
        return
    since = {"freeze": "the first opening here", "decision": "its landing block", "close": "the close"}

    def when(one: dict[str, Any]) -> str:
        if (delay := one["delay_s"]) is None:
            return "no delay is known off the wall clock" if one["time"] else "not stamped"
        said = f"{abs(delay):,.1f} s {'after' if delay >= 0 else 'before'} {since[one['what']]}"
        return said + ", by the operator's word" * (one["landing_proved"] is False)

    def lateness(one: dict[str, Any]) -> float:
        return math.inf if not one["time"] else -math.inf if one["delay_s"] is None else one["delay_s"]

    shown = stamps if len(stamps) <= _MOST_SHOWN else sorted(stamps, key=lateness)[-_MOST_SHOWN:]
    rows = ([one["what"], one["subject"], one["turn"] or "", one["time"] or "", when(one)] for one in shown)
    table(("Stamp of", "Subject", "Turn", "Time", "When"), rows, numbers=[2])
    if len(shown) < len(stamps):
        say(f"Those are the {len(shown)} latest of {len(stamps):,}; `--json` lists all.")
    delays = [one["delay_s"] for one in stamps if one["what"] == "decision" and one["delay_s"] is not None]
    if delays:
        figures = f"median {statistics.median(delays):+,.1f} s, latest {max(delays):+,.1f} s"
        say(f"Decisions' stamps against their landing blocks: earliest {min(delays):+,.1f} s, {figures}.")
        say("Long after leaves time to choose the decision, and long before to choose its landing block.")
    if audit["authority_given"]:
        say("Every stamp is from an authority that you gave.")
    for root in audit["authorities"]:
        say(f"The operator chose the authority's root, {root}. `--authority` checks against your own copy.")


def _print_checks(heading: str, noun: str, fills: list[dict[str, Any]]) -> None:
    results = {True: "ok", False: "FAILED", None: "not checked"}
    if fills:
        rows = (
            [one["order_id"], one["block"], one["check"], results[one["ok"]], one["note"] or ""]
            for one in fills
        )
        table((heading, "Block", "Check", "Result", "Note"), rows, numbers=[1])
    kinds = (f"{number} {check}" for check, number in Counter(one["check"] for one in fills).items())
    say(f"Against the node, {noun}: {', '.join(kinds) or 'none'}.")
