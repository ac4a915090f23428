"""A recording's file gives back what was written, and a bad one gets an error that names the cause."""

import gzip
import hashlib
import json

import pytest

from chain.recording import Recording, RecordingError, file, read_header, read_recording, write_recording
from chain.recording.model import RecordedMarket, RecordedPool, RecordedToken, Source
from chain.values import ETH, Pool
from chain.venues import PoolEvent

TOKEN, CURVE = "0x" + "1" * 40, "0x" + "2" * 40
RECORDING = Recording(
    RecordedMarket(
        source=Source(network="robinhood", chain_id=4663, first_block=1, last_block=2500),
        history_start=0,
        start=100,
        end=2500,
        weth="0x" + "3" * 40,
        stable="0x" + "4" * 40,
        tokens=(RecordedToken(address=TOKEN, symbol="\x1b[2J\n😀", name="", decimals=18),),
        pools=(RecordedPool(pool=Pool(CURVE, "pons", ETH, TOKEN)),),
    ),
    [PoolEvent(CURVE, "pons", "swap", n, 0, n, 2**200 + n, -n) for n in range(1, 2501)],
)


@pytest.fixture
def path(tmp_path):
    write_recording(RECORDING, tmp_path / "one")
    return tmp_path / "one"


def edit(path, old, new):
    text = gzip.decompress(path.read_bytes())
    assert old in text
    path.write_bytes(gzip.compress(text.replace(old, new, 1)))


def test_it_reads_back_with_the_hashes_that_the_manual_describes(path):
    label, header, *events = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
    assert read_recording(path) == RECORDING
    assert read_header(path).hash == json.loads(label)["hash"] == hashlib.sha256(header).hexdigest()
    assert json.loads(header)["events_sha256"] == hashlib.sha256(b"".join(events)).hexdigest()


def test_a_file_cut_anywhere_is_said_to_be_cut_short(path):
    whole = path.read_bytes()
    for length in (0, 2, 12, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(RecordingError, match="cut short"):
            read_recording(path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b'"version": 1', b'"version": 2', "version 2.*upgrade"),
        (b"onchain-referee recording", b"something else", "not a recording"),
        (b'"start":100', b'"start":101', "header does not match"),
        (b",-2500,", b",-2501,", "events do not match"),
        (b'[0,"swap",1001,', b'[1,"swap",1001,', "after the first 1,000 are not valid"),
        (b'[0,"swap",1,', b"[" + b" " * 2**20 + b'0,"swap",1,', "too large"),
    ],
    ids=range(6),
)
def test_an_edited_file_is_refused(path, old, new, cause):
    edit(path, old, new)
    with pytest.raises(RecordingError, match=cause):
        read_recording(path)


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_EVENTS"])
def test_a_file_past_a_limit_is_refused_by_its_header(path, monkeypatch, limit):
    monkeypatch.setattr(file, limit, 2499)
    with pytest.raises(RecordingError, match="too large"):
        read_header(path)
