"""Mined fills: a run's orders as real transactions on a private sandbox, measured by the wallet's balances.

It shares routes, calldata and the sizing of a deposit with paper, and no code that values anything.
"""

from chain.mined.exchange import MinedExchange, send
from chain.mined.trader import MinedAmounts

__all__ = ["MinedAmounts", "MinedExchange", "send"]
