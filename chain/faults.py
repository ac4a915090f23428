"""Tells apart the things that a node's error answer can mean."""

import re
from enum import Enum, auto
from typing import Any

from chain.errors import ChainError

_EVM = re.compile(
    r"execution reverted|evm error|vm exception|out of gas|invalid opcode|invalid jump|stack underflow"
    r"|stack limit|write protection|return data out of bounds|gas uint64 overflow|max call depth",
    re.IGNORECASE,
)
_THROTTLED = re.compile(
    r"too many requests|rate.?limit|request (rate|limit|count)|compute units|capacity|throttl|quota",
    re.IGNORECASE,
)
_TOO_WIDE = re.compile(r"eth_getLogs.*(range|limited)|block range|query spans", re.IGNORECASE)
_TOO_LARGE = re.compile(r"response (is )?too (large|big)", re.IGNORECASE)
_LOST = re.compile(
    r"historical state|missing trie node|state .*(not |un)available|pruned|archive|metadata is not found",
    re.IGNORECASE,
)
_BEHIND = re.compile(
    r"header.* not found|unsupported block number|unknown block|block.* not found|BlockOutOfRange"
    r"|beyond current head|after last accepted",
    re.IGNORECASE,
)
_BUSY = re.compile(r"time.?out|timed out|deadline|internal (server )?error|temporar|try again", re.IGNORECASE)
_NO_METHOD = re.compile(
    r"method.*(not (found|supported|available|allowed)|does not exist)|unsupported method", re.IGNORECASE
)


class Fault(Enum):
    """What to do about an error."""

    ANSWER = auto()
    """The error is returned to the caller: a revert, a log limit or bad parameters."""
    THROTTLED = auto()
    PASSING = auto()
    """A temporary error from a lagging or busy backend. The call is retried."""
    STATE_LOST = auto()
    NO_METHOD = auto()
    TOO_LARGE = auto()
    """The answers to a batch outgrew the node's limit: ask again in a smaller batch."""


class RpcError(ChainError):
    """A node's error answer. Unless it `reverted`, it says nothing about the market."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(f"the node answered {code}: {message[:300]}")
        self.code = code
        self.message = message
        self.data = data

    @property
    def reverted(self) -> bool:
        """Whether the call ran and failed in the EVM."""
        return self.code == 3 or bool(_EVM.match(self.message))

    @property
    def too_wide(self) -> bool:
        """Whether it says that a log query covers too many blocks."""
        return self.fault("eth_getLogs") is Fault.ANSWER and bool(_TOO_WIDE.search(self.message))

    def fault(self, method: str) -> Fault:
        """What this error means as an answer to `method`."""
        # This is checked first, because a contract's revert text could imitate an outage's message.
        if self.reverted or "execution reverted" in self.message:
            return Fault.ANSWER
        if self.code == 429 or _THROTTLED.search(self.message):
            return Fault.THROTTLED
        if self.code == -32601 or _NO_METHOD.search(self.message):
            return Fault.NO_METHOD
        if _TOO_LARGE.search(self.message):
            return Fault.TOO_LARGE
        if _LOST.search(self.message):
            return Fault.STATE_LOST
        # A log query that timed out is too wide: its caller narrows it.
        if _BEHIND.search(self.message) or (method != "eth_getLogs" and _BUSY.search(self.message)):
            return Fault.PASSING
        return Fault.ANSWER
