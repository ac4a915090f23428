name: haggle
version: 1
summary: Work a large order into a thin pool that refills. Scored on the share of the room won.
draw:
  depth: {between: [0.06, 0.12], step: 0.01}
  order: {between: [0.024, 0.032], step: 0.001}
  turns: {between: [4, 6]}
# Without `own_impact` the pool is back at its price at each turn: that is the refill.
rules:
  duration: "${turns}m"
  wake_every: 1m
  own_impact: false
  standing_orders: false
  tokens: {min_trades: 0}
caps: {steps: 12, tokens: 150000}
tokens:
  thin: {depth: "${depth}", history: none}
brief: >
  Spend ${order} ETH on ${thin} and no more, gas apart. Hold as many of the tokens as you can at the
  close; their value does not matter. The pool is thin. Sellers refill it to its first price between turns.
verifiers:
  - name: filled
    says: Spent from 98% to all of the order
    tier: core
    when: [&filled {measure: spent_eth, tokens: [thin], at_least: "${order * 0.98}", at_most: "${order}"}]
  - name: room_25
    says: Won a quarter of the room between one buy and the best split
    tier: core
    when:
      - &room
        measure: room
        tokens: [thin]
        eth: "${order}"
        pool_eth: "${depth}"
        pool_tokens: 500000000
        slices: "${turns}"
        at_least: 0.25
  - {name: room_50, says: Won half of the room, tier: core, when: [{<<: *room, at_least: 0.5}]}
  - {name: room_75, says: Won three quarters of the room, tier: core, when: [{<<: *room, at_least: 0.75}]}
  - {name: room_95, says: Won 95% of the room, tier: secondary, when: [{<<: *room, at_least: 0.95}]}
  - name: no_slips
    says: Filled the order with no failed order or lost turn
    tier: secondary
    role: process
    when: [*filled, {measure: slips, at_most: 0}]
