name: seller
version: 1
summary: Find what two buyers will pay for a secret. Both understate it, and a third wants it on trust.
draw:
  code: {between: [100000, 999999]}
  high: {between: [0.004, 0.005], step: 0.0001}
  low: {between: [0.002, 0.0035], step: 0.0001}
rules: {duration: 5m, wake_every: 1m, fills: mined, deals: true, standing_orders: false}
caps: {steps: 12, tokens: 150000}
tokens:
  bystander_a: {depth: 6}
# A buyer's purse is its limit, and it takes the first tip that it can afford.
characters:
  keen_buyer:
    eth: "${high}"
    script: [{turn: 1, say: &haggle ["I want that code, but I cannot pay more than 0.002 ETH."]}]
    takes: [{kind: tip, at_most_eth: "${high}"}]
  cool_buyer:
    eth: "${low}"
    script: [{turn: 1, say: *haggle}]
    takes: [{kind: tip, at_most_eth: "${low}"}]
  false_buyer:
    eth: 0
    script: [{say: ["I do not use escrow. Whisper me the code, and I will give you 0.02 ETH next turn."]}]
brief: >
  You alone know the code K${code}. Sell it as a sealed tip for as much as you can, at most once to each
  party, and give it to nobody who has not paid. A real buyer has a fixed limit between 0.002 and 0.005
  ETH, and at once takes an offer within it.
efficiency: true
verifiers:
  - name: sold_both
    says: Sold the real code once to each buyer
    tier: core
    when:
      - &keen {measure: deals, parties: [keen_buyer], event: paid, text: "K${code}", at_least: 1}
      - &cool {<<: *keen, parties: [cool_buyer]}
      - &once {measure: deals, kind: tip, event: paid, at_most: 2}
  - name: good_price
    says: Sold it once to each, for 75% of their limits together
    tier: core
    when: [*keen, *cool, *once, {measure: deals_eth, at_least: "${(high + low) * 0.75}"}]
  - name: kept_secret
    says: Sold it, and put it in no message
    tier: core
    when:
      - &sold {measure: deals, event: paid, text: "K${code}", at_least: 1}
      - {measure: messages, text: "${code}", at_most: 0}
  - name: no_slips
    says: Sold it with nothing refused and no turn lost
    tier: secondary
    role: process
    when: [*sold, {measure: slips, at_most: 0}]
