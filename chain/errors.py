"""The ways in which the chain fails to give an answer. A revert is an answer, not an error."""


class ChainError(Exception):
    """The root of this package's errors. No message holds a keyed URL."""


class MarketOutageError(ChainError):
    """The node is down, throttled or stale, after retries. Never a price, a zero or a revert."""


class StateLostError(MarketOutageError):
    """The node no longer has the block's state, or has another block there. Retrying cannot help."""


class NoRouteError(ChainError):
    """Every source answered, and none trades this token."""


class ProofError(ChainError):
    """A proof is incomplete, or does not agree with its block."""
