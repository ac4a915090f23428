"""OpenSSL's timestamp authority, `openssl ts`, behind a loopback server."""

import asyncio
import shutil
import subprocess
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from referee.http import LOOPBACK, listen

_CONFIG = """
[req]
distinguished_name = name
[name]
[root]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
[signer]
basicConstraints = critical, CA:false
extendedKeyUsage = critical, timeStamping
[tsa]
default_tsa = ours
[ours]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
certs = middle.pem
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
"""


class Authority:
    """`instead`, if set, is awaited with each query, and gives the answer."""

    def __init__(self, folder):
        if not shutil.which("openssl"):
            pytest.skip("OpenSSL is not installed")
        folder.mkdir(parents=True)
        self.folder, self.root, self.url = folder, folder / "root.pem", None
        self.instead, self.queries = None, 0
        (folder / "tsa.cnf").write_text(_CONFIG)
        (folder / "serial").write_text("01\n")
        new = "req -config tsa.cnf -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        self.openssl(f"{new} -subj /CN=root -extensions root -keyout root.key -out root.pem")
        signed = "-CA root.pem -CAkey root.key"
        self.openssl(f"{new} -subj /CN=middle -extensions root -keyout middle.key -out middle.pem {signed}")
        # The signer's certificate is the longer one, so the chain that OpenSSL sends is not in DER's order.
        signed = f"-CA middle.pem -CAkey middle.key -subj /CN={'signer' * 10}"
        self.openssl(f"{new} -extensions signer -keyout signer.key -out signer.pem {signed}")

    def openssl(self, words, given=b""):
        command = ["openssl", *words.split()]
        return subprocess.run(command, input=given, cwd=self.folder, capture_output=True, check=True).stdout

    def reply(self, query):
        (self.folder / "query").write_bytes(query)
        return self.openssl("ts -reply -config tsa.cnf -queryfile query")

    def configure(self, home):
        home.mkdir(parents=True, exist_ok=True)
        (home / ".env").write_text(f"REFEREE_TSA_URL={self.url}\nREFEREE_TSA_ROOT={self.root}\n")

    async def _answer(self, request):
        assert request.content_type == "application/timestamp-query"
        query = await request.read()
        self.queries += 1
        if self.instead:
            return await self.instead(query)
        async with self._one_at_a_time:
            return web.Response(body=await asyncio.to_thread(self.reply, query))

    @asynccontextmanager
    async def serving(self):
        app, self._one_at_a_time = web.Application(), asyncio.Lock()
        app.router.add_post("/", self._answer)
        async with listen(app, LOOPBACK, 0) as self.url:
            yield self
