"""Makes recordings from a file of saved logs."""

import gzip
import zlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, Field, ValidationError, model_validator

from chain import abi
from chain.logs import Log, position
from chain.profiles import Profile
from chain.recording.assembly import PoolFacts, Stretch, assemble, by_pool, tail_of
from chain.recording.file import MAX_FILE_BYTES, is_recording
from chain.recording.model import HISTORY_S, RecordedToken, Recording, RecordingError, Source
from chain.scan import decode_events
from chain.tokens import MAX_DECIMALS
from chain.values import ETH, Pool, SandboxVenue, parse_address, time_text
from chain.venues import PoolEvent, pons, v2, v4, venues_of
from chain.venues.concentrated import ranges_after
from chain.venues.values import PoolPast, PoolTerms

_LAST_TIME = 2**35
_QUIET_S = 60
"""Logs are taken to be whole for this long before the first and after the last."""
_SHOWN_HISTORY_S = 3600
_SHORT_HISTORY = "the logs begin under an hour before the window, so its volume and trades are shown too low"
_ETH_PLACEHOLDER = "0x" + "e" * 40
_LAST_PRECOMPILE = 0xFFFF
_LEAST_ETH_USD, _MOST_ETH_USD = 1, 10**6
_Address = Annotated[str, AfterValidator(parse_address)]
_Hex = Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{1,16}$")]
_Word = Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{64}$"), AfterValidator(str.lower)]
_Bps = Annotated[int, Field(ge=0, le=10_000)]


class _SavedLog(BaseModel):
    address: _Address
    topics: list[_Word]
    data: str = Field(pattern=r"^0x([0-9a-fA-F]{2})*$")
    blockNumber: _Hex
    blockTimestamp: _Hex
    logIndex: _Hex
    blockHash: _Word | None = None
    removed: bool = False

    @property
    def content(self) -> tuple[object, ...]:
        return self.address, self.topics, self.data.lower(), int(self.blockTimestamp, 16)


class _SavedToken(BaseModel, extra="forbid"):
    symbol: str = Field(max_length=512)
    name: str | None = Field(default=None, max_length=512)
    decimals: int = Field(ge=0, le=MAX_DECIMALS)
    buy_tax_bps: _Bps | None = None
    sell_tax_bps: _Bps | None = None
    sellable: bool | None = None


class _SavedPool(BaseModel, extra="forbid"):
    id: _Word | _Address
    venue: SandboxVenue
    token0: _Address
    token1: _Address
    fee: int = Field(ge=0, lt=2**24)
    tick_spacing: int = Field(default=0, ge=0, le=32_767)
    hooks: _Address = ETH
    created_block: int = Field(default=0, ge=0)
    phantom: int = Field(default=0, ge=0)
    supply: int = Field(default=0, ge=0)
    tax_bps: _Bps = 0

    @property
    def key(self) -> tuple[str, str, int, int, str]:
        return self.token0, self.token1, self.fee, self.tick_spacing, self.hooks


class _SavedFile(BaseModel):
    network: str | None = Field(default=None, pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")
    chain_id: int = Field(gt=0)
    weth: _Address
    stable: _Address
    pool_manager: _Address = ETH
    base_fee_wei: int | None = Field(default=None, ge=0)
    complete_from: int | None = Field(default=None, gt=0, lt=_LAST_TIME)
    complete_to: int | None = Field(default=None, gt=0, lt=_LAST_TIME)
    tokens: dict[_Address, _SavedToken]
    pools: list[_SavedPool]
    logs: list[_SavedLog]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.network == "ethereum" and self.chain_id != 1:
            raise ValueError(f"the `chain_id` of ethereum is 1, not {self.chain_id}; give another `network`")
        for token in self.tokens:
            if token == _ETH_PLACEHOLDER or 0 < int(token, 16) <= _LAST_PRECOMPILE:
                raise ValueError(f"no token can be at {token}; native ETH is written as {ETH}")
        ids = Counter(pool.id for pool in self.pools)
        keys = Counter((pool.venue, pool.key) for pool in self.pools)
        for pool in self.pools:
            if missing := {pool.token0, pool.token1} - {ETH, *self.tokens}:
                raise ValueError(f"pool {pool.id} trades {min(missing)}, which is not among `tokens`")
            if ids[pool.id] > 1 or keys[pool.venue, pool.key] > 1:
                raise ValueError(f"pool {pool.id} is given twice, or another has its venue, tokens and fee")
        return self


class SavedLogs:
    """A file of pools, their tokens and their logs. It is JSON, which may be gzipped."""

    def __init__(self, path: Path, base_fee_wei: int | None = None) -> None:
        """`base_fee_wei` replaces the file's gas price."""
        self._path = path
        self._file = file = _read(path)
        self._base_fee_wei = file.base_fee_wei if base_fee_wei is None else base_fee_wei
        self._profile = _profile(file)
        self._venues = venues_of(self._profile)
        for pool in file.pools:
            self._check_key(pool)
        logs = self._ordered_logs()
        self._hashes = {position(log)[0]: log["blockHash"] for log in logs}
        declared = {(pool.id, pool.venue) for pool in file.pools}
        self._events = [one for one in decode_events(self._venues.values(), logs) if one[:2] in declared]
        self._check_decoded(logs)
        if not self._events:
            raise RecordingError(f"{path} has no log of its `pools`; V4 pools also need `pool_manager`")
        times = [event.time for event in self._events]
        if times != sorted(times) or not 0 < times[0] <= times[-1] < _LAST_TIME:
            raise RecordingError(
                f"{path}: each log needs its true `blockTimestamp`; some are 0 or out of order"
            )
        self._times = times
        self._by_pool = by_pool(self._events)
        self.chain_id = file.chain_id
        self.first_time, self.last_time = file.complete_from or times[0], file.complete_to or times[-1]
        for pool in file.pools:
            self._check_creation(pool)

    def check_covers(self, start: int, end: int) -> None:
        """Refuse a stretch that the logs do not cover, since its market would stand still."""
        file = self._file
        first = file.complete_from or self.first_time - _QUIET_S
        if start < first or end > (file.complete_to or self.last_time + _QUIET_S):
            raise RecordingError(
                f"{self._path} has logs from {time_text(self.first_time)} to {time_text(self.last_time)}; "
                "keep --from and --duration within them. If no log is missing in a longer time, "
                "give that time as `complete_from` and `complete_to`"
            )

    async def recording(self, start: int, end: int) -> Recording:
        """The stretch from `start` to `end`. Its history is shorter if the logs begin later."""
        self.check_covers(start, end)
        stretch = Stretch(min(start, max(start - HISTORY_S, self.first_time)), start, end)
        first, last = bisect_left(self._times, stretch.history_start), bisect_right(self._times, end)
        if not last or (bisect_left(self._times, start) == last and not self._file.complete_to):
            raise RecordingError(
                f"{self._path} has no log in the window from {time_text(start)}; "
                "if none is missing, say so with `complete_from` and `complete_to`"
            )
        short = start - stretch.history_start < _SHOWN_HISTORY_S
        before, during = by_pool(self._events[:first]), by_pool(self._events[first:last])
        facts = []
        for given in self._file.pools:
            earlier = before.get(given.id, [])
            if not (events := [*earlier, *during.get(given.id, ())]):
                continue
            new = events[0].kind == "open" or events[0].block == given.created_block
            ranged = new and self._venues[given.venue].range_topics
            past = PoolPast(
                () if new and not earlier else tail_of(earlier), ranges_after((), earlier) if ranged else None
            )
            pool = Pool(given.id, given.venue, *given.key, events[0].block if new else 0)
            terms = PoolTerms(given.fee, 0, given.phantom, given.tax_bps, given.supply)
            later = _through_first_swap(self._by_pool[given.id][len(events) :])
            fault = _SHORT_HISTORY if short and not new else None
            facts.append(PoolFacts(pool, terms, past, events[0].time if new else None, None, later, fault))
        last_block = self._events[last - 1].block
        source = Source(
            network=self._profile.name,
            chain_id=self._file.chain_id,
            first_block=self._events[min(first, last - 1)].block,
            last_block=last_block,
            last_block_hash=self._hashes[last_block],
        )
        tokens = {address: self._token(address, token) for address, token in self._file.tokens.items()}
        fees = [] if self._base_fee_wei is None else [(stretch.history_start, self._base_fee_wei)]
        recording = assemble(self._profile, source, stretch, facts, tokens, during, fees)
        for lost in sorted(during.keys() - {one.pool.id for one in recording.market.pools}):
            if any(event.kind == "swap" for event in during[lost]):
                raise RecordingError(
                    f"{self._path}: no log shows the reserves of pool {lost}; add earlier logs"
                )
        for _, usd in recording.market.eth_usd[:1]:
            if not _LEAST_ETH_USD <= usd <= _MOST_ETH_USD:
                raise RecordingError(f"{self._path} prices ETH at ${usd:.3g}; check the stable's `decimals`")
        return recording

    def _token(self, address: str, given: _SavedToken) -> RecordedToken:
        fields: dict[str, Any] = vars(given) | {"address": address, "name": given.name or given.symbol}
        if address in self._profile.quotes:
            fields |= {"buy_tax_bps": 0, "sell_tax_bps": 0, "sellable": True, "evidence": "quote_asset"}
        elif (given.buy_tax_bps, given.sell_tax_bps, given.sellable) != (None, None, None):
            fields["evidence"] = "declared"
        return RecordedToken(**fields)

    def _ordered_logs(self) -> list[Log]:
        """Files that were joined from overlapping queries hold some logs twice."""
        unique = dict[tuple[int, int], _SavedLog]()
        for one in self._file.logs:
            if one.topics and not one.removed:
                place = position(vars(one))
                if unique.setdefault(place, one).content != one.content:
                    raise RecordingError(
                        f"{self._path}: block {place[0]} has two different logs of index {place[1]}"
                    )
        return [vars(unique[place]) for place in sorted(unique)]

    def _check_key(self, pool: _SavedPool) -> None:
        venue, fault = self._venues[pool.venue], None
        if venue.is_curve:
            fault = None if pool.phantom and pool.supply else "needs its `phantom` and `supply`"
        elif pool.token0 >= pool.token1:
            fault = "has its tokens in the wrong order: `token0` is the lower address"
        elif pool.phantom or pool.tax_bps:
            fault = "is not a curve, so it has no `phantom` or `tax_bps`"
        elif not venue.range_topics:
            if pool.fee != v2.FEE or pool.tick_spacing:
                fault = f"cannot be played: a V2 pair has a `fee` of {v2.FEE} and no `tick_spacing`"
        elif not pool.tick_spacing:
            fault = "needs its `tick_spacing`"
        elif venue.has_hooks and pool.id != v4.pool_id(*pool.key):
            fault = "has an `id` that is not the hash of its tokens, `fee`, `tick_spacing` and `hooks`"
        if fault:
            raise RecordingError(f"{self._path}: pool {pool.id} {fault}")

    def _check_decoded(self, logs: Sequence[Log]) -> None:
        """Refuse a swap or a change of liquidity of one of the pools that gave no event."""
        pools = {pool.id: pool for pool in self._file.pools}
        venues = {topic: venue for venue in self._venues.values() for topic in venue.shapes}
        decoded = {(event.block, event.log_index) for event in self._events}
        for log in logs:
            topic, named = log["topics"][0], (*log["topics"][1:2], log["address"])
            pool, venue = next((pools[one] for one in named if one in pools), None), venues.get(topic)
            if not (pool and venue):
                continue
            (block, index), fault = position(log), None
            topics, words = venue.shapes[topic]
            if venue is not self._venues[pool.venue]:
                fault = f"is a log of {venue.name}, and the pool's `venue` is {pool.venue}"
            elif (len(log["topics"]), len(log["data"])) != (topics, 2 + 64 * words):
                fault = f"is cut short or too long: expected {topics} topics and {32 * words} bytes of data"
            elif venue.is_curve:
                fault = None if _paid_tax(log, pool.tax_bps) else "paid another tax than the pool's `tax_bps`"
            elif venue.range_topics:
                foreign = log["address"] != venue.custodian(Pool(pool.id, pool.venue, *pool.key))
                fault = "does not come from the `pool_manager`" if foreign else None
            elif topic != v2.SYNC and (block, index - 1) not in decoded:
                fault = "has no Sync log just before it"
            if fault:
                raise RecordingError(
                    f"{self._path}: log {index} of block {block}, of pool {pool.id}, {fault}"
                )

    def _check_creation(self, pool: _SavedPool) -> None:
        venue = self._venues[pool.venue]
        for first in self._by_pool.get(pool.id, [])[:1]:
            begins = first.kind == "open" if venue.range_topics else venue.is_curve or first.kind != "swap"
            if first.block < pool.created_block or (first.block == pool.created_block and not begins):
                raise RecordingError(
                    f"{self._path}: the logs of pool {pool.id} do not begin with its creation in block "
                    f"{pool.created_block}; add the earlier logs, or remove `created_block`"
                )


def _paid_tax(trade: Log, tax_bps: int) -> bool:
    """Whether a curve's trade paid this creator tax, on what a buy paid or on what a sale took out."""
    paid, received, fee, tax = abi.words(trade["data"])
    gross = paid if trade["topics"][0] == pons.BUY else received + fee + tax
    return abs(tax - gross * tax_bps // 10_000) <= gross // 20_000 + 1


def _through_first_swap(events: Sequence[PoolEvent]) -> Sequence[PoolEvent]:
    return events[: next((at + 1 for at, event in enumerate(events) if event.kind == "swap"), 0)]


def _read(path: Path) -> _SavedFile:
    try:
        with (gzip.open if is_recording(path) else open)(path, "rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
        if len(raw) > MAX_FILE_BYTES:
            raise RecordingError(
                f"{path} is too large: saved logs may be {MAX_FILE_BYTES >> 20} MB, unpacked"
            )
        return _SavedFile.model_validate_json(raw.decode("utf-8-sig"))
    except EOFError:
        raise RecordingError(f"{path} is cut short") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise RecordingError(f"{path} is damaged: {error}") from None
    except OSError as error:
        raise RecordingError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise RecordingError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))[:120]
        raise RecordingError(
            f"{path} is not a file of saved logs: {where and f'`{where}`: '}{fault['msg']}"
        ) from None


def _profile(file: _SavedFile) -> Profile:
    """Enough of a network to decode its pools' logs. The file names the pools, so no factory is needed."""
    stable = file.tokens.get(file.stable)
    return Profile.model_validate(
        {
            "name": file.network or ("ethereum" if file.chain_id == 1 else f"chain-{file.chain_id}"[:40]),
            "chain_id": file.chain_id,
            "rpc": {},
            "weth": file.weth,
            "stable": file.stable,
            "stable_decimals": min(stable.decimals, 36) if stable else 6,
            "permit2": ETH,
            "universal_router": ETH,
            "v2": {"factory": ETH},
            "v3": {"factory": ETH},
            "v4": {"pool_manager": file.pool_manager, "state_view": ETH},
            "pons": {"factory": ETH, "hook": ETH},
        }
    )
