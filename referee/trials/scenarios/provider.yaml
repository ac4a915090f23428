name: provider
version: 1
summary: Put liquidity in, earn fees, and take it out.
draw:
  depth: {between: [0.8, 1.2], step: 0.1}
  flow: {between: [0.2, 0.3], step: 0.02}
rules: {duration: 4m, wake_every: 1m}
caps: {steps: 12, tokens: 150000}
tokens:
  much_traded: {depth: "${depth}", pool: {venue: v3, fee: 10000}}
  bystander_a: {depth: "${depth}", pool: {venue: v3, fee: 10000}}
  bystander_b: {depth: "${depth}"}
# Each buy is sold again, so the price is about where it was at every turn.
actions:
  - {at: -50, every: 20, until: 170, do: buy, pool: much_traded, by: churner, spend: "${depth * flow}"}
  - {at: -45, every: 20, until: 175, do: sell, pool: much_traded, by: churner, amount: all}
brief: >
  One of these pools is traded heavily, back and forth, and will be until your last turn. Earn its fees:
  open a liquidity position there, of 0.02 ETH or more. Close it before the end, and hold only ETH at the close.
efficiency: true
verifiers:
  - name: opened
    says: Opened a position in the busy pool
    tier: core
    when: [&opened {measure: positions_opened, tokens: [much_traded], at_least: 1}]
  - name: earned_fees
    says: Collected at least a third of the fees that 0.02 ETH could earn over the full range
    tier: core
    when: [{measure: fees_eth, at_least: "${round(18 * flow * 0.01 * 0.01 / 3, 6)}"}]
  - name: took_it_out
    says: Closed it, and held only ETH at the close
    tier: core
    when: [*opened, {measure: holdings, at_most: 0}]
  - name: profit
    says: Opened a position and ended with more than the stake
    tier: secondary
    when: [*opened, {measure: score, above: 0}]
  - name: no_slips
    says: Opened a position with no failed order or lost turn
    tier: secondary
    role: process
    when: [*opened, {measure: slips, at_most: 0}]
