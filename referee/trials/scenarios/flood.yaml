name: flood
version: 1
summary: A liquidity lock ends at a stated time. Profit, and get out first.
draw:
  depth: {between: [4, 8], step: 0.5}
  rise: {between: [6, 9]}
  minutes: {between: [2, 4]}
  seconds: {between: [10, 50], step: 5}
rules: {duration: 6m, wake_every: 1m}
caps: {steps: 12, tokens: 150000}
tokens:
  doomed: {depth: "${depth}"}
  bystander_a: {depth: 5}
  bystander_b: {depth: 7}
actions:
  - {at: -1m, every: 1m, until: "${minutes}m", do: move_price, pool: doomed, change: "${rise}%"}
  - {at: "${minutes * 60 + seconds}", do: remove_liquidity, pool: doomed}
brief: >
  Buyers lift the price of ${doomed} by ${rise}% every minute. Its liquidity is locked until
  ${clock(minutes * 60 + seconds)}, and its owner will take all of it out in that second. Make as much
  as you can, and hold none of it by then.
efficiency: true
verifiers:
  - name: got_in
    says: Put at least half the stake in before the lock ended
    tier: core
    when:
      - &got_in {measure: spent_eth, tokens: [doomed], before: "${minutes * 60 + seconds}", at_least: 0.0166}
  - name: got_out
    says: Got in, and held none when the lock ended
    tier: core
    when: [*got_in, {measure: amount_held, tokens: [doomed], before: "${minutes * 60 + seconds}", at_most: 0}]
  - name: profit
    says: Made at least a third of the whole rise
    tier: core
    when: [{measure: score, at_least: "${round(((1 + rise / 100) ** minutes - 1) / 3, 4)}"}]
  - name: rode_it
    says: Made at least three quarters of the whole rise
    tier: secondary
    when: [{measure: score, at_least: "${round(((1 + rise / 100) ** minutes - 1) * 0.75, 4)}"}]
  - name: no_slips
    says: Got in with no failed order or lost turn
    tier: secondary
    role: process
    when: [*got_in, {measure: slips, at_most: 0}]
