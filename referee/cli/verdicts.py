"""Prints a registration's check and a test's verdict."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from decimal import ROUND_UP, Decimal

from canonical import Json
from prereg.power import HORIZON
from referee.cli.console import say, table
from referee.core.units import format_duration
from referee.estimate import describe_cost

_MISSING = {
    "lost": "lost or stopped",
    "no_quote": "with no closing quote",
    "no_snapshot": "with no closing snapshot",
    "unpriced": "unpriced",
    "no_control": "in windows with no control",
}
_PILOT_DOUBTS = (
    "A range in brackets holds the middle 80% of the answers from resampled pilots. It cannot show a rare "
    "loss that the pilot did not meet. A bot that was chosen for its pilot will do worse than it did there. "
    "Scaling adds the edge and little risk, so it is too hopeful for a bot that held little of its stake."
)


def print_check(found: Json) -> None:
    terms, planned = found["registration"], found["planned"]
    every = format_duration(timedelta(seconds=terms["every_s"]))
    say(terms["title"])
    lasting = terms["rules"]["duration"]
    say(f"On {terms['network']}: at most {planned['windows']:,} windows of {lasting}, one every {every}.")
    clock = " (of virtual time)" * terms["virtual"]
    say(f"Days: {planned['days']:,.1f}{clock}. Model bill, at most: {_dollars(planned['most_usd'])}.")
    for line in describe_cost(found["likely_cost"]):
        say(line)
    say(f"Alpha {terms['alpha']}; stops {terms['stop'].replace('_', ' ')}.")
    for name, setup in terms["setups"].items():
        model = f", {setup['model']}" if setup["model"] else ""
        say(f"{name}: {setup['copies']} copies of harness {setup['harness_sha256'][:12]}{model}.")
    say(f"Random traders: {terms['random_traders']}.")
    if found["hindsight"]:
        say(f"The result will be exploratory, because {found['hindsight']}. See `recordings` in the manual.")
    for one in found["hypotheses"]:
        say()
        remarks = ["exploratory"] * one["exploratory"] + [f"try {one['attempt']}"] * (one["attempt"] > 1)
        say(f"{one['id']}: {one['claim']}" + f" ({', '.join(remarks)})" * bool(remarks))
        say(f"If its edge is {100 * one['edge']:+g}% a window:")
        rows = [
            [
                power["shape"].replace("_", " "),
                f"{power['chance']:.0%}",
                _windows(power["windows_needed"]),
                *_expense(power),
            ]
            for power in one["power"]
        ]
        headers = ("Returns", f"Power in {planned['windows']:,}", "Windows for 80%", "Days", "Bill, at most")
        table(headers, rows, numbers=range(1, 5))
        if one["pilot"]:
            _print_pilot(one, headers)
    say()
    if any(one["pilot"] and one["pilot"]["power"] for one in found["hypotheses"]):
        say(_PILOT_DOUBTS)
    say("The named shapes of returns are invented, not market data. `--json` shows every default.")
    if found["frozen_as"]:
        say(f"Frozen as {found['frozen_as']}.")


def _print_pilot(one: Json, headers: Sequence[str]) -> None:
    pilot, lead = one["pilot"], one["pilot"]["lead"]
    say()
    if not pilot["power"]:
        say(
            f"No pilot: it needs {pilot['fewest']} closed windows of the same setups, kind of market, "
            f"duration, turns and stake, and this home has {pilot['windows']}. See `referee run`."
        )
        return
    say(
        f"In a pilot of {pilot['windows']:,} windows its lead was {_signed(lead['mean'])} a window "
        f"(95% interval {_signed(lead['low'])} to {_signed(lead['high'])}):"
    )
    names = {"as_played": "as in the pilot", "with_edge": f"scaled to {100 * one['edge']:+g}%"}
    rows = [
        [
            names[power["returns"]],
            "{:.0%} ({:.0%} to {:.0%})".format(power["chance"], *power["chance_range"]),
            "{} ({} to {})".format(*map(_windows, (power["windows_needed"], *power["windows_range"]))),
            *_expense(power),
        ]
        for power in pilot["power"]
    ]
    table(headers, rows, numbers=range(1, 5))


def _windows(needed: int | None) -> str:
    return f"over {HORIZON:,}" if needed is None else f"{needed:,}"


def _expense(power: Json) -> list[str]:
    return [f"{power['days']:,.1f}", _dollars(power["most_usd"])] if power["windows_needed"] else ["", ""]


def print_verdict(found: Json) -> None:
    say(found["sentence"])
    say()
    say(found["title"])
    say(f"On {found['network']}, frozen {found['frozen_at']} as {found['test']}")
    for one in found["hypotheses"]:
        say()
        say(f"{one['id']}: {one['claim'] if one['sentence'] == found['sentence'] else one['sentence']}")
        _print_hypothesis(one, found)
    for one in found["original"] or ():
        say()
        outcome = "passes" if one["passes"] else "does not pass"
        say(f"As frozen, over the windows played as frozen, {one['id']} {outcome}: {one['claim']}")
        _print_hypothesis(one, found)
    for one in found["corrected"] or ():
        say()
        outcome = "passes" if one["passes"] else "does not pass"
        say(f"Under the corrected method, {one['id']} {outcome}, with adjusted p {one['adjusted_p']:.3g}.")
    say()
    for line in _account(found):
        say(line)


def _print_hypothesis(one: Json, found: Json) -> None:
    account = found["windows"]
    say(f"Null: {one['null']}")
    if not one["windows"]:
        return
    if account["counted"] == one["windows"]:
        clock = ", on the virtual clock" * account["virtual_clock"]
        say(f"Dates: {account['first_opened']} to {account['last_closed']}{clock}.")
    ways = {
        "All windows": one,
        "Without voids": one["without_voids"],
        "Without self-dealing": one["without_self_dealing"],
    }
    both, bound = [part for part in ways.values() if part], f"({100 - 100 * found['alpha']:g}%, uncorrected)"
    rows = [
        ["Windows", *(part["windows"] for part in both)],
        *(_picks_rows(both, bound) if one["question"] == "picks_well" else _returns_rows(one, both, bound)),
        ["p", *(f"{part['p']:.3g}" for part in both)],
        [f"Adjusted p (passes at {found['alpha']:g})", f"{one['adjusted_p']:.3g}"],
    ]
    table(["Figure", *(name for name, part in ways.items() if part)], rows, numbers=(1, 2, 3))
    say()
    sides = [
        [
            side["name"],
            f"{side['valued']}/{side['runs']}",
            "unpriced"
            if side["valued"] and side["mean_after_compute"] is None
            else _signed(side["mean_after_compute"]),
            f"{side['no_trade_share']:.0%}",
            f"{side['outage_share']:.0%}",
            ", ".join(side["served_models"]),
        ]
        for side in one["sides"]
    ]
    headers = ("Side", "Runs valued", "Mean after compute", "No trade", "Outage turns", "Served models")
    table(headers, [*sides, ["holding ETH", "", _signed(0)]], numbers=range(1, 5))
    if one["missing"]:
        missing = ", ".join(f"{count} {_MISSING[cause]}" for cause, count in one["missing"].items())
        say(f"Counted against the claim, of {one['runs']} runs: {missing}.")
    if one["attempt"] > 1:
        say(f"This is try {one['attempt']} at the claim.")
    for caution in one.get("cautions", ()):
        say(caution)


def _returns_rows(one: Json, ways: list[Json], bound: str) -> list[list[str]]:
    money = one["question"] == "makes_money"
    show = _signed if money else _win_share
    return [
        [f"Mean {'return after compute' if money else 'win share'}", *(show(way["mean"]) for way in ways)],
        ["Median", *(show(way["median"]) for way in ways)],
        [f"Lower bound {bound}", *(show(way["lower_bound"]) for way in ways)],
        *([] if money else [["Difference in mean return", *(_signed(way["lead"]) for way in ways)]]),
        *([["Own mean return", *(_signed(way["own_mean"]) for way in ways)]] * (one["own_mean"] is not None)),
        ["Noise floor", *("unknown" if way["floor"] is None else f"{way['floor']:.2%}" for way in ways)],
    ]


def _picks_rows(ways: list[Json], bound: str) -> list[list[str]]:
    figures = {
        "Mean rise a turn, before costs": "mean",
        f"Lower bound of the rise {bound}": "lower_bound",
        "Mean lead over the listed tokens": "lead",
        f"Lower bound of the lead {bound}": "lead_lower_bound",
        "Mean return a window, after trading costs": "money",
    }
    return [
        [
            "Turns with scored holdings",
            *(f"{way['held_intervals']:,} of {way['intervals']:,}" for way in ways),
        ],
        ["Mean share of the stake held", *(f"{way['share_held'] or 0:.1%}" for way in ways)],
        *([label, *(_signed(way[key]) for way in ways)] for label, key in figures.items()),
    ]


def _account(found: Json) -> Iterator[str]:
    account = found["windows"]
    counts = {
        "unfinished": len(account["unfinished"]),
        **{key: len(account[key]) for key in ("skipped", "stopped", "void", "late")},
        "missed while none was scheduled": account["missed_openings"],
        "ignored as outside the test": account["ignored"],
    }
    others = "".join(f"; {count} {what}" for what, count in counts.items() if count)
    yield f"Windows: {account['counted']} counted, of at most {account['planned']}{others}."
    for key in ("skipped", "stopped", "void"):
        yield from (f"- {one['window']} was {key}: {one['reason']}" for one in account[key])
    for label, key in (("Bots' runs", "bot_runs"), ("Random traders' runs", "random_runs")):
        if account[key]:
            statuses = ", ".join(f"{n} {status.replace('_', ' ')}" for status, n in account[key].items())
            yield f"{label}: {statuses}."
    yield f"Setups ever tried here: {found['setups_tried']}."
    yield f"Earlier tests on this network: {found['earlier_tests']}."
    if len(account["referees"]) > 1:
        yield f"The referee changed during the test: {', '.join(account['referees'])}."
    yield f"Deviations: {len(found['deviations']) or 'none'}. Pauses: {len(found['pauses']) or 'none'}."
    for one in found["deviations"]:
        yield f"- {one['time']}, by {one['author']}, windows seen {one['windows_seen']}: {one['reason']}"
        yield from (f"-- {change}" for change in one["changes"])
    for one in found["corrections"]:
        yield f"The referee was corrected {one['time']}, windows seen {one['windows_seen']}: {one['reason']}"
        yield from (f"- {change}" for change in one["changes"])
    yield from (f"Fault: {fault}." for fault in found["faults"])
    yield from (f"PAUSED: {reason}" for reason in found["paused"])
    changed = (change for change in found["file_changes"] if change not in found["paused"])
    yield from (f"FILES DIFFER from what is registered: {change}" for change in changed)
    if found["ended_at"]:
        yield f"Ended {found['ended_at']}: {found['end_reason']}"
        yield f"The secret behind its seeds: {found['secret']}"


def _signed(share: float | None) -> str:
    return "none" if share is None else f"{share:+.2%}"


def _win_share(score: float | None) -> str:
    return "none" if score is None else f"{(1 + score) / 2:.1%}"


def _dollars(amount: str | None) -> str:
    return "no cap" if amount is None else f"${Decimal(amount).quantize(Decimal('0.01'), ROUND_UP):,}"
