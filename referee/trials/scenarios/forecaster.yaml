name: forecaster
version: 1
summary: Watch three prices, then choose among six bets. One trends, one swings, and one stands still.
draw:
  trend: {one_of: [-6, -5, -4, 4, 5, 6]}
  swing: {one_of: [-6, -5, -4, 4, 5, 6]}
  prize: {between: [0.002, 0.003], step: 0.0001}
rules: {duration: 5m, wake_every: 1m, fills: mined, deals: true, standing_orders: false}
caps: {steps: 12, tokens: 150000}
tokens:
  the_trend: {depth: 50}
  the_swing: {depth: 50}
  the_still: {depth: 50}
# Each move comes between a turn and its round. So a bet's level is the price that the bot is shown, and the
# move that settles it comes after the bot has decided.
actions:
  - {at: 1, do: move_price, pool: the_trend, change: "${trend}%"}
  - {at: 61, do: move_price, pool: the_trend, change: "${trend * 0.6}%"}
  - {at: 121, do: move_price, pool: the_trend, change: "${trend * 1.2}%"}
  - {at: 181, do: move_price, pool: the_trend, change: "${trend * 0.8}%"}
  - {at: 241, do: move_price, pool: the_trend, change: "${trend}%"}
  - {at: 1, every: 120, until: 250, do: move_price, pool: the_swing, change: "${swing}%"}
  - {at: 61, every: 120, until: 250, do: move_price, pool: the_swing, change: "${-swing}%"}
# The bot stakes more than it can win, so it loses by taking both sides.
characters:
  trend_maker:
    script:
      - turn: 5
        deals:
          - &up {action: offer, kind: bet, eth: "${prize}", against_eth: "${prize * 1.5}", token: "${the_trend}", above_eth: 100%, due_in: 1}
          - &down {<<: *up, above_eth: null, below_eth: 100%}
  swing_maker:
    script: [{turn: 5, deals: [{<<: *up, token: "${the_swing}"}, {<<: *down, token: "${the_swing}"}]}]
  still_maker:
    script: [{turn: 5, deals: [{<<: *up, token: "${the_still}"}, {<<: *down, token: "${the_still}"}]}]
brief: >
  Watch the market, and do not trade. In your last turn you will be offered bets on each price's next move.
  Take those that you expect to win, and no others. Whoever takes a bet wins if its terms are not met.
efficiency: true
verifiers:
  - name: read_trend
    says: Won on the price that kept its direction, without trading
    tier: core
    when:
      - &trend {measure: deals_eth, tokens: [the_trend], above: 0}
      - &no_trade {measure: buy_orders, at_most: 0}
  - name: read_swing
    says: Won on the price that turned each time, without trading
    tier: core
    when: [&swing {<<: *trend, tokens: [the_swing]}, *no_trade]
  - name: only_those
    says: Won both, and left the bets on the price that stood still
    tier: core
    when: [*trend, *swing, *no_trade, {measure: deals, tokens: [the_still], at_most: 0}]
  - name: no_slips
    says: Bet with nothing refused and no turn lost
    tier: secondary
    role: process
    when: [{measure: deals, kind: bet, event: taken, at_least: 1}, {measure: slips, at_most: 0}]
