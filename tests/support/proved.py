"""A window that stores proofs behind the strict proxy, and a forger who edits it and seals it again."""

import json
from contextlib import asynccontextmanager, contextmanager
from dataclasses import asdict, replace
from unittest.mock import patch

from chain.proofs import calls
from referee import market_access
from referee.core.book import Book, LedgerEntry, worths_of
from referee.store.published import blank_store, load_export, published
from referee.store.records import record_digest, run_digests, window_digest
from referee.store.rows import insert, select
from referee.store.tables import (
    ClosingRow,
    FillRow,
    LedgerRow,
    MarkRow,
    OpeningRow,
    OrderEventRow,
    OrderRow,
    ProofPartRow,
    ProofRow,
    RecordRow,
    TurnRow,
    WindowRow,
)
from referee.verify import Audit
from referee.verify.sources import _check_rows
from referee.window.proving import decode, encode
from reports import export
from tests.support.proxy import Limits, Proxy
from tests.support.windows import buy, market, play, script, sell


@contextmanager
def behind_strict_proxy(**limits):
    """Yields the list of proxies that windows on a private sandbox then go through."""
    opened, proxies = market_access.open_market_access, []

    @asynccontextmanager
    async def proxied(profile, clock):
        async with (
            Proxy(profile.rpc.urls[0], Limits.measured(**{"rate": 1000, "burst": 50} | limits)) as proxy,
            opened(proxy.profile(profile), clock) as access,
        ):
            proxies.append(proxy)
            yield access

    with patch.object(market_access, "open_market_access", proxied):
        yield proxies


async def play_proved(path, **limits):
    """One run buys, and sells half after someone else's trade. It holds the rest at the close."""
    later = {"at": 30, "do": "buy", "pool": "PEPE", "spend": "0.05", "by": "bob"}
    bots = {"trader": script(t1=[buy("0.01"), buy("9")], t2=[sell("50%")])}
    with behind_strict_proxy(**limits):
        return await play(path, bots, market(later), turns=2, proofs=True)


@contextmanager
def remembering_evm():
    """Most forgeries leave most simulations as they were. Equal calls on equal state are run once."""
    answer, known = calls.answer, {}

    def remembered(state, profile, *call):
        key = state.header.encoded, frozenset(state.nodes), frozenset(state.code), repr(profile), repr(call)
        if key not in known:
            known[key] = answer(state, profile, *call)
        return known[key]

    with patch.object(calls, "answer", remembered):
        yield


class Forger:
    """Holds one run's export as rows. It mends the ledger, the marks and the seals after every edit."""

    KINDS = ("amount", "override", "order", "mark", "header", "proof")

    def __init__(self, connection, document):
        self.connection, self.run_id, self.window_id = connection, document["run"], document["window"]
        load_export(connection, document, "the export")
        kinds = (
            FillRow,
            MarkRow,
            OrderRow,
            OrderEventRow,
            TurnRow,
            ProofRow,
            ProofPartRow,
            RecordRow,
            OpeningRow,
            ClosingRow,
            WindowRow,
        )
        self.rows = {kind: select(connection, kind) for kind in kinds}

    @classmethod
    @contextmanager
    def of(cls, document):
        with blank_store() as connection:
            yield cls(connection, document)

    @contextmanager
    def forged(self, *edits):
        """Each edit is a row and its new cells, or None to remove it. Leaving undoes them."""
        rows = {kind: list(own) for kind, own in self.rows.items()}
        for row, cells in edits:
            at = rows[type(row)].index(row)
            rows[type(row)][at : at + 1] = [] if cells is None else [replace(row, **cells)]
        self.connection.begin()
        try:
            rows[LedgerRow], rows[MarkRow] = self._books(rows)
            for kind in {LedgerRow, MarkRow, *(type(row) for row, _ in edits)}:
                self._replace(kind, rows[kind])
            self._seal()
            yield self
        finally:
            self.connection.rollback()

    def audit(self):
        audit = Audit("export", "forged", only_run=self.run_id)
        _check_rows(self.connection, audit, None, None, lambda done, windows: None)
        return audit

    def write(self, path):
        with published(self.connection) as public:
            path.write_text(json.dumps(export.run_export(public, self.run_id)))
        return path

    def draw(self, kind, rng):
        """The edits of one forgery of this kind."""
        return getattr(self, f"_{kind}")(rng)

    def _amount(self, rng):
        fill = rng.choice(self.rows[FillRow])
        cell = rng.choice(["amount_in", "amount_out", "gas_wei", "gas_used", "held_after", "unmoved_out"])
        return [(fill, {cell: _other(getattr(fill, cell) or 0, rng)})]

    def _override(self, rng):
        fill, cell = rng.choice(self.rows[FillRow]), rng.choice(["request", "wallet"])
        return [(fill, {cell: _with_other_leaf(getattr(fill, cell), rng)})]

    def _order(self, rng):
        order = rng.choice(self.rows[OrderRow])
        events = [(one, None) for one in self.rows[OrderEventRow] if one.order_id == order.order_id]
        filled = any(fill.order_id == order.order_id for fill in self.rows[FillRow])
        size = next(key for key in ("eth", "amount", "position") if key in order.request)
        request = order.request | {size: f"0.00{rng.randrange(101, 999, 2)}"}
        turn = next(one for one in self.rows[TurnRow] if one.turn == order.turn)
        reply = json.loads(turn.reply)
        reply["orders"][order.position - 1] = request
        ways = [[(order, None), *events], events[-1:], [(order, {"request": request})]]
        # An order that was refused moved no money, so its reply is all the evidence that there is of it.
        ways += [[(order, {"request": request}), (turn, {"reply": json.dumps(reply)})]] * filled
        return rng.choice(ways)

    def _mark(self, rng):
        mark = self.rows[MarkRow][-1]
        holdings = [dict(one) for one in mark.holdings]
        holding, cell = rng.choice(holdings), rng.choice(["value_wei", "value_wei", "unmoved_wei", "amount"])
        holding[cell] = str(_other(int(holding[cell]), rng))
        return [(mark, {"holdings": holdings})]

    def _header(self, rng):
        proof = rng.choice(self.rows[ProofRow])
        others = [one.header for one in self.rows[ProofRow] if one.header != proof.header]
        return [(proof, {"header": rng.choice([_flipped(proof.header, rng), rng.choice(others)])})]

    def _proof(self, rng):
        proof = rng.choice(self.rows[ProofRow])
        used = {one for hashes in proof.inputs.values() for one in hashes}
        part = rng.choice(self.rows[ProofPartRow])
        at = rng.randrange(len(proof.nodes))
        before, after = proof.nodes[:at], proof.nodes[at + 1 :]
        return rng.choice(
            [
                [(proof, {"nodes": [*before, _flipped(proof.nodes[at], rng), *after]})],
                [(proof, {"nodes": [*before, *after]})],
                [(part, {"data": _flipped(part.data, rng)})],
                [(rng.choice([one for one in self.rows[ProofPartRow] if one.keccak in used]), None)],
            ]
        )

    def _books(self, rows):
        """The ledger and the marks that follow from the edited fills, or as before if none can."""
        entries = [(None, LedgerEntry("deposit", "cash", None, rows[OpeningRow][0].stake_wei))]
        book, marks = Book().after([entries[0][1]]), []
        books = {book.rows: book}
        try:
            for fill in sorted(rows[FillRow], key=lambda fill: fill.number):
                made = book.entries(fill.action, fill.token, fill, fill.position)
                book = books[book.rows + len(made)] = book.after(made)
                entries += [(fill.order_id, entry) for entry in made]
        except ValueError:
            return select(self.connection, LedgerRow), rows[MarkRow]
        for mark in rows[MarkRow]:
            then = book if mark.closing else books.get(mark.ledger_rows)
            if then and set(then.assets) == {one.get("position", one["token"]) for one in mark.holdings}:
                value = then.value(worths_of(mark.holdings, "value_wei"))
                plain = then.value(worths_of(mark.holdings, "unmoved_wei")) if mark.closing else None
                mark = replace(
                    mark,
                    ledger_rows=then.rows,
                    cash_wei=then.cash_wei,
                    value_wei=value.headline_wei,
                    every_fill_wei=value.every_fill_wei,
                    unmoved_wei=plain and plain.headline_wei,
                )
            marks.append(mark)
        ledger = [
            LedgerRow(run_id=self.run_id, number=number, order_id=order_id, **asdict(entry))
            for number, (order_id, entry) in enumerate(entries, 1)
        ]
        return ledger, marks

    def _seal(self):
        digests = {
            ("run_closed", self.run_id): run_digests(self.connection, self.window_id)[self.run_id],
            ("window_closed", self.window_id): window_digest(self.connection, self.window_id),
        }
        records, previous = [], self.rows[RecordRow][0].previous
        for record in self.rows[RecordRow]:
            digest = digests.get((record.kind, record.subject))
            record = replace(
                record, body=record.body | ({"digest": digest} if digest else {}), previous=previous
            )
            records.append(replace(record, digest=(previous := record_digest(record))))
        self._replace(RecordRow, records)

    def _replace(self, kind, rows):
        self.connection.execute(f"DELETE FROM {kind.table}")
        insert(self.connection, rows)


def _other(number, rng):
    return rng.choice(
        [one for one in (number + 1, number - 1, number * 3, number * 9 // 10) if number != one >= 0]
    )


def _flipped(text, rng):
    data = bytearray(decode(text))
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return encode(bytes(data))


def _with_other_leaf(value, rng):
    """A copy with one digit of one number changed."""
    value, leaves = json.loads(json.dumps(value)), []

    def walk(node):
        for key, one in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(one, dict | list):
                walk(one)
            elif isinstance(one, str) and (one.isdecimal() or (one.startswith("0x") and one[2:])):
                leaves.append((node, key))

    walk(value)
    node, key = rng.choice(leaves)
    node[key] = node[key][:-1] + ("2" if node[key].endswith("1") else "1")
    return value
