"""Profiles, and the keys in their URLs."""

import json

import pytest

from chain.profiles import Profile, shipped_profiles
from referee import files
from referee.core.errors import InputError

KEYED = "https://user:s3cr3t@node.invalid/v2/s3cr3t?key=s3cr3t"


def robinhood():
    return files.load(shipped_profiles()["robinhood"], Profile)


def test_the_shipped_profiles_read():
    profiles = {name: files.load(path, Profile) for name, path in shipped_profiles().items()}
    assert {name: (one.name, one.chain_id, one.l1_fee) for name, one in profiles.items()} == {
        "base": ("base", 8453, "op"),
        "robinhood": ("robinhood", 4663, "arbitrum"),
    }
    assert profiles["robinhood"].permit2 == "0x000000000022d473030f116ddee9f6b43ac78ba3"


def test_a_key_is_in_no_public_form():
    profile = robinhood().with_rpc(urls=KEYED)
    assert profile.rpc.endpoints() == (KEYED,)
    assert profile.public()["rpc"]["urls"] == ["https://node.invalid"]
    assert "s3cr3t" not in json.dumps(profile.public()) + repr(profile)


def test_a_variable_replaces_the_files_urls(monkeypatch):
    monkeypatch.setenv("REFEREE_ROBINHOOD_RPC", f"{KEYED}, http://127.0.0.1:1")
    assert robinhood().rpc.endpoints() == (KEYED, "http://127.0.0.1:1")
    monkeypatch.setenv("REFEREE_ROBINHOOD_RPC", "wss://node.invalid/s3cr3t")
    with pytest.raises(ValueError, match="REFEREE_ROBINHOOD_RPC: URL 1") as caught:
        robinhood().rpc.endpoints()
    assert "s3cr3t" not in str(caught.value)


@pytest.mark.parametrize(
    "rpc", [{"urls": ["node.invalid/s3cr3t"]}, {"urls": {"a": KEYED}}, {"url": KEYED}, KEYED, [KEYED]]
)
def test_a_bad_url_is_not_repeated_in_the_error(rpc):
    with pytest.raises(InputError, match="rpc") as caught:
        files.validate(robinhood().model_dump() | {"rpc": rpc}, Profile, "mine.yaml")
    assert "s3cr3t" not in str(caught.value)
