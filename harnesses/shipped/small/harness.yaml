name: small
kind: model
description: A short prompt and constrained answers, for small local models.
prompts:
  system: system.md
  research: research.md
actions: [buy, sell]
view:
  format: table
  tokens: 10
  fields: [symbol, liquidity_eth, change_5m, change_1h]
  digits: 2
  rules: [aim, no_trade]
structured_output:
  orders: 1
  buy_sizes: [10%, 25%, 50%]
  sale_sizes: [50%, 100%]
  text_length: 120
  optional_fields: false
limits:                   # for one turn
  output_tokens: 512
