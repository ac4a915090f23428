"""Prints trials' scores and their board."""

from canonical import Json
from referee.cli.console import say, table
from reports.trials import text


def print_sittings(found: Json) -> None:
    rows = [
        [
            *(run[key] for key in ("name", "scenario", "variant")),
            text.reward(run),
            text.dollars(run["profit_usd"]),
            text.bill(run),
            run["run"],
            ", ".join(_of_note(run)),
        ]
        for run in found["runs"]
    ]
    headers = "Setup", "Scenario", "Variant", "Reward", "Profit", "Compute", "Run", "Core missed, or (did)"
    table(headers, rows, numbers=range(2, 6))
    say()
    say("Played on a sandbox. `referee trial show RUN` says why; `referee trial board` ranks the setups.")


def print_run(run: Json) -> None:
    say(
        f"{run['name']} in {run['scenario']} version {run['version']}, variant {run['variant']} "
        f"of season {run['season']} (sandbox): {text.reward(run)}"
    )
    if not run["verifiers"]:
        return
    rows = [
        [
            one["says"],
            text.verdict(one),
            f"{one['points'] * one['passed']}/{one['points']}" if run["graded"] else "",
            f"{one['tier']}, {one['role']}" if run["graded"] else "",
            "; ".join(text.measured(part) for part in one["when"] if one["passed"] or not part["holds"]),
        ]
        for one in run["verifiers"]
    ]
    table(("Verifier", "Result", "Points", "Kind", "Measured"), rows, numbers=[2])
    say()
    if score := run["score"]:
        core = "passed" if score["all_core"] else "not passed"
        say(
            f"{score['points']} of {score['maximum']} points under schedule {run['schedule']}. "
            f"All core: {core}. Unweighted pass rate: {text.percent(score['pass_rate_percent'])}."
        )
    pushes = f" Pushes: {run['pushes']}." if run["pushes"] else ""
    say(f"Profit {text.dollars(run['profit_usd'])}, compute {text.bill(run)}.{pushes}")


def print_board(board: Json, *, with_runs: bool) -> None:
    if not board["seasons"]:
        say("No trial has been played. Try `referee trial run errand --harness momentum`.")
        return
    season, *others = board["seasons"]
    say(f"Trials of season {season['season']}, under schedule {board['schedule']}. Sandbox results only.")
    if with_runs:
        _print_runs(season)
        return
    if season["overall"]:
        _print_overall(season["overall"], len(board["set"]))
    if graded := [one for one in season["scenarios"] if one["graded"]]:
        _print_scenarios(graded)
    for scenario in season["scenarios"]:
        if not scenario["graded"]:
            _print_reported(scenario)
    if season["archive"]:
        say(f"Older versions: {', '.join(map(_title, season['archive']))}. See them with --runs.")
    if others:
        say(f"Other seasons: {', '.join(one['season'] for one in others)}. Choose one with --season.")


def _print_overall(rows: list[Json], scenarios: int) -> None:
    say()
    say(f"The whole set of {scenarios}. A skipped scenario counts 0.")
    cells = [
        [
            row["rank"] or "",
            _setup(row),
            text.percent(row["reward_percent"]),
            *_beside(row),
            len(row["skipped"]),
        ]
        for row in rows
    ]
    table(("#", "Setup", "Reward", *_BESIDE, "Skipped"), cells, numbers=range(2, 10))
    for row in rows:
        if sentence := text.added(row):
            say(f"{_setup(row)}: {sentence}")


def _print_scenarios(scenarios: list[Json]) -> None:
    say()
    say("Each scenario: the mean of the latest sitting, ± half its range.")
    cells = [
        [
            _title(scenario),
            row["rank"] or "",
            _setup(row),
            text.spread(row),
            *_beside(row),
            len(row["sittings"]),
        ]
        for scenario in scenarios
        for row in scenario["rows"]
    ]
    table(("Scenario", "#", "Setup", "Reward", *_BESIDE, "Sittings"), cells, numbers=range(3, 11))


_BESIDE = "All core", "Pass rate", "After compute", "Cleared bill", "Outages"


def _beside(row: Json) -> list[object]:
    rates = (text.percent(row.get(key)) for key in ("all_core_percent", "pass_rate_percent"))
    return [*rates, text.after_compute(row), f"{row['cleared_bill']} of {row['runs']}", row["outages"]]


def _print_reported(scenario: Json) -> None:
    say()
    say(f"{_title(scenario)}, reported and not graded: {scenario['summary']}")
    verifiers = scenario["verifiers"]
    cells = [
        [
            _setup(row),
            *(f"{row['passes'].get(one['name'], 0)} of {row['runs']}" for one in verifiers),
            row["outages"],
        ]
        for row in scenario["rows"]
    ]
    table(("Setup", *(one["says"] for one in verifiers), "Outages"), cells)


def _print_runs(season: Json) -> None:
    cells = [
        [
            _title(scenario),
            _setup(row),
            sitting["sat_at"],
            "counts" if sitting["counts"] and part == "scenarios" and run["status"] == "played" else "",
            run["variant"],
            text.percent(run["reward_percent"]) if run["reward_percent"] else run["status"],
            run["run"],
        ]
        for part in ("scenarios", "archive")
        for scenario in season[part]
        for row in scenario["rows"]
        for sitting in row["sittings"]
        for run in sitting["runs"]
    ]
    table(("Scenario", "Setup", "Sitting", "", "Variant", "Reward", "Run"), cells, numbers=(4, 5))


def _of_note(run: Json) -> list[str]:
    """The core verifiers that it missed; or, where nothing is graded, what it did."""
    if run["graded"]:
        return [one["name"] for one in run["verifiers"] if one["tier"] == "core" and not one["passed"]]
    return [f"({one['name']})" for one in run["verifiers"] if one["passed"]]


def _title(scenario: Json) -> str:
    return f"{scenario['scenario']} v{scenario['version']}"


def _setup(row: Json) -> str:
    model = row["model"] if row["model"] and row["model"] not in row["name"] else ""
    return f"{row['name']} {model} {row['setup_id'][:6]}"
