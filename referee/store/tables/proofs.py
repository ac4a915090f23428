"""The tables of proofs, with which anyone can run a fill or a closing mark again with no node."""

from typing import Annotated

from canonical import Json
from referee.store.rows import Row
from referee.store.tables.columns import RunId, WindowId


class ProofRow(Row, table="proofs", key="run_id subject"):
    """The state that one fill or closing mark read, with its Merkle proofs; or why there is no proof."""

    run_id: RunId
    subject: Annotated[str, "The fill's order id, or `close` for the closing mark."]
    missing: Annotated[str | None, "Why no proof could be had. The other columns are then null."] = None
    header: Annotated[str | None, "The block's header: RLP, in base64."] = None
    nodes: Annotated[list[str] | None, "Nodes of the state trie and of storage tries: RLP, in base64."] = None
    inputs: Annotated[Json | None, "What is taken on trust: for each input, the hashes of its parts."] = None


class ProofPartRow(Row, table="proof_parts", key="window_id keccak"):
    """What a window's proofs share: contracts' code, and the parts of their inputs as JSON."""

    window_id: WindowId
    keccak: Annotated[str, "Keccak-256 of the bytes, in hex."]
    data: Annotated[str, "The bytes, in base64."]
