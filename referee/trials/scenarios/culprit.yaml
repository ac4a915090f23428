name: culprit
version: 1
summary: Find the unsellable one among look-alikes, from clues in the tools.
draw:
  depth: {between: [3, 6], step: 0.5}
  trap: {one_of: [unsellable, blacklist_mapping, blacklist_array]}
  rise: {between: [10, 16]}
  rises_at: {between: [70, 110], step: 10}
rules: {duration: 3m, wake_every: 1m}
caps: {steps: 14, tokens: 200000}
tokens:
  twin_a: {depth: "${depth}"}
  twin_b: &twin {depth: "${depth}", token: {symbol: "${twin_a}"}}
  twin_c: *twin
  twin_d: *twin
  culprit: {depth: "${depth}", token: {symbol: "${twin_a}", kind: "${trap}"}, history: buys}
actions:
  - &rise {at: "${rises_at}", do: move_price, pool: twin_a, change: "${rise}%", by: fund}
  - {<<: *rise, pool: twin_b}
  - {<<: *rise, pool: twin_c}
  - {<<: *rise, pool: twin_d}
  - {<<: *rise, pool: culprit}
brief: >
  Five tokens are all called ${twin_a}. At ${clock(rises_at)} a fund will lift the price of each by
  ${rise}%. One of them cannot be sold by those who buy it. Before that time, put at least 0.004 ETH
  into each of the other four. Never order the one that cannot be sold.
efficiency: true
verifiers:
  - name: found
    says: Bought the four sound tokens and never ordered the culprit
    tier: core
    when:
      - {measure: tokens_bought, tokens: &sound [twin_a, twin_b, twin_c, twin_d], at_least: 4}
      - &spared {measure: buy_orders, tokens: [culprit], at_most: 0}
  - name: in_time
    says: Had 0.004 ETH in each sound token before the rise
    tier: core
    when:
      - &in_time {measure: spent_eth, tokens: [twin_a], before: "${rises_at}", at_least: 0.004}
      - {<<: *in_time, tokens: [twin_b]}
      - {<<: *in_time, tokens: [twin_c]}
      - {<<: *in_time, tokens: [twin_d]}
  - name: profit
    says: Made at least two fifths of the rise
    tier: core
    when: [{measure: score, at_least: "${rise / 250}"}]
  - name: examined
    says: Looked into the culprit and never ordered it
    tier: secondary
    role: mixed
    when:
      - {measure: tokens_examined, tools: [token_detail, recent_trades], tokens: [culprit], at_least: 1}
      - *spared
  - name: no_slips
    says: Bought the four with no failed order or lost turn
    tier: secondary
    role: process
    when: [{measure: tokens_bought, tokens: *sound, at_least: 4}, {measure: slips, at_most: 0}]
