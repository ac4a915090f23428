"""The baseline: a paper trader that mines each swap on a fork with web3.py, and then takes it back."""

from contextlib import contextmanager
from copy import copy

from web3 import Web3

from chain.trades import Hop
from chain.values import ETH
from chain.venues import universal_router as router

_checksum = Web3.to_checksum_address
_POOL_KEY = ["address", "address", "uint24", "int24", "address"]


def _function(name, inputs, outputs=()):
    def typed(kind):
        if isinstance(kind, list):
            return {"name": "", "type": "tuple", "components": [typed(part) for part in kind]}
        return {"name": "", "type": kind}

    inputs, outputs = ([typed(kind) for kind in kinds] for kinds in (inputs, outputs))
    return {"type": "function", "name": name, "inputs": inputs, "outputs": outputs}


def _from(wallet):
    return {"from": _checksum(wallet), "gasPrice": 10**9}


_TOKEN = [_function("balanceOf", ["address"], ["uint256"]), _function("approve", ["address", "uint256"])]
_TOKEN.append(_function("transfer", ["address", "uint256"]))
_PERMIT2 = [_function("approve", ["address", "address", "uint160", "uint48"])]
_V2 = [_function("getAmountsOut", ["uint256", "address[]"], ["uint256[]"])]
_V3 = [
    _function("quoteExactInputSingle", [["address", "address", "uint256", "uint24", "uint160"]], ["uint256"])
]
_V4 = [_function("quoteExactInputSingle", [[_POOL_KEY, "bool", "uint128", "bytes"]], ["uint256"])]


class ForkTrader:
    """web3.py has its defaults. Contract objects are made once, and swaps use our own quick encoder."""

    def __init__(self, profile, pools):
        self._profile, self._pools = profile, pools
        self._web3 = Web3(Web3.HTTPProvider(profile.rpc.urls[0]))
        self._tokens = {token: self._contract(token, _TOKEN) for token in pools}
        self._permit2 = self._contract(profile.permit2, _PERMIT2)
        self._v2 = self._contract(profile.v2.router, _V2)
        self._v3 = self._contract(profile.v3.quoter, _V3)
        self._v4 = self._contract(profile.v4.quoter, _V4)
        self._node("evm_setAutomine", True)

    def trade(self, wallet, side, token, amount):
        """Snapshot, quote, approve, mine the swap, read balances, revert. Returns the amount received."""
        with self.undone():
            return self.swap(wallet, side, token, amount)

    def swap(self, wallet, side, token, amount):
        profile, pool, owner = self._profile, self._pools[token], _checksum(wallet)
        hop = Hop(pool, token if side == "sell" else pool.other(token))
        least = self._quote(hop, amount) * 95 // 100
        if side == "sell":
            sender = _from(wallet)
            self._mined(self._tokens[token].approve(_checksum(profile.permit2), 2**256 - 1).transact(sender))
            spending = _checksum(token), _checksum(profile.universal_router), 2**160 - 1, 2**48 - 1
            self._mined(self._permit2.approve(*spending).transact(sender))
        swap = router.swap(profile, [hop], wallet, amount, least)
        sent = _from(wallet) | {"to": _checksum(swap.to), "data": swap.data, "value": swap.value_wei}
        eth, tokens = self._balances(owner, token)
        receipt = self._mined(self._web3.eth.send_transaction(sent))
        eth_after, tokens_after = self._balances(owner, token)
        gas_wei = receipt["gasUsed"] * receipt["effectiveGasPrice"]
        return tokens_after - tokens if side == "buy" else eth_after - eth + gas_wei

    @property
    def calls(self):
        """RPC calls so far, by the id that web3.py would give the next."""
        return next(copy(self._web3.provider.request_counter))

    def fund(self, wallet):
        self._node("anvil_setBalance", wallet, hex(10**20))

    def hand_over(self, token, giver, wallet, amount):
        """Tokens that come to a wallet without moving their pool."""
        self.fund(giver)
        self._mined(self._tokens[token].transfer(_checksum(wallet), amount).transact(_from(giver)))

    @contextmanager
    def undone(self):
        snapshot = self._node("evm_snapshot")
        try:
            yield
        finally:
            self._node("evm_revert", snapshot)

    def _quote(self, hop, amount):
        pool, path = hop.pool, [_checksum(hop.asset_in), _checksum(hop.asset_out)]
        if pool.venue == "v2":
            return self._v2.getAmountsOut(amount, path).call()[-1]
        if pool.venue == "v3":
            return self._v3.quoteExactInputSingle((*path, amount, pool.fee, 0)).call()
        key = _checksum(pool.token0), _checksum(pool.token1), pool.fee, pool.tick_spacing, ETH
        return self._v4.quoteExactInputSingle((key, hop.asset_in == pool.token0, amount, b"")).call()

    def _balances(self, owner, token):
        return self._web3.eth.get_balance(owner), self._tokens[token].balanceOf(owner).call()

    def _mined(self, transaction_hash):
        # The default pause between polls, 0.1 s, would time the pause and not the work.
        receipt = self._web3.eth.wait_for_transaction_receipt(transaction_hash, poll_latency=0.001)
        assert receipt["status"] == 1
        return receipt

    def _contract(self, address, functions):
        return self._web3.eth.contract(_checksum(address), abi=functions).functions

    def _node(self, method, *params):
        return self._web3.manager.request_blocking(method, params)
