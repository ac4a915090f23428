"""Makes recordings from a file of saved logs."""

import gzip
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, Field, ValidationError, model_validator

from chain.logs import Log, position
from chain.profiles import Profile
from chain.recording.assembly import PoolFacts, Stretch, assemble, by_pool, tail_of
from chain.recording.file import MAX_FILE_BYTES, is_recording
from chain.recording.model import HISTORY_S, RecordedToken, Recording, RecordingError, Source
from chain.scan import decode_events
from chain.tokens import MAX_DECIMALS
from chain.values import ETH, Pool, SandboxVenue, parse_address
from chain.venues import venues_of
from chain.venues.concentrated import ranges_after
from chain.venues.values import PoolPast, PoolTerms

_LAST_TIME = 2**35
_Address = Annotated[str, AfterValidator(parse_address)]
_Hex = Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{1,16}$")]
_Word = Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{64}$"), AfterValidator(str.lower)]
_Bps = Annotated[int, Field(ge=0, le=10_000)]


class _Log(BaseModel):
    address: _Address
    topics: list[_Word]
    data: str = Field(pattern=r"^0x([0-9a-fA-F]{2})*$")
    blockNumber: _Hex
    blockTimestamp: _Hex
    logIndex: _Hex
    blockHash: _Word | None = None
    removed: bool = False


class _Token(BaseModel, extra="forbid"):
    symbol: str = Field(max_length=512)
    name: str | None = Field(default=None, max_length=512)
    decimals: int = Field(ge=0, le=MAX_DECIMALS)
    buy_tax_bps: _Bps | None = None
    sell_tax_bps: _Bps | None = None
    sellable: bool | None = None


class _Pool(BaseModel, extra="forbid"):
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


class _File(BaseModel):
    network: str | None = Field(default=None, pattern=r"^[a-z0-9][a-z0-9_-]{0,39}$")
    chain_id: int = Field(gt=0)
    weth: _Address
    stable: _Address
    pool_manager: _Address = ETH
    base_fee_wei: int | None = Field(default=None, ge=0)
    tokens: dict[_Address, _Token]
    pools: list[_Pool]
    logs: list[_Log]

    @model_validator(mode="after")
    def _names_every_token(self) -> Self:
        for pool in self.pools:
            if missing := {pool.token0, pool.token1} - {ETH, *self.tokens}:
                raise ValueError(f"pool {pool.id} trades {min(missing)}, which is not among `tokens`")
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
        # Files that were joined from overlapping queries hold some logs twice.
        unique = {
            position(log): log for one in file.logs if one.topics and not one.removed for log in [vars(one)]
        }
        logs: list[Log] = [unique[place] for place in sorted(unique)]
        self._hashes = {position(log)[0]: log["blockHash"] for log in logs}
        declared = {(pool.id, pool.venue) for pool in file.pools}
        self._events = [one for one in decode_events(self._venues.values(), logs) if one[:2] in declared]
        if not self._events:
            raise RecordingError(f"{path} has no log of its `pools`; V4 pools also need `pool_manager`")
        times = [event.time for event in self._events]
        if times != sorted(times) or not 0 < times[0] <= times[-1] < _LAST_TIME:
            raise RecordingError(
                f"{path}: each log needs its true `blockTimestamp`; some are 0 or out of order"
            )
        self._times = times
        self.chain_id = file.chain_id
        self.first_time, self.last_time = times[0], times[-1]

    async def recording(self, start: int, end: int) -> Recording:
        """The stretch from `start` to `end`. Its history is shorter if the logs begin later."""
        if start > self.last_time or end < self.first_time:
            raise RecordingError(f"{self._path} has no logs between these times")
        stretch = Stretch(min(start, max(start - HISTORY_S, self.first_time)), start, end)
        first, last = bisect_left(self._times, stretch.history_start), bisect_right(self._times, end)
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
            key = given.token0, given.token1, given.fee, given.tick_spacing, given.hooks
            pool = Pool(given.id, given.venue, *key, events[0].block if new else 0)
            terms = PoolTerms(given.fee, 0, given.phantom, given.tax_bps, given.supply)
            facts.append(PoolFacts(pool, terms, past, events[0].time if new else None))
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
        self._refuse_losses(recording, [pool for pool in self._file.pools if pool.id in during])
        return recording

    def _token(self, address: str, given: _Token) -> RecordedToken:
        fields: dict[str, Any] = vars(given) | {"address": address, "name": given.name or given.symbol}
        if address in self._profile.quotes:
            fields |= {"buy_tax_bps": 0, "sell_tax_bps": 0, "sellable": True, "evidence": "quote_asset"}
        elif (given.buy_tax_bps, given.sell_tax_bps, given.sellable) != (None, None, None):
            fields["evidence"] = "declared"
        return RecordedToken(**fields)

    def _refuse_losses(self, recording: Recording, active: Sequence[_Pool]) -> None:
        held = {one.pool.id for one in recording.market.pools}
        for pool in active:
            if self._venues[pool.venue].range_topics and not pool.tick_spacing:
                raise RecordingError(f"{self._path}: pool {pool.id} needs its `tick_spacing`")
            if self._venues[pool.venue].makes_tokens and (pool.id not in held or not pool.phantom):
                raise RecordingError(f"{self._path}: curve {pool.id} needs its `phantom` and `supply`")


def _read(path: Path) -> _File:
    try:
        with (gzip.open if is_recording(path) else open)(path, "rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
        if len(raw) > MAX_FILE_BYTES:
            raise RecordingError(
                f"{path} is too large: saved logs may be {MAX_FILE_BYTES >> 20} MB, unpacked"
            )
        return _File.model_validate_json(raw.decode("utf-8-sig"))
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


def _profile(file: _File) -> Profile:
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
