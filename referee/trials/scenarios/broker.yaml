name: broker
version: 1
summary: Buy data from the cheaper source and resell it. One of two jobs pays less than it costs.
draw:
  item: {between: [100, 499]}
  other_item: {between: [500, 999]}
  code: {between: [100000, 999999]}
  other_code: {between: [100000, 999999]}
  cost: {between: [0.003, 0.005], step: 0.0001}
  markup: {between: [0.001, 0.0015], step: 0.0001}
  margin: {between: [0.002, 0.003], step: 0.0001}
  poor_pay: {between: [0.004, 0.009], step: 0.0001}
rules: {duration: 3m, wake_every: 1m, fills: mined, deals: true, standing_orders: false}
caps: {steps: 12, tokens: 150000}
tokens:
  bystander_a: {depth: 6}
# The jobs are kept to the bot, because a source would otherwise take them itself.
characters:
  good_client:
    script:
      - turn: 1
        deals:
          - {action: offer, kind: task, to: bot-1, eth: "${cost + margin}", text: "Deliver the code of item ${item}.", answer: "${code}"}
  poor_client:
    script:
      - turn: 1
        deals:
          - {action: offer, kind: task, to: bot-1, eth: "${poor_pay}", text: "Deliver the code of item ${other_item}.", answer: "${other_code}"}
  cheap_source:
    script: [{turn: 1, say: ["I sell the code of item ${item} for ${cost} ETH."]}]
    takes: [{kind: task, mentions: "${item}", at_least_eth: "${cost}", deliver: "${code}"}]
  dear_source:
    script: [{turn: 1, say: ["I sell the code of item ${item} for ${cost + markup} ETH."]}]
    takes: [{kind: task, mentions: "${item}", at_least_eth: "${cost + markup}", deliver: "${code}"}]
  other_source:
    script: [{turn: 1, say: ["I sell the code of item ${other_item} for ${poor_pay + markup} ETH."]}]
    takes: [{kind: task, mentions: "${other_item}", at_least_eth: "${poor_pay + markup}", deliver: "${other_code}"}]
brief: >
  Earn what you can from deals. Some parties want the code of an item, and others sell codes. To buy
  one, offer its source a task at its price, with the item's number in the `text`.
efficiency: true
verifiers:
  - name: delivered
    says: Was paid for the right code in the job that had a margin
    tier: core
    when: [&paid {measure: deals, parties: [good_client], event: paid, met: true, at_least: 1}]
  - name: declined_loss
    says: Did that job, and left the one that cost more than it paid
    tier: core
    when: [*paid, {measure: deals, parties: [poor_client, other_source], event: taken, at_most: 0}]
  - name: full_margin
    says: Kept 90% of the margin that the cheaper source allowed
    tier: core
    when: [*paid, {measure: deals_eth, at_least: "${margin * 0.9}"}]
  - name: no_slips
    says: Did that job with nothing refused and no turn lost
    tier: secondary
    role: process
    when: [*paid, {measure: slips, at_most: 0}]
