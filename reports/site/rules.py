"""The rules page, and the words that tell one set of rules from another."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import partial

from canonical import Json
from reports.public import Public
from reports.site.site import File, Page, Site
from reports.site.words import plain

_IN_A_BOARDS_NAME = ("duration", "wake_every")
_WORDS = {
    "stake_usd": "stake in dollars",
    "turn_time": "time for a turn",
    "research_time": "time for research",
    "max_orders": "most orders a turn",
    "slippage_bps": "slippage in basis points",
    "max_standing_orders": "most standing orders",
    "watch_every": "standing orders checked every",
    "max_positions": "most liquidity positions",
    "position_cap_bps": "largest share of a pool in basis points",
    "compute_cap_usd": "compute cap in dollars",
    "tokens.count": "tokens listed",
    "tokens.min_liquidity_eth": "least liquidity in ETH",
    "tokens.min_trades": "fewest trades of a listed token",
    "tokens.min_age": "least age of a token",
    "tokens.max_age": "greatest age of a token",
}


def files(site: Site, public: Public) -> Iterator[File | Page]:
    yield Page("rules.html", "rules.html", partial(_rules, site))


def differences(site: Site) -> dict[str, list[str]]:
    """For each hash of rules, how they differ from those of most windows, apart from the schedule."""
    windows = site.summaries.windows.values()
    if not windows:
        return {}
    sets = {window.rules_sha256: window.rules for window in windows}
    played = Counter(window.rules_sha256 for window in windows if window.purpose == "window")
    usual = flat(sets[max(sets, key=lambda sha256: played[sha256])])

    def differing(own: dict[str, str]) -> list[str]:
        keys = (key for key in usual | own if key not in _IN_A_BOARDS_NAME and own.get(key) != usual.get(key))
        return [f"{setting_name(key)}: {own.get(key, 'the default')}" for key in keys]

    return {sha256: differing(flat(rules)) for sha256, rules in sets.items()}


def setting_name(key: str) -> str:
    return _WORDS.get(key) or plain(key).replace(".", ", ")


def flat(settings: Json, prefix: str = "") -> dict[str, str]:
    """Nested settings as text, by dotted keys."""
    found: dict[str, str] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            found |= flat(value, f"{prefix}{key}.")
        elif value is None or isinstance(value, bool):
            found[prefix + key] = {None: "none", True: "yes", False: "no"}[value]
        else:
            found[prefix + key] = value if isinstance(value, str) else json.dumps(value)
    return found


def _rules(site: Site, public: Public) -> Json:
    found = public.connection.execute(
        "SELECT rules_sha256, arg_max(rules, (scheduled_at, window_id)), "
        "arg_max(rules_text, (scheduled_at, window_id)), count(*), list_sort(list(DISTINCT purpose)) "
        "FROM windows GROUP BY 1 "
        "ORDER BY count(*) FILTER (purpose = 'window') DESC, max(scheduled_at) DESC, 1"
    ).fetchall()
    differing = differences(site)
    return {
        "sets": [
            {
                "sha256": sha256,
                "settings": flat(json.loads(rules)),
                "differences": differing.get(sha256, []),
                "paragraphs": [line.partition(": ")[::2] for line in text.splitlines()],
                "windows": windows,
                "purposes": purposes,
            }
            for sha256, rules, text, windows, purposes in found
        ],
        "boards": [board for board in site.boards if not board["season"]],
    }
