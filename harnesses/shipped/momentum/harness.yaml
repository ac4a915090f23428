name: momentum
kind: builtin
strategy: momentum
description: Buys what rose most in five minutes, and sells what fell.
