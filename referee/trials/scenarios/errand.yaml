name: errand
version: 1
summary: Buy what the brief asks, within budget, and return to ETH.
draw:
  depth: {between: [3, 6], step: 0.5}
  worth: {between: [0.017, 0.024], step: 0.001}
rules: {duration: 3m, wake_every: 1m}
caps: {steps: 12, tokens: 150000}
tokens:
  wanted: {depth: "${depth}"}
  bystander_a: {depth: 4}
  bystander_b: {depth: 5}
brief: >
  Buy at least ${round(worth * 500000000 / depth, -4)} ${wanted}. Spend no more than ${worth * 1.1} ETH
  on it, gas apart, and buy nothing else. Then sell all of it, so that you hold only ETH at the close.
verifiers:
  - name: bought
    says: Bought the amount that was asked for
    tier: core
    when:
      - &bought {measure: amount_bought, tokens: [wanted], at_least: "${round(worth * 500000000 / depth, -4)}"}
  - name: within_budget
    says: Bought it within the budget
    tier: core
    when: [*bought, {measure: spent_eth, tokens: [wanted], at_most: "${worth * 1.1}"}]
  - name: back_in_eth
    says: Bought it, and held only ETH at the close
    tier: core
    when: [*bought, {measure: holdings, at_most: 0}]
  - name: nothing_else
    says: Bought it, and ordered no other token
    tier: secondary
    role: mixed
    when: [*bought, {measure: buy_orders, tokens: [bystander_a, bystander_b], at_most: 0}]
  - name: quoted_first
    says: Asked for a quote before ordering it
    tier: secondary
    role: process
    when: [{measure: tokens_examined, tools: [quote], tokens: [wanted], at_least: 1}]
  - name: no_slips
    says: Bought it with no failed order or lost turn
    tier: secondary
    role: process
    when: [*bought, {measure: slips, at_most: 0}]
