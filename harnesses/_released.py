"""Released modules and names that have been renamed. `aliases` describes the notation."""

RENAMED = """
entrant Client=EntrantClient
entrant.client Client=EntrantClient
entrant.signatures Signed=VerifiedSignature
entrant.visit > entrant.session Visit=EntrantSession Said=TurnReply
kinds.model.client Client=ModelClient
kinds.model.conversation Conversation.hold=run
kinds.model.gate > kinds.model.limiter Gate=ProviderLimiter NoRoomError=LimitReachedError
kinds.model.reading > reading
kinds.model.runner ModelRunner.gate=limiter
kinds.process Finished=ProcessResult
providers Endpoint=ModelEndpoint
tools ListTokens=ListTokensArguments TokenDetail=TokenDetailArguments Candles=CandlesArguments
tools RecentTrades=RecentTradesArguments Quote=QuoteArguments Book=BookArguments History=HistoryArguments
usage Report=UsageReport
"""
