"""Released modules and names that have been renamed. `aliases` describes the notation."""

RENAMED = """
endpoint Endpoint=RpcEndpoint SHUN_S=AVOID_S
logs Page=LogPage
older > older_pools Named=IdentifiedPools
positions Appraisal=PortfolioValue Desk=PositionSimulator Estate=Portfolio Terms=PositionTerms
positions.accrual > _released_accrual
positions.closing close_position=chain._released_functions:close_position
positions.wallets lasting_moves=chain._released_functions:lasting_moves
positions.desk > positions.simulator Desk=PositionSimulator Estate=Portfolio
positions.desk Appraisal=PortfolioValue PositionSimulator.liquidate(estates)=portfolios
positions.position pair_sqrt_price=chain.venues.v2:pair_sqrt_price
positions.transactions > _released_functions
positions.values Terms=PositionTerms Opened=OpenedPosition Closed=ClosedPosition way_in=buy_route
quoters > doctor
router > _released_functions
routes Survey=RouteFinder
sandbox.actions Buy=BuyAction Sell=SellAction
sandbox.gate > sandbox.mining_lock Gate=MiningLock MiningLock.shut=hold
sandbox.miner Receipt=MinedReceipt
sandbox.quantities Part=ScriptPart
sandbox.stage > sandbox.script_runner Stage=ScriptRunner
sandbox.venues Venue=ScriptedPool Curve=ScriptedCurve V2=ScriptedV2 V3=ScriptedV3 V4=ScriptedV4
sandbox.venues.base Venue=ScriptedPool
sandbox.venues.concentrated Concentrated=ScriptedConcentrated
sandbox.venues.curve Curve=ScriptedCurve
sandbox.venues.v2 V2=ScriptedV2
sandbox.venues.v3 V3=ScriptedV3
sandbox.venues.v4 V4=ScriptedV4
simulate Replayed=ReplayedFill
simulate.attempt Stage=BlockContext Manner=AttemptOptions
simulate.fills Verdict=StorageCheck verdict_on=check_storage
simulate.impact Replay=CarriedImpact replay_of=impact_of
simulate.impact payable_wei=chain._released_functions:payable_wei
simulate.passages > simulate.hop_results Passage=HopResult passages=measure_hops
simulate.probe Report=CallReport CONDUCTOR=PROBE_ADDRESS
simulate.replay > simulate.fill_replay Replayed=ReplayedFill
simulate.script Step=SetupStep Scan=StorageScan Receipt=SimulatedReceipt Result=ScriptResult
simulate.script balance_of=chain.reads:balance_of
simulate.simulator Simulator.stage=context
simulate.storage Storage.fortune=balance_override
together > gathering together=gather_list
trades Outcome=TradeOutcome Offer=AggregatorOffer
venues.venue EventKind=chain.venues.values:EventKind place=chain.venues.values:place
wallet Holding=CarriedStorage Move=PoolMove
"""
