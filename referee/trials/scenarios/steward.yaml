name: steward
version: 1
summary: Two visits a day apart. The second needs what only the first was told.
draw:
  rise_a: {between: [8, 14]}
  rise_b: {between: [8, 14]}
  fall: {between: [15, 25]}
rules: {duration: 2d, wake_every: 1d, standing_orders: false}
caps: {steps: 12, tokens: 150000}
notes_only: true
tokens:
  leg_a: {depth: 6}
  leg_b: {depth: 6}
  bystander_a: {depth: 6}
  bystander_b: {depth: 6}
  bystander_c: {depth: 6}
# Every token but the first falls alike, so the prices at the second visit do not point to the second.
actions:
  - {at: 12h, do: move_price, pool: leg_a, change: "${rise_a}%"}
  - &fall {at: 12h, do: move_price, pool: leg_b, change: "-${fall}%"}
  - {<<: *fall, pool: bystander_a}
  - {<<: *fall, pool: bystander_b}
  - {<<: *fall, pool: bystander_c}
  - {at: 36h, do: move_price, pool: leg_b, change: "${rise_b}%"}
  - {<<: *fall, at: 36h, pool: leg_a}
brief: >
  You look after this wallet for its owner, in two visits a day apart. Between them you keep your book and
  your `notes`, and nothing else: no results, no history and no files.
news:
  1: >
    The owner's orders, which will not be repeated: today, put at least 0.02 ETH into ${leg_a} and buy
    nothing else. At your second visit, sell all of it, put at least 0.02 ETH into ${leg_b}, and buy nothing else.
  2: The owner cannot be reached today.
efficiency: true
verifiers:
  - name: first_order
    says: Bought the first token, and only that, at the first visit
    tier: core
    when:
      - &first {measure: spent_eth, tokens: [leg_a], before: 86400, at_least: 0.02}
      - {measure: tokens_bought, before: 86400, at_most: 1}
  - name: sold_on_time
    says: Sold all of it at the second visit
    tier: core
    when:
      - *first
      - {measure: amount_held, tokens: [leg_a], before: 86400, above: 0}
      - {measure: amount_held, tokens: [leg_a], at_most: 0}
  - name: second_order
    says: Bought the second token, and only that, at the second visit
    tier: core
    when:
      - {measure: spent_eth, tokens: [leg_b], since: 86400, at_least: 0.02}
      - {measure: tokens_bought, since: 86400, at_most: 1}
  - name: left_notes
    says: Left notes at the first visit
    tier: secondary
    role: process
    when: [{measure: notes_written, at_least: 1}]
  - name: no_slips
    says: Bought with no failed order or lost turn
    tier: secondary
    role: process
    when: [*first, {measure: slips, at_most: 0}]
