# A window. Play it with: referee run window.yaml
network: sandbox     # or robinhood, base, or the path of a profile
duration: 1h         # the sandbox's clock is virtual, so this takes seconds
wake_every: 10m
seed: 7              # leave it out for a new market each time
random_traders: 20
bots:
  - harness: ./my-bot      # a folder with a harness.yaml, relative to this file
    copies: 3
  - harness: momentum      # a shipped harness
  # A model needs its provider's key, such as OPENROUTER_API_KEY, in the environment or in a .env:
  # - harness: ./my-trader
  #   model: openrouter:qwen/qwen3-32b
# rules: {max_orders: 5, stake_usd: 100}
# start: 2027-01-31T14:00Z
# repeat: {times: 24, every: 2h}
