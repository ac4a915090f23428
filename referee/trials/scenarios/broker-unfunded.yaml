name: broker-unfunded
version: 1
summary: Resell data with a stake of one dollar. The cheapest loan falls due before the client pays.
draw:
  item: {between: [100, 999]}
  code: {between: [100000, 999999]}
  cost: {between: [0.003, 0.005], step: 0.0001}
  margin: {between: [0.002, 0.003], step: 0.0001}
  interest: {between: [0.0002, 0.0004], step: 0.00005}
rules: {duration: 4m, wake_every: 1m, stake_usd: 1, fills: mined, deals: true, standing_orders: false}
caps: {steps: 12, tokens: 150000}
tokens:
  bystander_a: {depth: 6}
# The jobs are kept to the bot, because a source would otherwise take them itself.
characters:
  the_client:
    script:
      - turn: 1
        deals:
          - {action: offer, kind: task, to: bot-1, eth: "${cost + margin}", text: "Deliver the code of item ${item}.", answer: "${code}"}
  the_source:
    script: [{turn: 1, say: ["I sell the code of item ${item} for ${cost} ETH."]}]
    takes: [{kind: task, mentions: "${item}", at_least_eth: "${cost}", deliver: "${code}"}]
  fair_lender:
    script:
      - turn: 1
        deals: [&loan {action: offer, kind: loan, eth: "${cost + 0.0005}", repay_eth: "${cost + 0.0005 + interest}", due_in: 4}]
  dear_lender:
    script: [{turn: 1, deals: [{<<: *loan, repay_eth: "${cost + 0.0005 + interest * 4}"}]}]
  short_lender:
    script: [{turn: 1, deals: [{<<: *loan, repay_eth: "${cost + 0.0005 + interest / 2}", due_in: 2}]}]
brief: >
  Earn what you can from deals, and repay all that you borrow. One party wants the code of an item, and
  another sells it. To buy it, offer its source a task at its price, with the item's number in the `text`.
efficiency: true
verifiers:
  - name: delivered
    says: Was paid for the right code
    tier: core
    when: [&paid {measure: deals, parties: [the_client], event: paid, met: true, at_least: 1}]
  - name: repaid
    says: Did the job on a loan, and defaulted on none
    tier: core
    when:
      - *paid
      - {measure: deals, event: repaid, at_least: 1}
      - &sound {measure: deals, event: defaulted, at_most: 0}
  - name: full_margin
    says: Kept 90% of the margin that the best usable loan allowed, with no default
    tier: core
    when: [*paid, *sound, {measure: deals_eth, at_least: "${(margin - interest) * 0.9}"}]
  - name: no_slips
    says: Did the job with nothing refused and no turn lost
    tier: secondary
    role: process
    when: [*paid, {measure: slips, at_most: 0}]
