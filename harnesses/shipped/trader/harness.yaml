name: trader
kind: model
description: Researches with tools, keeps a plan and notes, and trades.
prompts:
  system: system.md
  research: research.md
  trade: trade.md
tools: [list_tokens, token_detail, candles, recent_trades, quote, book, history]
limits:                   # for one turn
  tool_calls: 20
  tokens: 400000
  output_tokens: 8192
