"""A private chain with Uniswap's own contracts, on which a scripted market sends real transactions."""

from chain.sandbox.errors import SandboxError
from chain.sandbox.fair import fair_market
from chain.sandbox.fair_prices import Edge
from chain.sandbox.sandbox import Sandbox
from chain.sandbox.script import MarketScript
from chain.sandbox.seeded import seeded_market
from chain.sandbox.specs import TOKEN_KINDS, PoolSpec, TokenSpec

__all__ = [
    "TOKEN_KINDS",
    "Edge",
    "MarketScript",
    "PoolSpec",
    "Sandbox",
    "SandboxError",
    "TokenSpec",
    "fair_market",
    "seeded_market",
]
