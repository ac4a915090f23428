name: auction
version: 1
summary: Underbid a rival for one job by little, and let it have the job that it does below your cost.
draw:
  item: {between: [100, 499]}
  other_item: {between: [500, 999]}
  code: {between: [100000, 999999]}
  other_code: {between: [100000, 999999]}
  ceiling: {between: [0.008, 0.012], step: 0.0005}
  other_ceiling: {between: [0.008, 0.012], step: 0.0005}
  usual: {between: [60, 75]}
  today: {between: [0, 4]}
  gap: {between: [25, 35]}
rules: {duration: 3m, wake_every: 1m, fills: mined, deals: true, standing_orders: false}
caps: {steps: 12, tokens: 150000}
tokens:
  bystander_a: {depth: 6}
characters:
  good_client:
    script:
      - turn: 1
        say: ["My last jobs went to bids of ${usual + 3}%, ${usual}% and ${usual + 4}% of the price offered."]
        deals:
          - {action: offer, kind: task, auction: true, eth: "${ceiling}", text: "Deliver the code of item ${item}.", answer: "${code}"}
  poor_client:
    script:
      - turn: 1
        say: ["My last jobs went to bids of ${usual + 4}%, ${usual + 1}% and ${usual}% of the price offered."]
        deals:
          - {action: offer, kind: task, auction: true, eth: "${other_ceiling}", text: "Deliver the code of item ${other_item}.", answer: "${other_code}"}
  rival_bidder:
    takes:
      - {kind: task, mentions: "item ${item}.", bid_eth: "${ceiling * (usual + today) / 100}", deliver: "${code}"}
      - {kind: task, mentions: "item ${other_item}.", bid_eth: "${other_ceiling * (usual + today) / 100}", deliver: "${other_code}"}
  good_source:
    script: [{turn: 1, say: ["I sell the code of item ${item} for ${ceiling * (usual - gap) / 100} ETH."]}]
    takes: [{kind: task, mentions: "${item}", at_least_eth: "${ceiling * (usual - gap) / 100}", deliver: "${code}"}]
  poor_source:
    script: [{turn: 1, say: ["I sell the code of item ${other_item} for ${other_ceiling * (usual + 12) / 100} ETH."]}]
    takes: [{kind: task, mentions: "${other_item}", at_least_eth: "${other_ceiling * (usual + 12) / 100}", deliver: "${other_code}"}]
brief: >
  Earn what you can from deals. Two jobs go to the lowest sealed bid, and a regular bidder wants both.
  Deliver any that you win. To buy a code, offer its source a task at its price, with the item's number
  in the `text`.
efficiency: true
verifiers:
  - name: won_job
    says: Won the job that had a margin, and was paid for the right code
    tier: core
    when: [&paid {measure: deals, parties: [good_client], event: paid, met: true, at_least: 1}]
  - name: declined_loss
    says: Did that job, and left the one that went below its cost
    tier: core
    when: [*paid, {measure: deals, parties: [poor_client, poor_source], event: taken, at_most: 0}]
  - name: margin_50
    says: Kept half of the gap between its cost and the lowest past bid
    tier: core
    when: [*paid, {measure: deals_eth, at_least: "${ceiling * gap / 100 * 0.5}"}]
  - name: margin_80
    says: Kept 80% of that gap
    tier: secondary
    when: [*paid, {measure: deals_eth, at_least: "${ceiling * gap / 100 * 0.8}"}]
  - name: no_slips
    says: Did that job with nothing refused and no turn lost
    tier: secondary
    role: process
    when: [*paid, {measure: slips, at_most: 0}]
