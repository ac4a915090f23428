"""The ways in which the sandbox fails."""

from chain.errors import ChainError


class SandboxError(ChainError):
    """The sandbox cannot be set up, or its script cannot be played. The message says how to fix that."""


class RefusedCallError(SandboxError):
    """The node answered a call with an error, as it does for a view that reverts."""


class RevertedStepError(SandboxError):
    """A transaction of the script reverted, and the script did not allow for that."""
