"""A fork of Uniswap V2 with its own factory, fee and router: all the code that a new venue needs."""

from chain import abi
from chain.profiles import V2
from chain.values import Transaction
from chain.venues.v2 import UniswapV2
from chain.wallet import Approval


class ForkSettings(V2):
    router: str
    fee: int


class Fork(UniswapV2):
    name = "fork"
    settings_model = ForkSettings

    def __init__(self, profile, settings):
        super().__init__(profile, settings)
        self.pair_fee = settings.fee
        # Its router cannot add liquidity, so its pools take no positions.
        self.manager = None

    def router(self, pool):
        return self.settings.router

    def swap(self, hops, to, amount, min_out, min_balance=None):
        path = [hops[0].asset_in, *(hop.asset_out for hop in hops)]
        data = abi.calldata("trade(address[],uint256,uint256,address)", path, amount, min_out, to)
        return Transaction(self.settings.router, data, amount if path[0] == self.profile.weth else 0)

    def approvals(self, hop):
        return () if hop.asset_in == self.profile.weth else (Approval(hop.asset_in, self.settings.router),)

    async def history_gas(self, reader, pool):
        return 0
