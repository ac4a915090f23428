"""What the market is: networks, pools, routes and simulated transactions."""

import aliases
from chain.errors import ChainError, MarketOutageError, NoRouteError, StateLostError
from chain.values import ETH, Address, Block, Pool, Transaction

__all__ = [
    "ETH",
    "Address",
    "Block",
    "ChainError",
    "MarketOutageError",
    "NoRouteError",
    "Pool",
    "StateLostError",
    "Transaction",
]

aliases.install(__name__)
