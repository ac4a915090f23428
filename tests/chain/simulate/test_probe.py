"""Our own bytecode is what its source compiles to. `REWRITE_BYTECODE=1` writes it anew."""

import os
import re
from pathlib import Path

import pytest

from chain.simulate import probe


@pytest.mark.parametrize("name", ["probe", "scanner", "transfer"])
def test_the_bytecode_is_what_its_source_compiles_to(name, tmp_path):
    from vyper.cli.vyper_ir import compile_to_ir

    source = Path(probe.__file__).with_name(f"{name}.lll")
    assert probe.PROBE_ADDRESS in source.read_text() or name == "transfer"
    # Vyper's reader of this language knows only decimal numbers.
    (tmp_path / "code").write_text(re.sub(r"0x\w+", lambda match: str(int(match[0], 16)), source.read_text()))
    compiled = compile_to_ir(tmp_path / "code", ["bytecode"])["bytecode"]
    if os.environ.get("REWRITE_BYTECODE"):
        source.with_suffix(".hex").write_text(compiled + "\n")
    assert source.with_suffix(".hex").read_text().strip() == compiled
