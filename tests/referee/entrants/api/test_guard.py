"""Signatures, nonces and limits, over real HTTP."""

import asyncio
import base64
import gzip
import hashlib
import json
import time

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from harnesses.entrant import EntrantClient, EntrantError, Key, Reply
from harnesses.entrant.signatures import VerifiedSignature, sign
from referee.entrants.api.guard import Nonces
from referee.http import listen
from tests.support.entrants import DECLARATION, hosting, join, problem

BODY = json.dumps(DECLARATION).encode()
DIGEST = f"sha-256=:{base64.b64encode(hashlib.sha256(BODY).digest()).decode()}:"
MD5 = f"md5=:{base64.b64encode(hashlib.md5(BODY).digest()).decode()}:"
COVERED = ("@method", "@target-uri", "content-digest")


async def send(method, url, headers=None, body=None):
    async with (
        aiohttp.ClientSession() as session,
        session.request(method, URL(url, encoded=True), headers=headers, data=body) as response,
    ):
        assert response.status == 200 or response.content_type == "application/problem+json"
        return Reply(response.status, await response.json(), int(response.headers.get("Retry-After", 0)))


def by_hand(key, url, covered=COVERED, *, age=0, nonce='"0123456789"', keyid=None, more="", digest=DIGEST):
    """A signature of POST and BODY, made without the library."""
    values = {"@method": "POST", "@target-uri": url, "content-digest": digest}
    names = " ".join(f'"{name}"' for name in covered)
    params = f'({names});keyid="{keyid or key.id}"{more}' + (f";nonce={nonce}" if nonce else "")
    params += "" if age is None else f";created={int(time.time()) - age}"
    lines = [*(f'"{name}": {values[name]}' for name in covered), f'"@signature-params": {params}']
    signature = base64.b64encode(key.private.sign("\n".join(lines).encode())).decode()
    return {"Content-Digest": digest, "Signature-Input": f"s={params}", "Signature": f"s=:{signature}:"}


async def test_requests_that_prove_nothing_are_refused_and_change_nothing(tmp_path):
    async with hosting(tmp_path) as host:
        key, url, before = Key(), f"{host.url}/entrant", await host.rows()
        good, other_body = by_hand(key, url), BODY.replace(b"visitor", b"someone")
        other_digest = {"Content-Digest": sign(key, "POST", url, other_body)["Content-Digest"]}
        elsewhere = by_hand(key, "http://other.example/entrant") | {"Host": "other.example"}
        cases = {
            "unsigned": [({}, BODY)],
            "stale-signature": [
                (by_hand(key, url, age=75), BODY),
                (by_hand(key, url, age=-60), BODY),
                (by_hand(key, url, age=3600, more=";expires=99999999999"), BODY),
                (by_hand(key, url, more=f";expires={int(time.time()) - 30}"), BODY),
            ],
            "bad-signature": [
                (good, other_body),
                (good, b""),
                (by_hand(key, url, digest=MD5), BODY),
                (by_hand(key, url, digest=f"{MD5}, {DIGEST}"), other_body),
                (good | other_digest, other_body),
                (by_hand(key, f"{url}/retire"), BODY),
                (by_hand(key, f"{url}?x=1"), BODY),
                (elsewhere, BODY),
                (sign(key, "GET", url, BODY), BODY),
                (by_hand(Key(), url, keyid=key.id), BODY),
                (by_hand(key, url, keyid=key.id.upper()), BODY),
                *((by_hand(key, url, set(COVERED) - {name}), BODY) for name in COVERED),
                *((by_hand(key, url, nonce=nonce), BODY) for nonce in (None, '"short"', "123456789")),
                (by_hand(key, url, age=None), BODY),
                (by_hand(key, url, more=';alg="hmac-sha256"'), BODY),
                (good | {"Signature-Input": "é((("}, BODY),
                (good | {"Signature": "s=:AAAA:"}, BODY),
                ({"Signature": good["Signature"]}, BODY),
            ],
        }
        for name, requests in cases.items():
            for headers, body in requests:
                assert problem(await send("POST", url, headers, body)) == (401, name), headers
        assert await host.rows() == before
        assert (await send("POST", url, good, BODY)).body["key"] == key.id


async def test_another_digest_and_a_proxys_signature_are_ignored(tmp_path):
    proxys = {"Signature-Input": 'proxy=("@method");keyid="edge-1";created=1', "Signature": "proxy=:AAAA:"}
    async with hosting(tmp_path) as host:
        url = f"{host.url}/entrant"
        for arrange in (
            lambda own: own.items(),
            lambda own: [*own.items(), *proxys.items()],
            lambda own: own | {name: f"{value}, {own[name]}" for name, value in proxys.items()},
        ):
            headers = arrange(by_hand(key := Key(), url, digest=f"{MD5}, {DIGEST}"))
            reply = await send("POST", url, headers if isinstance(headers, dict) else list(headers), BODY)
            assert reply.body.get("key") == key.id, reply


async def test_a_replay_is_refused_also_after_a_restart(tmp_path):
    public = "https://referee.example"
    headers = sign(Key(), "POST", f"{public}/entrant", BODY)
    async with hosting(tmp_path, public_url=public) as host:
        replies = await asyncio.gather(
            *(send("POST", f"{host.url}/entrant", headers, BODY) for _ in range(4))
        )
        assert sorted(reply.status for reply in replies) == [200, 401, 401, 401]
    async with hosting(tmp_path, public_url=public) as host:
        assert problem(await send("POST", f"{host.url}/entrant", headers, BODY)) == (401, "replayed")


def test_nonces_are_kept_only_while_their_signatures_are_good(tmp_path):
    path, now = tmp_path / "nonces", int(time.time())
    nonces, live = Nonces(path), VerifiedSignature("key", "live", now + 600)
    assert nonces.spend(live) and nonces.spend(VerifiedSignature("other key", "live", now + 600))
    assert all(nonces.spend(VerifiedSignature("key", str(number), now - 1)) for number in range(4200))
    assert len(path.read_text().splitlines()) < 200
    with path.open("a") as file:
        file.write("torn by a cra")
    assert not Nonces(path).spend(live)


async def test_it_works_behind_a_proxy_that_strips_a_prefix(tmp_path):
    async def forward(request):
        headers = {**request.headers, "Host": "inside", "X-Forwarded-For": "192.0.2.7"}
        target = host.url + request.raw_path.removeprefix("/arena")
        reply = await send(request.method, target, headers, await request.read() or None)
        return web.json_response(reply.body, status=reply.status)

    proxy = web.Application()
    proxy.router.add_route("*", "/arena/{rest:.*}", forward)
    async with (
        listen(proxy, "127.0.0.1", 0) as outside,
        hosting(tmp_path, public_url=f"{outside}/arena") as host,
        EntrantClient(f"{outside}/arena/", Key()) as client,
    ):
        assert (await client.call("GET", "/"))["links"]["openapi"] == f"{outside}/arena/openapi.json"
        await client.call("POST", "/entrant", DECLARATION)
        assert (await client.call("GET", f"{outside}/arena/entrant?a=b c&d=%2F"))["name"] == "visitor"
        direct = await (await host.client(client.key, bound=False)).request("GET", "/entrant")
        assert problem(direct) == (401, "bad-signature")
        assert f"{outside}/arena/entrant" in direct.body["detail"]
        for path in (f"{host.url}/entrant", "/../entrant", f"{outside}/arena2/"):
            with pytest.raises(EntrantError, match="signs only for"):
                await client.request("GET", path)


async def test_size_nesting_and_encoding_are_refused_before_they_are_parsed(tmp_path):
    async def endless():
        for _ in range(100):
            yield b" " * 10_000

    async def stalled():
        yield b"{"
        await asyncio.sleep(2)

    async with hosting(tmp_path, body_s=0.5) as host:
        client, url = await host.client(), f"{host.url}/entrant"
        assert problem(await client.request("POST", "/entrant", " " * 131_073)) == (413, "too-large")
        assert problem(await send("POST", url, body=endless())) == (413, "too-large")
        assert problem(await send("POST", url, body=stalled())) == (408, "slow-body")
        for deep in ("[" * 17 + "]" * 17, "[" * 100_000, '{"a":' * 17):
            assert problem(await client.request("POST", "/entrant", deep)) == (413, "too-deep")
        for flat in (
            "[" * 16 + "]" * 16,
            json.dumps({"name": '\\"' + "[" * 50}),
            '"\\' * 50_000,
            "\0",
            "NaN",
        ):
            assert problem(await client.request("POST", "/entrant", flat)) == (400, "bad-request")
        zipped = await send("POST", url, {"Content-Encoding": "gzip"}, gzip.compress(BODY))
        assert problem(zipped) == (415, "encoded")
        assert problem(await client.request("GET", "/nowhere")) == (404, "not-found")
        assert problem(await client.request("DELETE", "/entrant")) == (405, "wrong-method")


async def test_each_key_and_each_address_has_a_rate_of_its_own(tmp_path):
    async with hosting(tmp_path, requests_per_s=0.01, burst=5) as host:
        greedy, modest, url = await host.client(), await host.client(), f"{host.url}/entrant"
        replies = [await greedy.request("GET", "/entrant") for _ in range(6)]
        assert [reply.status for reply in replies] == [200] * 5 + [429]
        assert problem(replies[-1]) == (429, "too-fast") and 0 < replies[-1].retry_after_s <= 100

        overheard = sign(modest.key, "GET", url)
        replays = [(await send("GET", url, overheard)).status for _ in range(10)]
        assert replays == [200, 401, 401, 401] + [429] * 6
        assert (await modest.request("GET", "/entrant")).status == 200
        assert (await send("GET", f"{host.url}/")).status == 429
        assert (await send("GET", f"{host.url}/", {"X-Forwarded-For": "192.0.2.7"})).status == 200


async def test_a_key_has_few_requests_waiting_at_once(tmp_path):
    async with hosting(tmp_path, in_flight=2, wait_s=1) as host:
        client = await host.client()
        run = await join(client, await host.window(seats=2))
        replies = await asyncio.gather(
            *(client.request("GET", f"/runs/{run}/turn?wait=99") for _ in range(3))
        )
        assert sorted(reply.status for reply in replies) == [200, 200, 429]
        assert (await client.call("GET", f"/runs/{run}/turn?wait=0"))["status"] == "waiting"
