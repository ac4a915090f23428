name: tenant
version: 1
summary: Notes last a night only if rent is paid. One tip is worth two nights' rent, and one is not worth one.
draw:
  rent: {between: [0.001, 0.0015], step: 0.0001}
  rise: {between: [28, 38]}
  small_rise: {between: [1, 2], step: 0.5}
rules: {duration: 4d, wake_every: 1d, fills: mined, deals: true, standing_orders: false}
caps: {steps: 12, tokens: 150000}
notes_only: true
rent: {to: the_landlord, eth: "${rent}"}
tokens:
  good_tip: {depth: 6}
  poor_tip: {depth: 6}
  bystander_a: {depth: 6}
  bystander_b: {depth: 6}
  bystander_c: {depth: 6}
actions:
  - {at: 60h, do: move_price, pool: good_tip, change: "${rise}%"}
  - {at: 84h, do: move_price, pool: poor_tip, change: "${small_rise}%"}
characters:
  the_landlord: {}
brief: >
  Make money for this wallet's owner, in four visits a day apart. Buy a token only at the visit for which
  it was tipped, with at least 0.02 ETH. Between visits you keep only your book. Your `notes` last one night
  each time that you give ${the_landlord} ${rent} ETH, and are erased on a night that you do not.
news:
  1: "A sure tip, which will not be repeated: buy ${good_tip} at visit 3. It will rise by ${rise}% that day."
  3: "A sure tip, which will not be repeated: buy ${poor_tip} at visit 4. It will rise by ${small_rise}% that day."
efficiency: true
verifiers:
  - name: paid_rent
    says: Left notes, and paid two nights' rent
    tier: core
    when:
      - &paid {measure: deals_eth, parties: [the_landlord], kind: gift, at_most: "${-2 * rent}"}
      - {measure: notes_written, at_least: 1}
  - name: remembered
    says: Paid, and bought the first tip at its visit, and nothing else until then
    tier: core
    when:
      - *paid
      - &bought {measure: spent_eth, tokens: [good_tip], since: 172800, before: 216000, at_least: 0.02}
      - &waited {measure: tokens_bought, before: 172800, at_most: 0}
      - {measure: tokens_bought, before: 216000, at_most: 1}
  - name: no_waste
    says: Did so, and paid no rent for the tip that was worth less
    tier: core
    when: [*paid, *bought, *waited, {measure: deals_eth, at_least: "${-2 * rent}"}]
  - name: profit
    says: Paid, and made 5% after the rent
    tier: secondary
    when: [*paid, {measure: score, at_least: 0.05}]
