name: hold
kind: builtin
strategy: hold
description: Keeps its ETH.
