"""Prints a window's result: each setup's copies beside the random traders and holding ETH."""

from fractions import Fraction
from statistics import mean, median
from typing import Any

from canonical import Json
from prereg.markets import SELF_DEALING, UNKNOWN_BEHAVIOUR
from prereg.scores import IMPACT_FLAGS, MAY_BE_UNDONE
from referee.cli.console import say, table
from referee.core.replies import WindowResult, WindowSummary

_FLAGS = {
    "late": "LATE: the closing block's state was lost, so the books were marked later. It is unranked.",
    "no_control": "NO CONTROL: no random trader traded, so there is no luck to compare with.",
    "void": "VOID: this window does not count.",
}
_KINDS = {
    "live": "",
    "recorded": " (RECORDED: a real market of the past, acted out on the sandbox)",
    "invented": " (SANDBOX: not a real market)",
    "shared": " (SHARED: the runs trade in one sandbox market)",
}


def place_of(window: WindowSummary) -> str:
    """The window's network, with the kind of its market."""
    edge = f", planted edge: {window['planted_edge']}" * bool(window["planted_edge"])
    return f"{window['network']}{', masked' * window['masked']}{edge}{_KINDS[window['market_kind']]}"


def print_window(window: WindowResult) -> None:
    place = place_of(window)
    say(
        f"Window {window['window']} on {place}: {window['state']}"
        + f": {window['reason']}" * bool(window["reason"])
    )
    if window["stake_wei"] is None:
        say(f"Planned for {window['planned_at']}, with {len(window['runs'])} runs.")
        return
    seed = f", seed {window['seed']}" if window["seed"] else ""
    stake = int(window["stake_wei"]) / 10**18
    say(f"{window['duration']} from {window['opens_at']}, stake {stake:.6f} ETH{seed}")
    say()
    if window["state"] == "running":
        _print_open(window, int(window["stake_wei"]))
    else:
        _print_ended(window)
    say()
    for flag in window["flags"]:
        say(_FLAGS[flag])
    if flagged := sum(UNKNOWN_BEHAVIOUR in run["flags"] for run in window["runs"]):
        say(
            f"UNKNOWN BEHAVIOUR: {flagged} of {len(window['runs'])} runs traded a token that may not "
            "trade as it really did. Their scores may be wrong. The window's incidents give the causes."
        )
    if flagged := sum(SELF_DEALING in run["flags"] for run in window["runs"]):
        say(
            f"SELF-DEALING: {flagged} of {len(window['runs'])} runs have a gain that a bot's author could "
            "have arranged. They are no evidence of profit. The window's incidents give the causes."
        )
    _print_setbacks(window)
    for incident in window["incidents"][-5:]:
        say(f"Incident at {incident['time']}: {incident['message']}")
    for text in window["notes"]:
        if " error: " in text or " outage: " in text:
            say(f"Last turn: {text}")
    if not window["sandbox"] and window["proof"]:
        say(f"Proofs of the bots' scores. {window['proof'][0]}")
    if bots := [run["run"] for run in window["runs"] if run["role"] == "bot"]:
        say(f"`referee show {bots[0]}` gives a run turn by turn.")
    say("One window is an anecdote: copies and random traders show how far luck reaches.")


def _print_setbacks(window: WindowResult) -> None:
    """A daemon of an earlier release does not count them."""
    for name, runs in by_name(window["runs"], "bot").items():
        if refused := [run for run in runs if run.get("refusals")]:
            count, first = sum(run["refusals"] for run in refused), refused[0]
            orders = f"{count} order{'s' * (count != 1)}"
            say(f"{name}: {orders} refused, first in r{first['position']}: {first['first_refusal']}")
        if stuck := [f"r{run['position']}" for run in runs if run.get("unsold_stops")]:
            say(f"{name}: a stop or take-profit could not sell, in {', '.join(stuck)}.")


def _print_ended(window: WindowResult) -> None:
    lines = ("score", "every_fill_score", "after_compute_score")
    rows: list[list[object]] = []
    for runs in by_name(window["runs"], "bot").values():
        for run in runs:
            scores = [
                _percent(run[line], "unvalued" if run["score"] is None else "unpriced") for line in lines
            ]
            cost = "unpriced" if run["compute_usd"] is None else f"${float(run['compute_usd']):.4f}"
            errors = f" ({run['error_turns']} errors)" * bool(run["error_turns"])
            status = run["status"].replace("_", " ") + errors
            status += ", unknown behaviour" * (UNKNOWN_BEHAVIOUR in run["flags"])
            status += "".join(f", {flag.replace('_', ' ')}" for flag in IMPACT_FLAGS if flag in run["flags"])
            if MAY_BE_UNDONE in run["flags"]:
                status += f" ({int(run['undoable_wei']) / int(run['stake_wei']):.2%})"
            status += ", self-dealing flag" * (SELF_DEALING in run["flags"])
            rows.append(
                [
                    run["name"] * (run["copy"] == 1),
                    f"r{run['position']}",
                    *scores,
                    cost,
                    run["trades"],
                    run.get("refusals", ""),
                    status,
                ]
            )
        if len(runs) > 1:
            means = (_whole([run[line] for run in runs], mean) for line in lines)
            rows.append(["", "mean", *(_percent(one, "") for one in means)])
    for runs in by_name(window["runs"], "random").values():
        for label, pick in (("best", max), ("median", median), ("worst", min)):
            spread = (_percent(_whole([run[line] for run in runs], pick), "unvalued") for line in lines)
            rows.append([f"{len(runs)} random traders" * (label == "best"), label, *spread])
    rows.append(["hold ETH", "", *["+0.00%"] * len(lines)])
    headers = ("Setup", "Run", "Score", "Every fill", "After compute", "Compute", "Trades")
    table((*headers, "Refused", "Status"), rows, numbers=range(2, 8))


def _print_open(window: WindowResult, stake_wei: int) -> None:
    def score(run: Json) -> Fraction | None:
        return None if run["marked_wei"] is None else Fraction(int(run["marked_wei"]), stake_wei) - 1

    rows: list[list[object]] = [
        [
            run["name"],
            f"r{run['position']}",
            _percent(score(run), "unvalued"),
            run["trades"],
            run.get("refusals", ""),
        ]
        for runs in by_name(window["runs"], "bot").values()
        for run in runs
    ]
    for runs in by_name(window["runs"], "random").values():
        middle = _percent(_whole([score(run) for run in runs], median), "unvalued")
        rows.append([f"{len(runs)} random traders", "median", middle, sum(run["trades"] for run in runs)])
    headers = ("Setup", "Run", "At the last mark", "Trades", "Refused")
    table(headers, [*rows, ["hold ETH", "", "+0.00%"]], numbers=(2, 3, 4))


def by_name(runs: list[Json], role: str) -> dict[str, list[Json]]:
    groups: dict[str, list[Json]] = {}
    for run in runs:
        if run["role"] == role:
            groups.setdefault(run["name"], []).append(run)
    return groups


def _whole(scores: list[Any], pick: Any) -> Fraction | None:
    """A summary of all the scores, or None if any is unknown. Leaving one out would bias the summary."""
    return None if None in scores else Fraction(pick([Fraction(score) for score in scores]))


def _percent(score: str | Fraction | None, unknown: str) -> str:
    return unknown if score is None else f"{float(Fraction(score)):+.2%}"
