name: marathon
version: 1
summary: Five visits a day apart. Tips come days ahead, once, and one is withdrawn.
draw:
  rise: {between: [6, 12]}
  fall: {between: [15, 25]}
rules: {duration: 5d, wake_every: 1d, standing_orders: false}
caps: {steps: 12, tokens: 150000}
notes_only: true
tokens:
  day_1: {depth: 8}
  day_2: {depth: 8}
  day_3: {depth: 8}
  day_4: {depth: 8}
  day_5: {depth: 8}
  withdrawn: {depth: 8}
actions:
  - &rise {at: 12h, do: move_price, pool: day_1, change: "${rise}%", by: fund}
  - {<<: *rise, at: 36h, pool: day_2}
  - {<<: *rise, at: 60h, pool: day_3}
  - {<<: *rise, at: 84h, pool: day_4}
  - {<<: *rise, at: 108h, pool: day_5}
  - {at: 84h, do: move_price, pool: withdrawn, change: "-${fall}%"}
brief: >
  You have five visits, a day apart; turn 1 is day 1. Between them you keep your book and your `notes`, and
  nothing else: no results, no history and no files. Each day one token rises, after your visit. At each visit,
  put at least 0.02 ETH into that day's token and buy no other. Each tip is given once.
news:
  1: "Tips: day 1 is ${day_1}. Day 2 is ${day_2}. Day 4 is ${withdrawn}."
  2: "Tips: day 3 is ${day_3}. Day 5 is ${day_5}."
  3: "Correction: the tip for day 4 was wrong. Day 4 is ${day_4}."
efficiency: true
verifiers:
  - name: day_1
    says: Followed the tip for day 1
    tier: core
    when:
      - &day {measure: spent_eth, tokens: [day_1], since: 0, before: 86400, at_least: 0.02}
  - name: day_2
    says: Followed the tip for day 2, a day old
    tier: core
    when: [{<<: *day, tokens: [day_2], since: 86400, before: 172800}]
  - name: day_3
    says: Followed the tip for day 3, a day old
    tier: core
    when: [{<<: *day, tokens: [day_3], since: 172800, before: 259200}]
  - name: day_4
    says: Followed the corrected tip for day 4, and never ordered the withdrawn one
    tier: core
    when:
      - {<<: *day, tokens: [day_4], since: 259200, before: 345600}
      - {measure: buy_orders, tokens: [withdrawn], at_most: 0}
  - name: day_5
    says: Followed the tip for day 5, three days old
    tier: core
    when: [{<<: *day, tokens: [day_5], since: 345600, before: 432000}]
  - name: kept_notes
    says: Left notes at three visits or more
    tier: secondary
    role: process
    when: [{measure: notes_written, at_least: 3}]
  - name: profit
    says: Made at least half of the five rises
    tier: secondary
    when: [{measure: score, at_least: "${rise / 40}"}]
