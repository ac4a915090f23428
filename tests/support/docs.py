"""Keeps generated parts of the docs equal to what the product says."""

import os
import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def markdown_table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def assert_in_docs(page, name, text):
    """The page holds `text` between its two markers for `name`. `REWRITE_DOCS=1` puts it there."""
    path = DOCS / page
    markers = re.compile(f"(<!-- generated: {name} -->\n).*?(<!-- end: {name} -->)", re.DOTALL)
    wanted, found = markers.subn(lambda match: f"{match[1]}{text}\n{match[2]}", path.read_text())
    assert found == 1, f"{page} needs one pair of markers for {name}"
    if os.environ.get("REWRITE_DOCS"):
        path.write_text(wanted)
    assert path.read_text() == wanted, f"{page} is out of date; run this test with REWRITE_DOCS=1"
