"""An entrant that imports nothing of ours, and takes every path from the OpenAPI document."""

import base64
import hashlib
import json
import secrets
import time
import urllib.request

import jsonschema
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey


def signature_headers(key, method, url, body):
    """The recipe under `components.securitySchemes`."""
    covered, headers = {"@method": method, "@target-uri": url}, {}
    if body:
        digest = f"sha-256=:{base64.b64encode(hashlib.sha256(body).digest()).decode()}:"
        covered["content-digest"] = headers["Content-Digest"] = digest
    names, keyid = " ".join(f'"{name}"' for name in covered), key.public_key().public_bytes_raw().hex()
    params = f'({names});created={int(time.time())};keyid="{keyid}";nonce="{secrets.token_hex(8)}"'
    lines = [f'"{name}": {value}' for name, value in (covered | {"@signature-params": params}).items()]
    signature = base64.b64encode(key.sign("\n".join(lines).encode())).decode()
    return headers | {"Signature-Input": f"sig={params}", "Signature": f"sig=:{signature}:"}


class Stranger:
    """Checks all that it sends and gets against the document."""

    def __init__(self, url):
        self._key, self._open = (
            Ed25519PrivateKey.generate(),
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open,
        )
        self.document = json.load(self._open(json.load(self._open(url))["links"]["openapi"]))
        self._operations = {
            operation["operationId"]: (method.upper(), path, operation)
            for path, methods in self.document["paths"].items()
            for method, operation in methods.items()
        }

    def do(self, name, body=None, **places):
        method, path, operation = self._operations[name]
        url = self.document["servers"][0]["url"] + path.format(**places)
        data = b"" if body is None else json.dumps(body).encode()
        if "requestBody" in operation:
            self._check(body, operation["requestBody"])
        headers = signature_headers(self._key, method, url, data) if operation["security"] else {}
        answer = json.load(self._open(urllib.request.Request(url, data or None, headers, method=method)))
        self._check(answer, operation["responses"]["200"])
        return answer

    def play_a_window(self):
        schema = self.document["components"]["schemas"]["Declaration"]
        self.do("bind", {name: schema["properties"][name]["examples"][0] for name in schema["required"]})
        offer = next(one for one in self.do("windows")["windows"] if one["joinable"])
        if offer["needs_exam"]:
            assert self._play(self.do("sit_exam", **offer)["run"])["exam"]["result"] == "passed"
        return self._play(self.do("join", **offer)["run"])

    def _play(self, run):
        while (found := self.do("next_turn", run=run))["status"] != "ended":
            if found["status"] == "open":
                self.do("decide", self._decide(found), **found)
        return self.do("run", run=run)

    def _decide(self, found):
        if found["turn"]["phase"] == "research":
            return {"plan": "Buy a little each turn."}
        order = {"action": "buy", "token": found["turn"]["tokens"][0]["address"], "eth": "0.001"}
        assert "error" not in self.do("call_tool", order, tool="quote", **found)["reply"]
        return {"orders": [order]}

    def _check(self, value, part):
        schema = part["content"]["application/json"]["schema"]
        jsonschema.validate(value, schema | {"components": self.document["components"]})
