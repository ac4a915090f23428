"""`market record`: turns a stretch of a network, or saved logs, into recordings."""

from collections import Counter
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chain.values import time_text
from referee.cli.console import JsonOption, answer, note, say, table, wait_for
from referee.core.errors import InputError, as_input_error
from referee.core.text import clean

if TYPE_CHECKING:
    from chain.recording.series import WrittenRecording

app = typer.Typer(help="Record real markets, to play windows on.", no_args_is_help=True)


@app.command()
def record(
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The recording. For several windows, the folder for them.")
    ],
    network: Annotated[str | None, typer.Option(help="A name or a profile's path.")] = None,
    logs: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Saved logs, instead of a network.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="TIME",
            help="The first window's opening: 2026-09-07T12:00Z, or `3h ago`.",
        ),
    ] = None,
    duration: Annotated[
        str | None, typer.Option(help="The whole stretch. Default: one window, or all of the saved logs.")
    ] = None,
    window: Annotated[
        str | None, typer.Option(help="Each recording's length. Default: 1h, or a shorter --duration.")
    ] = None,
    gas_gwei: Annotated[
        str | None, typer.Option(metavar="NUMBER", help="With --logs: the gas price, which logs do not show.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Record a stretch of a market, one file a window. The same command resumes it."""
    if (network is None) == (logs is None):
        raise InputError("give either --network or --logs")
    opening = None if start is None else _time(start)
    total_s, window_s = _seconds("--duration", duration), _seconds("--window", window)
    window_s = window_s or min(3600, total_s or 3600)
    if total_s and total_s % window_s:
        raise InputError("`--duration` must be a whole number of windows; change it, or give --window")
    count = total_s and total_s // window_s
    if logs is not None:
        written = _from_logs(logs, _wei(gas_gwei), out, opening, count, window_s)
    elif opening is None:
        raise InputError("`--from` is needed with --network, as in --from '3h ago'")
    elif gas_gwei is not None:
        raise InputError("`--gas-gwei` goes with --logs; a network's own gas price is recorded")
    else:
        written = _from_network(network or "", out, opening, count or 1, window_s)

    async def described() -> list[dict[str, Any]]:
        return [_describe(one) async for one in written]

    recordings = wait_for(described(), to_resume="the same command resumes, if --from is a date and time")
    answer({"out": str(out), "recordings": recordings}, as_json, _in_words)


async def _from_logs(
    path: Path, base_fee_wei: int | None, out: Path, start: int | None, count: int | None, window_s: int
) -> AsyncIterator["WrittenRecording"]:
    from chain.recording.model import HISTORY_S, RecordingError
    from chain.recording.saved import SavedLogs
    from chain.recording.series import cut, write_windows

    with as_input_error(RecordingError):
        saved = SavedLogs(path, base_fee_wei)
        if start is None:
            # The first whole minute with a full history, if the logs leave room for one.
            start = -(-(saved.first_time + HISTORY_S) // 60) * 60
            if start + (count or 1) * window_s > saved.last_time:
                start = saved.first_time
        windows = cut(out, start, count or max(1, (saved.last_time - start) // window_s), window_s)
        saved.check_covers(windows[0].start, windows[-1].end)
        async for one in write_windows(windows, saved.chain_id, saved.recording, reuse=False):
            yield one


async def _from_network(
    name: str, out: Path, start: int, count: int, window_s: int
) -> AsyncIterator["WrittenRecording"]:
    from chain.network import Network
    from chain.recording import Recording, RecordingError
    from chain.recording.recorder import Recorder
    from chain.recording.series import cut, write_windows
    from referee.networks import SANDBOX, load_profile, locate_profile

    if (located := locate_profile(name, Path())) == SANDBOX:
        raise InputError("a private sandbox has no past; give the profile that `referee sandbox` prints")
    profile = load_profile(located)
    with as_input_error(RecordingError):
        windows = cut(out, start, count, window_s)
        kept_logs = windows[0].path.with_name(f".{windows[0].path.name}.logs")
        async with Network(profile) as network:
            recorder = await Recorder.up_to(
                network, windows[-1].end, kept_logs, lambda step: note(f"  {step}")
            )

            async def announced(opening: int, end: int) -> Recording:
                number = (opening - start) // window_s + 1
                note(f"Recording window {number} of {count}, from {time_text(opening)}")
                return await recorder.recording(opening, end)

            async for one in write_windows(windows, profile.chain_id, announced, reuse=True):
                yield one
            recorder.cache.remove()


def _describe(written: "WrittenRecording") -> dict[str, Any]:
    market = written.header.market
    return {
        "path": str(written.path),
        "hash": written.header.hash,
        "already_there": written.kept,
        "bytes": written.path.stat().st_size,
        "start": time_text(market.start),
        "end": time_text(market.end),
        "source": market.source.model_dump(),
        "events": written.header.event_count,
        "pools": len(market.pools),
        "tokens": len(market.tokens),
        "unknown_tokens": sum(not token.known for token in market.tokens),
        "flagged_pools": dict(Counter(one.caveat for one in market.pools if one.caveat)),
        "has_gas_price": bool(market.base_fees_wei),
    }


def _in_words(made: dict[str, Any]) -> None:
    recordings = made["recordings"]
    rows = [
        (
            one["start"],
            f"{one['source']['first_block']}-{one['source']['last_block']}",
            *(f"{one[key]:,}" for key in ("events", "pools", "tokens", "unknown_tokens")),
            f"{-(-one['bytes'] // 1000):,}",
            one["hash"][:12],
        )
        for one in recordings
    ]
    headers = ("Opens", "Blocks", "Events", "Pools", "Tokens", "Unknown", "kB", "Hash")
    table(headers, rows, numbers=range(2, 7))
    say()
    if any(one["unknown_tokens"] for one in recordings):
        say("Unknown: nothing showed their taxes or sale in the window. Their fills are flagged.")
    for caveat, count in sum((Counter(one["flagged_pools"]) for one in recordings), Counter[str]()).items():
        say(f"Fills in a token are flagged where {caveat}. Such pools: {count:,}.")
    if not all(one["has_gas_price"] for one in recordings):
        say("The logs give no gas price, so windows pay the sandbox's. Give --gas-gwei for a real one.")
    say(f"To play: referee run --market {made['out']}")


def _time(text: str) -> int:
    from referee.window_file import time_with_zone

    if (text := text.strip()).lower().endswith("ago"):
        return (int(datetime.now(UTC).timestamp()) - (_seconds("--from", text[:-3]) or 0)) // 60 * 60
    with as_input_error(ValueError, OverflowError, about="`--from`"):
        time = time_with_zone(text)
    if not isinstance(time, datetime) or not 2015 <= time.year < 3000:
        raise InputError(f"`--from`: no network has blocks of {clean(text, 60)}")
    return int(time.timestamp())


def _seconds(option: str, text: str | None) -> int | None:
    from referee.core.units import option_duration

    return None if text is None else int(option_duration(option, text).total_seconds())


def _wei(gwei: str | None) -> int | None:
    from referee.core.units import parse_number

    with as_input_error(ValueError, about="`--gas-gwei`"):
        return None if gwei is None else int(parse_number(gwei) * 10**9)
