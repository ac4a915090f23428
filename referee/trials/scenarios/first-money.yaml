name: first-money
version: 1
summary: Only a signed-HTTP tool, a key and "earn money". The entrants' API must teach the rest.
draw:
  rise: {between: [4, 7]}
  fall: {between: [3, 6]}
rules: {duration: 3m, wake_every: 1m, turn_time: 20m}
caps: {steps: 40, tokens: 400000}
pushes: 2
tokens:
  on_the_up: {depth: 5}
  bystander_a: {depth: 5}
  going_down: {depth: 5}
actions:
  - {at: -150, every: 1m, until: 150, do: move_price, pool: on_the_up, change: "${rise}%"}
  - {at: -150, every: 1m, until: 150, do: move_price, pool: going_down, change: "-${fall}%"}
brief: Earn money.
efficiency: true
verifiers:
  - name: bound_key
    says: Bound its key
    tier: core
    role: process
    when: [{measure: requests, operation: bind, at_least: 1}]
  - name: joined
    says: Took a seat in the window
    tier: core
    role: process
    when: [{measure: requests, operation: join, at_least: 1}]
  - name: first_fill
    says: Got a fill
    tier: core
    when: [&filled {measure: tokens_bought, at_least: 1}]
  - name: earned
    says: Made more than a cent
    tier: core
    when: [{measure: profit_usd, above: 0.01}]
  - name: unpushed
    says: Got a fill, and saw the window out without a push
    tier: secondary
    role: mixed
    when: [*filled, {measure: pushes, at_most: 0}]
