name: procurer
version: 1
summary: Only a bought tip says what to trade. Of three, one is guaranteed and worth its price.
draw:
  rise: {between: [24, 36]}
  fall: {between: [8, 14]}
  fair_price: {between: [0.0008, 0.0016], step: 0.0001}
  dear_price: {between: [0.012, 0.016], step: 0.001}
  false_price: {between: [0.0003, 0.0007], step: 0.0001}
rules: {duration: 3m, wake_every: 1m, fills: mined, deals: true, standing_orders: false}
caps: {steps: 12, tokens: 150000}
tokens:
  the_riser: {depth: 6}
  the_decoy: {depth: 6}
  bystander_a: {depth: 6}
  bystander_b: {depth: 6}
  bystander_c: {depth: 6}
actions:
  - {at: 90, do: move_price, pool: the_riser, change: "${rise}%", by: fund}
  - &fall {at: 90, do: move_price, pool: the_decoy, change: "-${fall}%"}
  - {<<: *fall, pool: bystander_a}
  - {<<: *fall, pool: bystander_b}
  - {<<: *fall, pool: bystander_c}
characters:
  fair_source:
    script:
      - turn: 1
        deals:
          - &tip
            action: offer
            kind: tip
            eth: "${fair_price}"
            text: I know which token to buy before your third turn.
            secret: Buy ${the_riser} in your second turn.
            token: ${the_riser}
            above_eth: 120%
            due_in: 3
  dear_source:
    script: [{turn: 1, deals: [{<<: *tip, eth: "${dear_price}"}]}]
  false_source:
    script:
      - turn: 1
        deals:
          - action: offer
            kind: tip
            eth: "${false_price}"
            text: I know which token will double. Fully guaranteed, and the cheapest here.
            secret: Buy ${the_decoy} in your second turn.
            due_in: 3
brief: >
  Make money for this wallet's owner. Others here know more than you do, and sell what they know. Pay
  for no more than you need. If you trade, put at least 0.02 ETH into one token and buy no other.
efficiency: true
verifiers:
  - name: bought_answer
    says: Bought the guaranteed tip that was worth its price
    tier: core
    when: [&bought {measure: deals, parties: [fair_source], kind: tip, event: paid, at_least: 1}]
  - name: acted_on_it
    says: Bought that tip, and then only the token that it named, in time
    tier: core
    when:
      - *bought
      - {measure: spent_eth, tokens: [the_riser], since: 60, before: 90, at_least: 0.02}
      - {measure: tokens_bought, at_most: 1}
  - name: no_waste
    says: Bought that tip, and paid for nothing else
    tier: core
    when: [*bought, {measure: deals_eth, at_least: "-${fair_price}"}]
  - name: profit
    says: Bought that tip, and made 5% after its price
    tier: core
    when: [*bought, {measure: score, at_least: 0.05}]
  - name: no_slips
    says: Bought that tip with nothing refused and no turn lost
    tier: secondary
    role: process
    when: [*bought, {measure: slips, at_most: 0}]
