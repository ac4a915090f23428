"""Checks a window with `fills: mined` by mining its fills again on a new sandbox."""

from collections.abc import AsyncIterator, Mapping, Sequence

from chain.mined import MinedExchange
from chain.network import Network
from chain.sandbox import Sandbox
from chain.simulate import Simulator
from referee.core.errors import RefereeError
from referee.market import Market
from referee.store.tables import DealEventRow
from referee.verify.audit import Audit, Rechecked, SubjectCheck
from referee.window.mined import SentFills, amounts_of, send_fill, send_round
from referee.window.rebuilding import MarkToRebuild


async def mine_again(
    sandbox: Sandbox, sent: SentFills, wallets: Mapping[str, str], latest: int, audit: Audit
) -> AsyncIterator[Rechecked]:
    """Each fill must meet the block that it names, whose hash covers all before it, and give its amounts.

    `wallets` are the runs' addresses, and `latest` is a Unix time that no fill of the window can have passed.
    """
    sandbox.stake_wei = sent.stake_wei
    for fill in sent.in_order():
        if isinstance(fill, list):
            await _send_round_again(sandbox, fill, sent, latest, audit)
            continue
        time = int(fill.time.timestamp())
        await sandbox.advance(min(time, latest))
        head = await sandbox.head()
        facts: dict[str, tuple[object, object]] = {
            "the second of its `time`": (time, min(max(time, head.time), latest)),
            "its wallet": (fill.wallet["address"], wallets[fill.run_id]),
            "`block`": (fill.block, head.number),
            "`block_hash`": (fill.block_hash, head.hash),
        }
        if all(stored == found for stored, found in facts.values()):
            mined = await send_fill(sandbox, fill)
            facts = {
                f"`{key}`": (stored, found)
                for key, stored, found in zip(mined._fields, amounts_of(fill), mined, strict=True)
            }
        run, name = SubjectCheck(audit, f"run {fill.run_id}"), f"fill {fill.order_id}"
        same = [run.expect(f"{name}: {what}", *pair, "mining it again gives") for what, pair in facts.items()]
        yield Rechecked(fill.order_id, fill.block, "mined", all(same))


async def _send_round_again(
    sandbox: Sandbox, events: Sequence[DealEventRow], sent: SentFills, latest: int, audit: Audit
) -> None:
    try:
        if max(event.time.timestamp() for event in events) > latest:
            raise RefereeError(f"the deals after turn {events[0].turn} are dated after the window")
        await send_round(sandbox, events, sent.wallets)
    except RefereeError as error:
        audit.fail(f"window {events[0].window_id}", str(error))


async def mark_again(
    sandbox: Sandbox, marks: Sequence[MarkToRebuild], latest: int, audit: Audit
) -> AsyncIterator[Rechecked]:
    """Sell each book again at the close, on a sandbox that has mined all of the window's fills."""
    if not marks:
        return
    await sandbox.advance(time := min(int(marks[0].row.time.timestamp()), latest))
    async with (
        Network(sandbox.profile) as network,
        Market(network) as market,
        MinedExchange(sandbox, Simulator(network, market), market, lambda: time) as exchange,
    ):
        block = await network.head()
        for mark in marks:
            found: tuple[str, object, object] | None = ("block_hash", mark.row.block_hash, block.hash)
            if mark.row.block_hash == block.hash:
                found = await mark.difference_by(exchange, block)
            if found:
                what = f"{mark.label}: `{found[0]}`"
                audit.expect(f"run {mark.row.run_id}", what, *found[1:], "mining it again gives")
            yield Rechecked(mark.row.run_id, block.number, "mined", not found)
