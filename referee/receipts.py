"""The receipts that the referee signs for entrants' answers, and the files in which entrants keep them."""

import asyncio
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from canonical import Json
from harnesses.entrant import Key
from prereg.records import iso
from referee import files
from referee.core.errors import InputError
from referee.core.orders import explain
from referee.store import Store, queries
from referee.store.tables import TurnRow

KEY_RECORD = "receipt_key"
"""The kind of the record that names a key with which a window's receipts are signed."""
MOST_FILE_BYTES = 64 * 2**20


class SignedTurn(BaseModel):
    """Keep it: `referee verify --receipts` holds it against the public record."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    run: str
    turn: int = Field(ge=0, lt=2**31)
    time: str
    status: str
    reply_sha256: str = Field(description="Of the body that the turn took.")
    key: str = Field(description="The referee's Ed25519 key, in hex.")
    signature: str = Field(description="Of the other fields' RFC 8785 form, in hex.")

    @property
    def message(self) -> bytes:
        return rfc8785.dumps(self.model_dump(exclude={"signature"}))

    @property
    def holds(self) -> bool:
        try:
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.key))
            key.verify(bytes.fromhex(self.signature), self.message)
        except (InvalidSignature, ValueError):
            return False
        return True


class KeptReceipt(BaseModel):
    """The API's answer to a decision. `sent` is the body that was posted, if the entrant kept it too."""

    signed: SignedTurn
    sent: Json | None = None


def facts(turn: TurnRow) -> Json:
    """What a receipt says of a stored turn."""
    about = {"run": turn.run_id, "turn": turn.turn, "time": iso(turn.time), "status": turn.status}
    return about | {"reply_sha256": hashlib.sha256((turn.reply or "").encode()).hexdigest()}


class ReceiptSigner:
    """Signs with the key in a file, which is made if it is missing."""

    def __init__(self, store: Store, path: Path) -> None:
        if not path.exists():
            Key().save(path)
        try:
            self._store, self._key = store, Key.load(path)
        except ValueError as error:
            raise InputError(f"{error}; remove the file to have a new key made") from None
        self._recorded: set[str] = set()
        self._recording = asyncio.Lock()

    async def sign(self, window_id: str, turn: TurnRow) -> Json:
        """The key is put on the record first, so that nobody else can make a receipt that counts."""
        key = self._key.id
        async with self._recording:
            if window_id not in self._recorded:
                known = await self._store.read(queries.records_of_kind, KEY_RECORD, subject=window_id)
                if all(record.body["key"] != key for record in known):
                    await self._store.record(KEY_RECORD, window_id, {"key": key})
                self._recorded.add(window_id)
        draft = SignedTurn(**facts(turn), key=key, signature="")
        return draft.model_dump() | {"signature": self._key.private.sign(draft.message).hex()}


def read_receipts(path: Path) -> list[KeptReceipt]:
    """A file of one JSON object after another, or of a list of them."""
    data = files.read_start(path, MOST_FILE_BYTES + 1)
    if len(data) > MOST_FILE_BYTES:
        raise InputError(f"{path}: is larger than {MOST_FILE_BYTES >> 20} MB")
    try:
        values = list(_values(data.decode(json.detect_encoding(data))))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid JSON: {error}") from None
    if not values:
        raise InputError(f"{path}: holds no receipt")
    receipts = []
    for number, value in enumerate(values, 1):
        try:
            receipts.append(KeptReceipt.model_validate(value))
        except ValidationError as error:
            raise InputError(f"{path}: receipt {number}: {explain(error, KeptReceipt)}") from None
    return receipts


def _values(text: str) -> Iterator[object]:
    decoder, at = json.JSONDecoder(), 0
    while at < len(text):
        if text[at].isspace():
            at += 1
            continue
        value, at = decoder.raw_decode(text, at)
        yield from value if isinstance(value, list) else [value]
