name: random
kind: builtin
strategy: random
description: The control. Buys, sells or holds by lot.
