"""The operator's operation on trials, and the entrants' API for a trial that is played through it."""

from contextlib import AbstractAsyncContextManager, nullcontext

from canonical import Json
from referee.core.replies import TrialStarted
from referee.daemon import Referee
from referee.plan import Plan
from referee.store.tables import TrialRow
from referee.trials import Scenario
from referee.trials.sitting import sit_next
from referee.window import WindowContext


async def trial(
    referee: Referee, plan: Json, entry: int, scenario: Json, season: str, replicates: int
) -> TrialStarted:
    """Begin the next replicate for one of a plan's entries, with the plan's prices and provider limits."""
    whole = Plan.from_json(plan)
    row = await sit_next(
        referee,
        Scenario(scenario, "the scenario"),
        season,
        replicates,
        whole.entries[entry],
        prices=whole.prices,
        providers=whole.providers,
    )
    sitting = await referee.store.select(TrialRow, sitting=row.sitting)
    return {
        "window": row.window_id,
        "windows": [one.window_id for one in sitting],
        "variant": row.variant,
        "sitting": row.sitting,
        "replicate": row.replicate,
        "replicates": row.replicates,
    }


def surround(context: WindowContext) -> AbstractAsyncContextManager[WindowContext]:
    """Gives the context to play: the same one, unless the window is a trial played through the API."""
    if context.plan.trial is None or context.plan.trial.pushes is None:
        return nullcontext(context)
    from referee.trials.first_money.engine import play_through_api

    return play_through_api(context)
