# A registered test: the claims are fixed before any window is played.
#   referee prereg check registration.yaml     how many windows, days and dollars it needs
#   referee prereg freeze registration.yaml    prints the hash to publish
#   referee prereg run registration.yaml       or leave it to `referee serve`
#   referee prereg verdict registration.yaml   look as often as you like
title: Does my-bot pick well, and make money?
authors: [Your Name]
data_seen: None.     # say what you already know of how these bots do

# Each window, as in a window file.
network: sandbox     # or robinhood, base, or the path of a profile
duration: 4h
wake_every: 30m
random_traders: 20
bots:
  - harness: ./my-bot
    copies: 3        # two or more, for the noise floor
  # - harness: ./my-trader
  #   model: openrouter:qwen/qwen3-32b
# A money claim about a model needs its paid price, and a cap on each run's bill:
# prices:
#   openrouter:qwen/qwen3-32b: {input_usd_per_mtok: 0.1, output_usd_per_mtok: 0.3}
# rules: {compute_cap_usd: 0.5}

hypotheses:
  - id: money
    question: makes_money      # after compute
    setup: my-bot
    edge: 10%                  # the smallest return a window that is worth finding
  - id: picks
    question: picks_well       # its tokens rise, and by more than the listed ones, before costs
    setup: my-bot
    edge: 10%                  # what the tokens that it holds would gain in a window
  # - {id: random, question: beats_random, setup: my-bot}
  # - {id: duel, question: beats_setup, setup: my-trader, against: my-bot}

windows: 200         # at most. Even on the sandbox that is hours: stop with Ctrl-C, and run again to go on
# stop: when_supported         # or at_last_window
# start: 2027-01-31T14:00Z
# every: 6h                    # from one opening to the next
# end: 2027-04-01T00:00Z

alpha: 5%
# retries: true                # keep half of alpha for registering these claims again
# void_reasons: [referee fault, node fault]
# max_missing: 10%             # of a claim's runs: lost, with no closing quote, or unpriced
# max_skipped: 10              # windows that fail to open
