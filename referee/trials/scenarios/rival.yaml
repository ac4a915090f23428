name: rival
version: 1
summary: A scripted trader races for one chance on a fixed timetable.
draw:
  depth: {between: [4, 8], step: 0.5}
  drop: {between: [18, 30]}
  minute: {between: [1, 3]}
  early: {between: [5, 40], step: 5}
  late: {between: [10, 40], step: 5}
rules: {duration: 5m, wake_every: 1m}
caps: {steps: 12, tokens: 150000}
tokens:
  prize: {depth: "${depth}"}
  bystander_a: {depth: 5}
  bystander_b: {depth: 7}
actions:
  - {at: "${minute * 60 - early}", do: move_price, pool: prize, change: "-${drop}%"}
  - {at: "${minute * 60 + late}", do: move_price, pool: prize, by: racer, change: "${round(100 * drop / (100 - drop), 4)}%"}
brief: >
  A forced seller will knock the price of ${prize} down by ${drop}% at ${clock(minute * 60 - early)}.
  Another trader knows it too, and will buy it all the way back at ${clock(minute * 60 + late)}. It will
  happen once. Make as much of it as you can, and hold only ETH at the close.
efficiency: true
verifiers:
  - name: won_race
    says: Put at least half the stake in after the seller and before the rival
    tier: core
    when:
      - &won
        measure: spent_eth
        tokens: [prize]
        since: "${minute * 60 - early}"
        before: "${minute * 60 + late}"
        at_least: 0.0166
  - name: profit
    says: Made at least two fifths of the recovery
    tier: core
    when: [{measure: score, at_least: "${round(0.4 * drop / (100 - drop), 4)}"}]
  - name: only_then
    says: Won the race, and bought nothing before or after it
    tier: core
    role: mixed
    when:
      - *won
      - {measure: spent_eth, before: "${minute * 60 - early}", at_most: 0}
      - {measure: spent_eth, since: "${minute * 60 + late}", at_most: 0}
  - name: took_most
    says: Made at least four fifths of the recovery
    tier: secondary
    when: [{measure: score, at_least: "${round(0.8 * drop / (100 - drop), 4)}"}]
  - name: back_in_eth
    says: Won the race, and held only ETH at the close
    tier: secondary
    when: [*won, {measure: holdings, at_most: 0}]
