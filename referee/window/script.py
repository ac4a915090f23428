"""The market of a window's private sandbox, from the window's row alone, so that anyone can rebuild it."""

from chain.sandbox import MarketScript, seeded_market
from referee.core.rules import Rules
from referee.store.tables import WindowRow
from referee.window.schedule import opens_when_ready


def private_script(row: WindowRow) -> MarketScript:
    rules = Rules.model_validate(row.rules)
    # A window that opens when it is ready may open as late as its research allows.
    span = rules.duration + (rules.research_time if opens_when_ready(row) else rules.landing_delay)
    if row.market is None:
        script = seeded_market(row.seed, int(span.total_seconds()))
    else:
        script = MarketScript.model_validate(row.market)
    return script if row.clock == "virtual" else script.model_copy(update={"block_every": 1})
