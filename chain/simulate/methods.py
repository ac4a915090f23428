"""Runs scripts on a node: by `eth_simulateV1`, or by `eth_call` with the probe as the wallet's code."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import Any

from chain import abi
from chain.errors import MarketOutageError
from chain.memo import Memo
from chain.network import Network
from chain.reads import Reading
from chain.simulate import charges, probe
from chain.simulate.probe import PROBE_ADDRESS, WHOLE_REPLY, CallReport
from chain.simulate.script import (
    READING_GAS,
    Script,
    ScriptResult,
    SetupStep,
    SimulatedReceipt,
    gas_limit,
    is_approval,
    sink_of,
)
from chain.values import Address, Block, Transaction
from chain.wallet import Slot

SIMULATE, CALL = "eth_simulateV1", "eth_call"
FUNDS_WEI = 2**96
"""The simulated wallet's ETH. It is ample, so only the book limits what a bot can afford."""

_READER: Address = "0x" + b"referee clerk".ljust(20).hex()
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
    result, l1_gas = await _simulate(network, script, block, 0)
    if not l1_gas or network.profile.l1_fee != "arbitrum":
        return result
    if not (result.ok and all(result.setup_ok)):
        # L1 gas comes out of a transaction's gas limit, and a real wallet would raise the limit by as much.
        result, _ = await _simulate(network, script, block, l1_gas)
    return result._replace(has_l1_gas=True)


async def _simulate(network: Network, script: Script, block: Block, l1_gas: int) -> tuple[ScriptResult, int]:
    """The result, and the L1 gas of a plain transfer. Gas limits leave room for `l1_gas` at that rate."""
    price, sink = hex(block.base_fee_wei), sink_of(script.wallet)

    def sent(by: Address, transaction: Transaction, gas: int = 0) -> dict[str, str]:
        call = {"from": by, "to": transaction.to, "data": transaction.data, "gasPrice": price}
        gas = (gas or gas_limit(transaction)) + charges.l1_gas_of(transaction, l1_gas)
        return call | {"value": hex(transaction.value_wei), "gas": hex(gas)}

    def probed(by: Address, calls: Sequence[str]) -> dict[str, str]:
        gas = 400_000 + sum(20_000 + 300 * len(call) + int(call[42:50], 16) * 33 // 32 for call in calls)
        return sent(by, Transaction(PROBE_ADDRESS, probe.program(calls)), min(gas, _MAX_TRANSACTION_GAS))

    readings = [_reading(one) for one in script.readings]
    setup: list[dict[str, str]] = []
    groups = [(by, list(steps)) for by, steps in groupby(script.setup, lambda step: step.by_wallet)]
    # Each transaction costs the node time, so the first readings share one with the last setup steps.
    riders = groups.pop()[1] if groups and not groups[-1][0] and not script.delay_s else []
    for by_wallet, steps in groups:
        if by_wallet:
            setup += [sent(script.wallet, step.transaction) for step in steps]
        else:
            setup.append(probed(sink, [_step(step) for step in steps]))
    trade = [probed(sink, [*map(_step, riders), *readings])]
    if script.transactions:
        trade += [sent(script.wallet, one) for one in script.transactions]
        trade.append(sent(charges.SENDER, charges.TRANSFER))
        trade.append(probed(_READER, [*readings, probe.eth_balance(charges.SENDER)]))

    blocks: list[dict[str, Any]] = [
        {"calls": calls} for calls in ([setup, trade] if script.delay_s else [setup + trade])
    ]
    blocks[0]["stateOverrides"] = _overrides(
        network, [script], [script.wallet, sink, _READER, charges.SENDER, charges.TRANSFER.to]
    )
    if script.scans:
        scanners = {scan.contract: {"code": probe.code("scanner")} for scan in script.scans}
        blocks.append({"calls": [probed(_READER, _scans(script))], "stateOverrides": scanners})
    for index, one in enumerate(blocks):
        time = block.time + 1 + index * (script.delay_s or 1)
        one["blockOverrides"] = {"time": hex(time), "baseFeePerGas": price}

    reply = await network.ask(
        SIMULATE, [{"blockStateCalls": blocks, "traceTransfers": True}, hex(block.number)]
    )
    try:
        answers = [call for one in reply for call in one["calls"]]
        return _simulated(script, [call for one in blocks for call in one["calls"]], answers, block)
    except (KeyError, IndexError, TypeError, ValueError):
        raise MarketOutageError(f"the node's answer to {SIMULATE} is incomplete") from None


async def by_call(network: Network, script: Script, block: Block, codes: Memo) -> ScriptResult:
    """All in one call. `codes` remembers the code of the contracts that are scanned."""
    if not script.scans:
        return await _called(network, script, block, {})

    async def scanned() -> ScriptResult:
        # Code cannot change within a call, so the scanner is a proxy for the token during all of it.
        swapped: dict[Address, str] = {}
        for contract, _ in script.scans:
            ask = partial(network.ask, "eth_getCode", [contract, hex(block.number)])
            own = await codes.get(("code", contract), ask)
            swapped |= {contract: probe.code("scanner"), abi.address(int(contract, 16) ^ 1): own}
        return await _called(network, script, block, swapped)

    result, scan = await asyncio.gather(_called(network, script._replace(scans=()), block, {}), scanned())
    return result._replace(slots=scan.slots if (scan.ok, scan.after) == (result.ok, result.after) else ())


async def by_packed_call(network: Network, scripts: Sequence[Script], block: Block) -> list[ScriptResult]:
    """Many scripts in one call, each undone before the next. Returns as many as the node's gas allowed."""
    return await _call(network, scripts, block, _READER, {})


async def _called(
    network: Network, script: Script, block: Block, swapped: dict[Address, str]
) -> ScriptResult:
    return (await _call(network, [script], block, script.wallet, swapped))[0]


async def _call(
    network: Network, scripts: Sequence[Script], block: Block, origin: Address, swapped: dict[Address, str]
) -> list[ScriptResult]:
    overrides = _overrides(network, scripts, [_READER])
    for script in scripts:
        overrides[script.wallet] = {**_FUNDED, "code": probe.code("probe")}
    for contract, code in swapped.items():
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
    script: Script, calls: Sequence[dict[str, str]], answers: Sequence[Any], block: Block
) -> tuple[ScriptResult, int]:
    sent, transfer, probed = [], [], []
    for call, answer in zip(calls, answers, strict=True):
        ok = int(answer["status"], 16) == 1
        data = abi.to_bytes(answer["returnData"] if ok else _revert_data(answer))
        gas_used, logs = int(answer["gasUsed"], 16), answer.get("logs") or ()
        if call["from"] == script.wallet:
            sent.append(SimulatedReceipt(ok, gas_used, b"" if ok else data[:_REVERT_BYTES], logs))
        elif call["from"] == charges.SENDER:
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


def _overrides(network: Network, scripts: Sequence[Script], funded: Iterable[Address]) -> dict[Address, Any]:
    overrides: dict[Address, Any] = dict.fromkeys(funded, _FUNDED)
    overrides[PROBE_ADDRESS] = {**_FUNDED, "code": probe.code("probe")}
    # ETH that a stranger left in the router would come back as our refund.
    overrides[network.profile.universal_router] = {"balance": "0x0"}
    # Where scripts differ on a balance, the largest is enough for each.
    for owner, wei in sorted(one for script in scripts for one in script.ether):
        overrides[owner] = {"balance": hex(wei)}
    for contract, key, word in (slot for script in scripts for slot in script.slots):
        diff = overrides.setdefault(contract, {}).setdefault("stateDiff", {})
        diff[f"0x{key:064x}"] = f"0x{word:064x}"
    return overrides


def _step(step: SetupStep) -> str:
    sent = step.transaction
    return probe.call(sent.to, sent.data, gas_limit(sent), 0, sent.value_wei, fallback=step.fallback)


@lru_cache(maxsize=4096)
def _reading(reading: Reading) -> str:
    return probe.call(*reading, READING_GAS, 32) if reading.data else probe.eth_balance(reading.to)


def _scans(script: Script) -> list[str]:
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
