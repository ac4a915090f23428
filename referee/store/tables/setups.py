"""The tables of what is tested: harnesses, their files, and setups."""

from typing import Annotated, Any

from canonical import Json
from referee.store.rows import Row


class HarnessRow(Row, table="harnesses", key="harness_sha256"):
    """Each harness that was ever entered."""

    harness_sha256: Annotated[str, "Covers the manifest, files, tool definitions and the kind's revision."]
    name: Annotated[str, "The manifest's name."]
    kind: Annotated[str, "model, command, remote or builtin."]
    revision: Annotated[int, "Of the kind's behaviour."]
    manifest: Annotated[Json, "The manifest, defaults filled in."]
    tools: Annotated[list[Any], "The definitions of its tools."]
    prompt_hashes: Annotated[dict[str, str], "SHA-256 of each prompt."]


class HarnessFileRow(Row, table="harness_files", key="harness_sha256 path"):
    """The files of each harness."""

    harness_sha256: Annotated[str, "The harness."]
    path: Annotated[str, "Relative to the harness's folder."]
    content_base64: Annotated[str, "The file's bytes."]


class SetupRow(Row, table="setups", key="setup_id"):
    """A harness with a model and its settings: the thing that is tested."""

    setup_id: Annotated[str, "SHA-256 of the harness hash, model and settings."]
    harness_sha256: Annotated[str, "The harness."]
    model: Annotated[str | None, "As asked for; null if the setup names none."]
    settings: Annotated[Json, "The model's settings."]
    self_run: Annotated[bool, "An entrant ran it, so its model and compute are self-reported."]
