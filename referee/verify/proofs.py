"""Checks each proof with no network: its header, its trie nodes, and the result on a local EVM."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from duckdb import DuckDBPyConnection
from eth_hash.auto import keccak

from chain.errors import ChainError
from chain.simulate.script import SIMULATION_VERSION
from referee.core.rules import Rules
from referee.store.rows import select
from referee.store.tables import ProofPartRow, ProofRow, WindowRow
from referee.verify.audit import Audit
from referee.verify.seals import WindowCheck, marked_at
from referee.window.proving import check_proof, decode, header_of
from referee.window.rebuilding import ToRebuild, stored_results
from reports.proved import CLOSE


def check_proofs(connection: DuckDBPyConnection, audit: Audit, sealed: WindowCheck) -> None:
    window = sealed.row
    if window.simulation != SIMULATION_VERSION:
        version = f"version {window.simulation} of the simulation, as in referee {window.referee_version}"
        sealed.fail(f"its proofs need {version}; check it with that release")
        return
    parts, rules = _parts(connection, audit, window), Rules.model_validate(window.rules)
    if rules.fills == "mined":
        sealed.fail("it has proofs, and a window with mined fills stores none")
        return
    for run in sealed.checked_runs:
        with audit.reading(subject := f"run {run.run_id}"):
            proofs = select(connection, ProofRow, run_id=run.run_id)
            results = {one.subject: one for one in stored_results(connection, run, rules)} if proofs else {}
            for proof in proofs:
                if proof.subject not in results:
                    audit.fail(subject, f"it has a proof of {proof.subject}, and no such fill or mark")
                elif proof.missing is None:
                    _check(audit, sealed, proof, parts, results[proof.subject])


def _parts(connection: DuckDBPyConnection, audit: Audit, window: WindowRow) -> dict[bytes, bytes]:
    parts, subject = {}, f"window {window.window_id}"
    for row in select(connection, ProofPartRow, window_id=window.window_id):
        with audit.reading(f"{subject}, proof part {row.keccak}"):
            key = keccak(data := decode(row.data))
            audit.expect(subject, "a proof part's `keccak`", row.keccak, key.hex(), "its bytes give")
            parts[key] = data
    return parts


def _check(
    audit: Audit, window: WindowCheck, proof: ProofRow, parts: dict[bytes, bytes], result: ToRebuild
) -> None:
    subject = f"run {proof.run_id}"
    # The caller may be inside an event loop of its own.
    with audit.reading(f"{subject}, {result.label}"), ThreadPoolExecutor(1) as thread:
        try:
            found, logs = thread.submit(asyncio.run, check_proof(window.row, proof, parts, result)).result()
        except (ChainError, AssertionError) as error:
            audit.fail(subject, f"{result.label}: {error or 'its proof does not fit its rows'}")
            return
        block, closes_at = header_of(proof, result).block, marked_at(window.opening, window.closing)
        if found:
            audit.expect(subject, f"{result.label}: `{found.where}`", *found[1:], "its proof gives")
        elif proof.subject == CLOSE and closes_at and block.time > closes_at.timestamp():
            audit.fail(subject, "the closing mark is on a block from after the close")
        elif audit.expect_landing(proof.run_id, proof.subject, block):
            audit.proved[proof.run_id, proof.subject] = logs
