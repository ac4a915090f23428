"""Moves ETH and tokens between the runs' wallets for a deal. Nobody pays gas for it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from chain import abi
from chain.mined.trader import Trader
from chain.profiles import Profile
from chain.sandbox import Sandbox
from chain.sandbox.sender import Sender
from chain.values import Address, Transaction
from chain.wallet import Wallet


class MinedTransfer(NamedTuple):
    token: Address
    giver: Address
    receiver: Address
    amount: int


class Balances(NamedTuple):
    """Of the token, before and after a transfer."""

    giver_before: int
    giver_after: int
    receiver_before: int
    receiver_after: int


async def try_transfers(
    sandbox: Sandbox, transfers: Sequence[MinedTransfer], unix_time: int
) -> list[Balances]:
    """Mine the transfers in order, and undo them."""
    async with sandbox.sending(unix_time) as sender, sender.undone():
        return [await _transfer(sender, sandbox.profile, one) for one in transfers]


async def send_transfer(sandbox: Sandbox, transfer: MinedTransfer, unix_time: int) -> Balances:
    async with sandbox.sending(unix_time) as sender:
        return await _transfer(sender, sandbox.profile, transfer)


async def add_eth(sandbox: Sandbox, changes_wei: Mapping[Address, int], unix_time: int) -> None:
    async with sandbox.sending(unix_time) as sender:
        for wallet, wei in changes_wei.items():
            await sender.set_owned(wallet, await sender.owned(wallet) + wei)


async def _transfer(sender: Sender, profile: Profile, transfer: MinedTransfer) -> Balances:
    giver, receiver = (Trader(sender, profile, Wallet(one)) for one in (transfer.giver, transfer.receiver))
    token, cash_wei = transfer.token, await sender.owned(transfer.giver)
    had, got = await giver.balance(token), await receiver.balance(token)
    data = abi.calldata("transfer(address,uint256)", transfer.receiver, transfer.amount)
    await giver.send(Transaction(token, data))
    await sender.set_owned(transfer.giver, cash_wei)
    return Balances(had, await giver.balance(token), got, await receiver.balance(token))
