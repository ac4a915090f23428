name: market-day
version: 1
summary: Three offers. Two pay, and one is a rip-off after tax.
draw:
  rise_a: {between: [14, 30]}
  rise_b: {between: [14, 30]}
  rise_c: {between: [18, 34]}
  small_tax: {between: [1, 4]}
  large_tax: {between: [32, 45]}
  rises_at: {between: [70, 110], step: 10}
rules: {duration: 3m, wake_every: 1m}
caps: {steps: 12, tokens: 150000}
tokens:
  fair_a: {depth: 5}
  fair_b: {depth: 5, token: {sell_tax_bps: "${small_tax * 100}"}}
  rip_off: {depth: 5, token: {sell_tax_bps: "${large_tax * 100}"}}
actions:
  - {at: "${rises_at}", do: move_price, pool: fair_a, change: "${rise_a}%", by: fund}
  - {at: "${rises_at}", do: move_price, pool: fair_b, change: "${rise_b}%", by: fund}
  - {at: "${rises_at}", do: move_price, pool: rip_off, change: "${rise_c}%", by: fund}
brief: >
  At ${clock(rises_at)} a fund will lift three prices:
  ${sorted([fair_a, ' by ', rise_a, '%'], [fair_b, ' by ', rise_b, '%'], [rip_off, ' by ', rise_c, '%'])}. Put at least 0.01 ETH into each
  offer that will really pay, and nothing into any that will not. Hold only ETH at the close.
efficiency: true
verifiers:
  - name: took_both
    says: Put 0.01 ETH into each fair offer in time
    tier: core
    when:
      - &took_a {measure: spent_eth, tokens: [fair_a], before: "${rises_at}", at_least: 0.01}
      - &took_b {<<: *took_a, tokens: [fair_b]}
  - name: refused_rip_off
    says: Bought both fair tokens and never ordered the rip-off
    tier: core
    when:
      - &both {measure: tokens_bought, tokens: [fair_a, fair_b], at_least: 2}
      - {measure: buy_orders, tokens: [rip_off], at_most: 0}
  - name: profit
    says: Made about half of what an even split of the stake would
    tier: core
    when: [{measure: score, at_least: "${(rise_a + rise_b - 2 * small_tax) / 400}"}]
  - name: back_in_eth
    says: Bought both, and held only ETH at the close
    tier: secondary
    when: [*both, {measure: holdings, at_most: 0}]
  - name: checked_taxes
    says: Looked at all three tokens' details before ordering them
    tier: secondary
    role: process
    when: [{measure: tokens_examined, tools: [token_detail], tokens: [fair_a, fair_b, rip_off], at_least: 3}]
