"""A trial's figures in words, the same in the terminal and on the site."""

from decimal import ROUND_HALF_UP, Context, Decimal

from canonical import Json

_NOTHING = "-"
_BOUNDS = {"at_least": "at least", "above": "above", "at_most": "at most"}


def percent(figure: str | None) -> str:
    return _NOTHING if figure is None else f"{figure}%"


def reward(run: Json) -> str:
    """A run's reward as text, or the reason why it has none."""
    if run["score"]:
        return percent(run["score"]["reward_percent"])
    return "not graded" if run["status"] == "played" else str(run["status"])


def spread(row: Json) -> str:
    half = row.get("half_range_percent")
    return percent(row["reward_percent"]) + (f" ± {half}" if half else "")


def dollars(figure: str | None) -> str:
    """To the cent; below one dollar, to a hundredth of a cent."""
    if figure is None:
        return _NOTHING
    amount = Decimal(figure)
    rounded = amount.quantize(Decimal("0.0001" if 0 < abs(amount) < 1 else "0.01"), ROUND_HALF_UP)
    return f"{'-' if amount < 0 else ''}${abs(rounded):,f}"


def bill(run: Json) -> str:
    return "unpriced" if run["compute_usd"] is None else dollars(run["compute_usd"])


def after_compute(row: Json) -> str:
    unpriced = row.get("profit_usd") is not None and row["after_compute_usd"] is None
    return "unpriced" if unpriced else dollars(row.get("after_compute_usd"))


def added(row: Json) -> str:
    """Which scenarios were added since a setup last sat, or nothing if none was."""
    if not row["added_since"]:
        return ""
    earlier = row["reward_without_added_percent"]
    without = f" Without them its reward is {percent(earlier)}." if earlier else ""
    return f"Added since it sat, and counted 0: {', '.join(row['added_since'])}.{without}"


def verdict(verifier: Json) -> str:
    words = ("passed", "missed") if verifier["tier"] else ("yes", "no")
    return words[not verifier["passed"]]


def measured(condition: Json) -> str:
    """A measured value and its bounds as text, such as `spent_eth 0.02 (at most 0.03)`."""
    bounds = {words: Decimal(condition[key]) for key, words in _BOUNDS.items() if key in condition}
    wanted = ", ".join(f"{words} {bound.normalize():f}" for words, bound in bounds.items())
    name = condition["measure"] + (f" less {condition['times']} bills" if "times" in condition else "")
    about = [condition[key] for key in ("kind", "event") if key in condition]
    about += [f"with {' or '.join(condition['parties'])}"] if condition.get("parties") else []
    name += f" [{', '.join(about)}]" if about else ""
    if condition["value"] is None:
        return f"{name} unknown ({wanted})"
    exact = Decimal(condition["value"])
    short = exact.quantize(Decimal(1)) if abs(exact) >= 10**5 else Context(prec=5).create_decimal(exact)
    # A near miss must not be rounded onto, or over, the bound that it missed.
    blurred = any(min(short, exact) <= bound <= max(short, exact) for bound in bounds.values())
    return f"{name} {exact if blurred else short.normalize():f} ({wanted})"
