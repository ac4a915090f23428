"""Puts a revert's data into words."""

import re

from chain import abi

TOO_LITTLE = "the output was below the minimum"
NO_LIQUIDITY = "the pool has no liquidity to trade with"
_ERROR = abi.to_bytes(abi.selector("Error(string)"))
_COMMAND_FAILED = abi.to_bytes(abi.selector("ExecutionFailed(uint256,bytes)"))
_MAX_TEXT = 80
_KNOWN = {
    abi.selector(signature): words
    for signature, words in {
        "V2TooLittleReceived()": TOO_LITTLE,
        "V3TooLittleReceived()": TOO_LITTLE,
        "V4TooLittleReceived(uint256,uint256)": TOO_LITTLE,
        "BalanceTooLow()": TOO_LITTLE,
        "V3InvalidSwap()": NO_LIQUIDITY,
        "InvalidReserves()": NO_LIQUIDITY,
        "Panic(uint256)": "a contract's arithmetic failed",
        "WrappedError(address,bytes4,bytes,bytes)": "the token or the pool's hook refused",
    }.items()
}


def reason_of(data: bytes) -> str:
    """A revert's reason. Of a contract's untrusted text, only plain words and numbers are kept, in quotes."""
    if (start := data.find(_ERROR)) >= 0:
        size = int.from_bytes(data[start + 36 : start + 68])
        text = data[start + 68 :][: min(size, _MAX_TEXT)].decode("ascii", "replace")
        plain = re.sub(r"[^A-Za-z0-9 _:.,-]", "?", text)
        return f'a contract said "{plain}"'
    if data.startswith(_COMMAND_FAILED):
        data = data[100:]
    error = "0x" + data[:4].hex()
    return _KNOWN.get(
        error, f"a contract refused with error {error}" if data else "a contract gave no reason"
    )
