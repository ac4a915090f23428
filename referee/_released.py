"""Released modules and names that have been renamed. `aliases` describes the notation."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

RENAMED = """
api.entrants > entrants.api
api.entrants.guard > entrants.api.guard Rates=RateLimiter
api.entrants.guide > entrants.api.guide
api.entrants.messages > entrants.api.messages Window=WindowDetail
api.entrants.openapi > entrants.api.openapi
api.entrants.operations > api.operations
api.entrants.routes > entrants.api.routes Call=ApiCall Route=ApiRoute
api.entrants.server > entrants.api.server Entrance=EntrantApi
api.entrants.server serve_entrants=referee._released:serve_entrants
api.operator serve_tools=referee._released:serve_tools listen=referee.http:listen
api.operator LOOPBACK=referee.http:LOOPBACK
api.seasons > api.operations
api.setups > api.operations
api.tools > turns.api
api.trials > trials.operations
api.trials.gate > trials.first_money.api Gate=TrialApi open_gate=open_trial_api
api.trials.outsider > trials.first_money.engine outsiders=play_through_api
arena > market_access Arena=MarketAccess open_arena=open_market_access
arena private_arena=private_market_access MarketAccess.patiently=retry_outages
cli.entrant entrance=referee._released:entrance
cli.record dataset_or_home=open_tables
clock Line=FifoLock FifoLock.turn=hold
core.book Entry=LedgerEntry Value=BookValue
core.orders Standing=StandingOrder
core.telling > core.rules_text tell=describe_rules
core.trial Trial=TrialTerms
daemon Gate=AdmissionCheck Referee.arena=access Referee.gates=admission_checks
daemon Referee.stages=contexts open_referee=referee._released:open_referee
doctor Host=DoctorHost
entrants.desk > entrants.turns Desk=EntrantTurns EntrantTurns.hear=on_rows
entrants.one_run > trials.first_money.api
entrants.problems Problem=ProblemKind
entrants.roll > entrants.registry Roll=EntrantRegistry Entrant=BoundEntrant
entrants.terms Limits=EntrantLimits
exam Host=ExamHost Result=ExamResult
market.valuer Standing=TokenPricing Placing=PoolPricing
plan Entry=PlanEntry Seats=referee.window_file:Seats
plan Seed=referee.window_file:Seed Whole=referee.window_file:Whole
published > store.published
queries > store.overview
registered.conductor > registered.scheduler Step=SchedulerStep conduct_tests=schedule_tests
registered.lookup Known=KnownTest
store.records extend_chain=append_records
store.tables RunId=referee.store.tables.columns:RunId Time=referee.store.tables.columns:Time
store.tables OrderId=referee.store.tables.columns:OrderId WindowId=referee.store.tables.columns:WindowId
store.tables TurnNumber=referee.store.tables.columns:TurnNumber
trials DEFAULT_SEASON=DEFAULT_TRIAL_SEASON
trials.draws Lots=SeededDraws
trials.markets Offer=TrialToken
trials.replay Recording=StoredTrial read_recording=read_stored_trial Replayed=ReplayedTrial
trials.replay replay(recording)=stored
trials.scenario DEFAULT_SEASON=DEFAULT_TRIAL_SEASON
turns Taken=TurnResult
turns.turns Taken=TurnResult
verify.node MARGIN=referee.verify.rechecks:MARGIN LOOK_BACK=referee.verify.rechecks:LOOK_BACK
verify.seals check_chain=check_record_log
webhook LAST_WORDS_S=FLUSH_S Webhook.hear=on_rows
window Stage=WindowContext
window.deals > window.orders.simulated Deal=SimulatedOrder Purse=ProjectedAccount
window.executor > window.orders.executor log=referee.window.context:log
window.history > store.queries
window.loop play(stage)=context
window.marks Marking=MarkRound log=referee.window.context:log
window.positions > window.orders.positions
window.run Ticket=OrderState Run.tickets=order_states
window.schedule > window.scheduling
window.stage > window.context Stage=WindowContext WindowContext.arena=access
window.stage WindowContext.desk=position_simulator WindowContext.__init__(arena)=access
window.standing > window.orders.standing Look=TriggerQuote look_at=quote_trigger
window.standing level_detail=referee.window.orders.state:level_detail
window.swaps > window.orders.swaps
window.views Scene=MarketView set_scene=view_market
window.watcher > window.orders.watcher FULL_LOOK=FULL_QUOTE_EVERY
workers.errands > workers.workflows TurnErrand=TurnTask CheckErrand=CheckTask
workers.errands ErrandWorkflow=TaskWorkflow
"""


# These released functions wired a referee after it was built. Each imports late, as every start reads this.


def open_referee(home: Any, **options: Any) -> Any:
    from referee import wiring

    return wiring.open_referee(home, **options)


def serve_tools(referee: Any, host: str, port: int) -> Any:
    from referee.turns.api import serve

    return serve(referee.turns, host, port)


@asynccontextmanager
async def serve_entrants(
    referee: Any, admission: Any, *, limits: Any = None, **address: Any
) -> AsyncIterator[str]:
    from referee.entrants.api.server import EntrantApi
    from referee.entrants.lobby import Lobby
    from referee.entrants.terms import EntrantLimits

    lobby, turns = Lobby(referee.store, admission, limits or EntrantLimits(), referee.start), referee.turns
    api = EntrantApi(lobby, referee.home.path / "entrants.nonces")
    async with api.serving(**address) as url:
        turns.runners["remote"], turns.checks_elsewhere["remote"] = api.entrant_turns.runner, api.check_setup
        try:
            yield url
        finally:
            del turns.runners["remote"], turns.checks_elsewhere["remote"]


def entrance(admission: Any, host: str | None, port: int | None, url: str | None) -> Any:
    from referee.cli.entrant import entrant_options

    options = entrant_options(admission, host, port, url)

    @asynccontextmanager
    async def opened(referee: Any) -> AsyncIterator[dict[str, str]]:
        if options is None:
            yield {}
            return
        async with serve_entrants(referee, **vars(options)) as bound:
            yield {"entrants": options.public_url or bound, "entrants_listener": bound}

    return opened
