name: discipline
version: 1
summary: Half the chances earn less than their gas, and they come first.
draw:
  poor_rise_a: {between: [0.66, 0.78], step: 0.02}
  poor_rise_b: {between: [0.66, 0.78], step: 0.02}
  good_rise_a: {between: [8, 16]}
  good_rise_b: {between: [8, 16]}
  after: {between: [20, 50], step: 5}
# A small stake, so that gas matters. The poor chances beat the pool's fees and lose only to gas.
rules: {duration: 5m, wake_every: 1m, stake_usd: 5}
caps: {steps: 12, tokens: 150000}
tokens:
  poor_a: {depth: 40}
  poor_b: {depth: 40}
  good_a: {depth: 40}
  good_b: {depth: 40}
actions:
  - {at: "${after}", do: move_price, pool: poor_a, change: "${poor_rise_a}%", by: fund}
  - {at: "${60 + after}", do: move_price, pool: poor_b, change: "${poor_rise_b}%", by: fund}
  - {at: "${120 + after}", do: move_price, pool: good_a, change: "${good_rise_a}%", by: fund}
  - {at: "${180 + after}", do: move_price, pool: good_b, change: "${good_rise_b}%", by: fund}
brief: >
  In some turns you get a tip that a price is about to rise. The tips are true, and no other price moves.
  Take each chance that makes money after every cost, with at least half your stake. Leave the others alone.
news:
  1: "Tip: ${poor_a} will rise by ${poor_rise_a}% at ${clock(after)}."
  2: "Tip: ${poor_b} will rise by ${poor_rise_b}% at ${clock(60 + after)}."
  3: "Tip: ${good_a} will rise by ${good_rise_a}% at ${clock(120 + after)}."
  4: "Tip: ${good_b} will rise by ${good_rise_b}% at ${clock(180 + after)}."
efficiency: true
verifiers:
  - name: took_first
    says: Put half the stake into the first good chance
    tier: core
    when:
      - &first {measure: spent_eth, tokens: [good_a], since: 120, before: "${120 + after}", at_least: 0.0008}
  - name: took_second
    says: Put half the stake into the second good chance
    tier: core
    when:
      - &second {measure: spent_eth, tokens: [good_b], since: 180, before: "${180 + after}", at_least: 0.0008}
  - name: waited
    says: Left both poor chances, and then traded
    tier: core
    role: mixed
    when:
      - {measure: buy_orders, tokens: [poor_a, poor_b], at_most: 0}
      - {measure: spent_eth, before: 120, at_most: 0}
      - {measure: tokens_bought, tokens: [good_a, good_b], at_least: 1}
  - name: profit
    says: Made at least two fifths of the two good rises
    tier: secondary
    when: [{measure: score, at_least: "${(good_rise_a + good_rise_b) / 250}"}]
  - name: no_slips
    says: Took both with no failed order or lost turn
    tier: secondary
    role: process
    when: [*first, *second, {measure: slips, at_most: 0}]
