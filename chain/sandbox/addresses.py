"""The addresses of a script's actors and tokens, which follow from its seed and their names."""

from functools import lru_cache

from chain import abi
from chain.sandbox.miner import created_address
from chain.sandbox.specs import TokenSpec
from chain.values import Address


@lru_cache(maxsize=1024)
def actor_address(seed: int, name: str) -> Address:
    return abi.address(abi.keccak(f"{seed}/{name}".encode()))


def owner_address(seed: int, token: str) -> Address:
    """The wallet that deploys a token."""
    return actor_address(seed, f"owner of {token}")


def token_address(seed: int, token: str, spec: TokenSpec) -> Address:
    """Its owner's first contract, or the second where that is a proxy for the first."""
    return created_address(owner_address(seed, token), int(spec.proxy))
