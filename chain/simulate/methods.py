"""Runs scripts on a node: by `eth_simulateV1`, or by `eth_call` with the probe as the wallet's code."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import Any

from chain import abi
from chain.errors import MarketOutageError
from chain.memo import Memo
from chain.network import Network
from chain.profiles import Profile
from chain.reads import Reading
from chain.rpc import RpcError
from chain.simulate import charges, disguise, probe
from chain.simulate.probe import PROBE_ADDRESS, WHOLE_REPLY, CallReport
from chain.simulate.script import (
    FUNDS_WEI,
    READING_GAS,
    Script,
    ScriptResult,
    SetupStep,
    SimulatedReceipt,
    gas_limit,
    is_approval,
)
from chain.values import Address, Block, Header, Transaction
from chain.wallet import Slot

SIMULATE, CALL = "eth_simulateV1", "eth_call"

_TOO_MANY_BLOCKS = -38026
_FUNDED = {"balance": hex(FUNDS_WEI)}
_SCAN_GAS, _KEY_GAS = 1_500_000, 2_600
_MAX_TRANSACTION_GAS = 16_000_000
_REVERT_BYTES = 420
_WARMED_BY_APPROVALS = 20_000
_MOST_WARMED_BY_SETUP = 400_000


async def best_method(network: Network) -> str:
    """`eth_simulateV1` where the node has it."""
    return SIMULATE if await network.supports(SIMULATE) else CALL


async def by_simulation(network: Network, script: Script, block: Block) -> ScriptResult:
    """Each of the wallet's transactions is one of the node's, so gas is exact and the wallet has no code."""
    result, l1_gas = await _looking_ahead(network, script, block, 0)
    if not l1_gas or network.profile.l1_fee != "arbitrum":
        return result
    if not (result.ok and all(result.setup_ok)):
        # L1 gas comes out of a transaction's gas limit, and a real wallet would raise the limit by as much.
        result, _ = await _looking_ahead(network, script, block, l1_gas)
    return result._replace(has_l1_gas=True)


async def _looking_ahead(
    network: Network, script: Script, block: Block, l1_gas: int
) -> tuple[ScriptResult, int]:
    """The result, and the L1 gas of a plain transfer. A delay passes in as many blocks as the node allows."""
    header = await network.header(block)
    *far, near = disguise.blocks_ahead(network.profile, script.delay_s)

    async def simulate(ask: Callable[[str, Any], Awaitable[Any]], ahead: int) -> tuple[ScriptResult, int]:
        blocks = _blocks(network.profile, script, block, header, l1_gas, ahead)
        # Without validation some nodes show contracts a base fee of 0.
        request = {"blockStateCalls": blocks, "traceTransfers": True, "validation": True}
        reply = await ask(SIMULATE, [request, hex(block.number)])
        try:
            calls, answers = ([call for one in some for call in one["calls"]] for some in (blocks, reply))
            return _simulated(script, calls, answers, block, disguise.helper_addresses(header).payer)
        except (KeyError, IndexError, TypeError, ValueError):
            raise MarketOutageError(f"the node's answer to {SIMULATE} is incomplete") from None

    for ahead in far:
        try:
            if ahead < network.too_many_blocks:
                return await simulate(network.rpc.call, ahead)
        except RpcError as error:
            # Only the node's own limit is remembered: another error may be this script's alone.
            if error.code == _TOO_MANY_BLOCKS:
                network.too_many_blocks = min(ahead, network.too_many_blocks)
    return await simulate(network.ask, near)


def _blocks(
    profile: Profile, script: Script, block: Block, header: Header, l1_gas: int, ahead: int
) -> list[dict[str, Any]]:
    """Gas limits leave room for `l1_gas`, which is that of a plain transfer, at the same rate."""
    price, helpers = hex(block.base_fee_wei), disguise.helper_addresses(header)
    # A probe that spends a token is given it by an override, which is found for the probe's usual address.
    spends = any(is_approval(step.transaction) and not step.by_wallet for step in script.setup)
    place = PROBE_ADDRESS if spends else helpers.probe

    def limit(transaction: Transaction, gas: int = 0) -> int:
        return (gas or gas_limit(transaction)) + charges.l1_gas_of(transaction, l1_gas)

    def sent(by: Address, transaction: Transaction, gas: int = 0) -> dict[str, str]:
        call = {"from": by, "to": transaction.to, "data": transaction.data, "gasPrice": price}
        return call | {"value": hex(transaction.value_wei), "gas": hex(limit(transaction, gas))}

    def probed(calls: Sequence[str], at: Address = place, *, undo: bool = False) -> dict[str, str]:
        gas = 400_000 + sum(20_000 + 300 * len(call) + int(call[42:50], 16) * 33 // 32 for call in calls)
        program = Transaction(at, probe.program(calls, undo=undo))
        return sent(helpers.reader, program, min(gas, _MAX_TRANSACTION_GAS))

    setup: list[dict[str, str]] = []
    for by_wallet, steps in groupby(script.setup, lambda step: step.by_wallet):
        if by_wallet:
            setup += [sent(script.wallet, step.transaction) for step in steps]
        else:
            setup.append(probed([_step(step) for step in steps]))
    # A real wallet reads its balances outside any transaction, so what the readings write is undone.
    readings = [_reading(one) for one in script.readings]
    trade = [probed(readings, undo=True)]
    if script.transactions:
        trade += [sent(script.wallet, one) for one in script.transactions]
        trade.append(sent(helpers.payer, Transaction(helpers.payee, "0x", charges.TRANSFER_WEI)))
        trade.append(probed([*readings, probe.eth_balance(helpers.payer)], undo=True))

    blocks: list[dict[str, Any]] = [
        {"calls": calls} for calls in ([setup, trade] if script.delay_s else [setup + trade])
    ]
    # Twice the gas limits leaves room for a node that also asks for an L1 fee.
    funds_wei = script.funds_wei(2 * sum(map(limit, script.sent)) * block.base_fee_wei)
    blocks[0]["stateOverrides"] = {
        **dict.fromkeys((helpers.reader, helpers.payer, helpers.payee), _FUNDED),
        **_overrides(profile, [script], place),
        script.wallet: {"balance": hex(funds_wei)},
    }
    places = [(1, 1), (1 + ahead, 1 + script.delay_s)][: len(blocks)]
    if script.scans:
        codes = {scan.contract: "scanner" for scan in script.scans} | {PROBE_ADDRESS: "probe"}
        scanners = {contract: {"code": probe.code(name)} for contract, name in codes.items()}
        blocks.append({"calls": [probed(_scans(script), PROBE_ADDRESS)], "stateOverrides": scanners})
        places.append((places[-1][0] + 1, places[-1][1] + 1))
    for one, later in zip(blocks, places, strict=True):
        one["blockOverrides"] = disguise.block_overrides(profile, block, header, *later)
    return blocks


async def by_call(network: Network, script: Script, block: Block, codes: Memo) -> ScriptResult:
    """All in one call. `codes` remembers the code of the contracts that are scanned."""
    if not script.scans:
        return (await by_packed_call(network, [script], block))[0]

    async def scanned() -> list[ScriptResult]:
        # Code cannot change within a call, so the scanner is a proxy for the token during all of it.
        swapped: dict[Address, str] = {}
        for contract, _ in script.scans:
            ask = partial(network.ask, "eth_getCode", [contract, hex(block.number)])
            own = await codes.get(("code", contract), ask)
            swapped |= {contract: probe.code("scanner"), _beside(contract): own}
        return await by_packed_call(network, [script], block, swapped)

    unscanned = by_packed_call(network, [script._replace(scans=())], block)
    (result,), (scan,) = await asyncio.gather(unscanned, scanned())
    return result._replace(slots=scan.slots if (scan.ok, scan.after) == (result.ok, result.after) else ())


async def delivered(
    network: Network, script: Script, transfer: Transaction, block: Block
) -> list[int | None]:
    """The receiver's balance after a token's transfer from the wallet: as it is, and as a contract.

    Each is an `eth_call` on the script's overrides. None where it reverts.
    """
    gas, token = gas_limit(transfer), transfer.to
    overrides = _overrides(network.profile, [script], PROBE_ADDRESS)
    del overrides[PROBE_ADDRESS]
    overrides[token] = {**overrides.get(token, {}), "code": probe.code("transfer")}
    overrides[_beside(token)] = {"code": await network.ask("eth_getCode", [token, hex(block.number)])}
    call = {"from": script.wallet, "to": token, "data": transfer.data, "gas": hex(gas)}
    call["gasPrice"] = hex(block.base_fee_wei)

    async def with_wallet(fields: dict[str, str]) -> int | None:
        wallet = {script.wallet: {"balance": hex(script.funds_wei(gas * block.base_fee_wei)), **fields}}
        try:
            reply = await network.rpc.call(CALL, [call, hex(block.number), overrides | wallet])
        except RpcError as error:
            if error.reverted:
                return None
            raise MarketOutageError(f"{CALL}: {error}") from None
        return next(iter(abi.words(reply)), None)

    return list(await asyncio.gather(with_wallet({}), with_wallet({"code": probe.code("probe")})))


def _beside(contract: Address) -> Address:
    """Where a contract's own code is put while ours stands in front of it."""
    return abi.address(int(contract, 16) ^ 1)


async def by_packed_call(
    network: Network, scripts: Sequence[Script], block: Block, swapped: dict[Address, str] | None = None
) -> list[ScriptResult]:
    """One wallet's scripts in one call, each undone before the next. Returns as many as the gas allowed."""
    overrides, origin = _overrides(network.profile, scripts, PROBE_ADDRESS), scripts[0].wallet
    # The node takes the whole call's gas from its origin before it begins.
    funds_wei = scripts[-1].funds_wei(0) + network.profile.rpc.call_gas * block.base_fee_wei
    overrides[origin] = {"balance": hex(funds_wei), "code": probe.code("probe")}
    for contract, code in (swapped or {}).items():
        overrides[contract] = {**overrides.get(contract, {}), "code": code}
    frames = [_frame(script) for script in scripts]
    data = probe.program(
        probe.call(PROBE_ADDRESS, probe.program(frame, undo=True), 0, WHOLE_REPLY) for frame in frames
    )
    gas, price = hex(network.profile.rpc.call_gas), hex(block.base_fee_wei)
    call = {"from": origin, "to": PROBE_ADDRESS, "data": data, "gas": gas, "gasPrice": price}
    reply = await network.ask(CALL, [call, hex(block.number), overrides])
    results = []
    for script, frame, report in zip(scripts, frames, probe.reports(abi.to_bytes(reply)), strict=False):
        if not (result := _framed(script, frame, probe.reports(report.data))):
            break
        results.append(result)
    if not results:
        raise MarketOutageError(f"the node ignores code overrides in {CALL}, or allows it too little gas")
    return results


def _frame(script: Script) -> list[str]:
    def by_wallet(transaction: Transaction) -> str:
        inner = probe.call(
            transaction.to, transaction.data, gas_limit(transaction), _REVERT_BYTES, transaction.value_wei
        )
        return probe.call(script.wallet, probe.program([inner]), 0, WHOLE_REPLY)

    readings = [_reading(one) for one in script.readings]
    setup = [by_wallet(step.transaction) if step.by_wallet else _step(step) for step in script.setup]
    return [*setup, *readings, *map(by_wallet, script.transactions), *readings, *_scans(script)]


def _framed(script: Script, frame: Sequence[str], found: Sequence[CallReport]) -> ScriptResult | None:
    """None where the call's gas ran out on the way."""
    if len(found) < len(frame):
        return None
    left = iter(found)
    setup = [_inner(next(left)) if step.by_wallet else next(left) for step in script.setup]
    before = [next(left) for _ in script.readings]
    sent = [_inner(next(left)) for _ in script.transactions]
    if None in setup or None in sent:
        return None
    # What came earlier in the call has warmed storage that a real transaction would find cold. It cannot
    # have saved more gas than it burned itself, so that is added, and the estimate is never too low.
    swaps = (one for step, one in zip(script.setup, setup, strict=True) if not is_approval(step.transaction))
    warmed = min(sum(one.gas_used for one in (*swaps, *before) if one), _MOST_WARMED_BY_SETUP)
    receipts: list[SimulatedReceipt] = []
    for transaction, report in zip(script.transactions, filter(None, sent), strict=True):
        extra = _WARMED_BY_APPROVALS + warmed * (len(receipts) == len(sent) - 1 or not report.ok)
        receipts.append(
            SimulatedReceipt(report.ok, _intrinsic_gas(transaction) + report.gas_used + extra, report.data)
        )
    return ScriptResult(
        CALL,
        tuple(one.ok for one in setup if one),
        _until_revert(receipts),
        _words(script, iter(before)),
        _words(script, left),
        _slots(script, left),
    )


def _simulated(
    script: Script, calls: Sequence[dict[str, str]], answers: Sequence[Any], block: Block, payer: Address
) -> tuple[ScriptResult, int]:
    sent, transfer, probed = [], [], []
    for call, answer in zip(calls, answers, strict=True):
        ok = int(answer["status"], 16) == 1
        data = abi.to_bytes(answer["returnData"] if ok else _revert_data(answer))
        gas_used, logs = int(answer["gasUsed"], 16), answer.get("logs") or ()
        if call["from"] == script.wallet:
            sent.append(SimulatedReceipt(ok, gas_used, b"" if ok else data[:_REVERT_BYTES], logs))
        elif call["from"] == payer:
            transfer.append(SimulatedReceipt(ok, gas_used, b"", logs))
        else:
            probed += probe.reports(data)
    trades, readings = len(script.transactions), len(script.readings)
    steps = sum(not step.by_wallet for step in script.setup)
    if len(probed) != steps + readings + (readings + 1) * bool(trades) + len(script.scans):
        raise ValueError("the probe did not finish")
    receipts, left = iter(sent), iter(probed)
    setup_ok = tuple(next(receipts).ok if step.by_wallet else next(left).ok for step in script.setup)
    charged = list(receipts)
    before = after = _words(script, left)
    l1_gas = 0
    if trades:
        after, eth = _words(script, left), Reading(script.wallet)
        node = charges.Charges(transfer[0], FUNDS_WEI - int.from_bytes(next(left).data), block.base_fee_wei)
        l1_gas = node.l1_gas
        if eth in after:
            after[eth] = before[eth] + node.eth_moved(script.wallet, charged, after[eth] - before[eth])
    own = _until_revert([charges.without_traces(one) for one in charged])
    return ScriptResult(SIMULATE, setup_ok, own, before, after, _slots(script, left)), l1_gas


def _overrides(profile: Profile, scripts: Sequence[Script], probe_at: Address) -> dict[Address, Any]:
    overrides: dict[Address, Any] = {probe_at: {**_FUNDED, "code": probe.code("probe")}}
    # ETH that a stranger left in the router would come back as our refund.
    overrides[profile.universal_router] = {"balance": "0x0"}
    # Where scripts differ on a balance, the largest is enough for each.
    for owner, wei in sorted(one for script in scripts for one in script.ether):
        overrides[owner] = {"balance": hex(wei)}
    for contract, key, word in [slot for script in scripts for slot in script.slots]:
        diff = overrides.setdefault(contract, {}).setdefault("stateDiff", {})
        diff["0x" + key.to_bytes(32).hex()] = "0x" + word.to_bytes(32).hex()
    return overrides


def _step(step: SetupStep) -> str:
    sent = step.transaction
    return probe.call(sent.to, sent.data, gas_limit(sent), 0, sent.value_wei, fallback=step.fallback)


@lru_cache(maxsize=4096)
def _reading(reading: Reading) -> str:
    return probe.call(*reading, READING_GAS, 32) if reading.data else probe.eth_balance(reading.to)


def _scans(script: Script) -> list[str]:
    if not script.scans:
        return []
    asked = "0x" + b"scan".hex() + script.wallet[2:].zfill(64)
    return [
        probe.call(
            contract,
            asked + "".join(f"{key:064x}" for key in keys),
            _SCAN_GAS + _KEY_GAS * len(keys),
            WHOLE_REPLY,
        )
        for contract, keys in script.scans
    ]


def _inner(report: CallReport) -> CallReport | None:
    return next(iter(probe.reports(report.data)), None)


def _words(script: Script, found: Iterator[CallReport]) -> dict[Reading, int]:
    return {
        reading: int.from_bytes(report.data) if report.ok and len(report.data) == 32 else 0
        for reading, report in zip(script.readings, found, strict=False)
    }


def _slots(script: Script, found: Iterator[CallReport]) -> tuple[Slot, ...]:
    slots = set[Slot]()
    for scan, report in zip(script.scans, found, strict=True):
        words = abi.words(report.data) if report.ok else []
        slots.update(Slot(scan.contract, *pair) for pair in zip(words[::2], words[1::2], strict=True))
    return tuple(sorted(slots))


def _until_revert(receipts: Sequence[SimulatedReceipt]) -> tuple[SimulatedReceipt, ...]:
    failed = next((index for index, receipt in enumerate(receipts) if not receipt.ok), len(receipts))
    return tuple(receipts[: failed + 1])


def _revert_data(answer: dict[str, Any]) -> str:
    """geth puts it in the error, anvil in the return data."""
    data: str = (answer.get("error") or {}).get("data") or answer.get("returnData") or "0x"
    return data


def _intrinsic_gas(transaction: Transaction) -> int:
    data = abi.to_bytes(transaction.data)
    return 21_000 + 16 * len(data) - 12 * data.count(0)
