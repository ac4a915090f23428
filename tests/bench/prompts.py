"""Input tokens of a turn with 30 tokens listed, counted by the tokenizer of a llama.cpp server.

python -m tests.bench.prompts http://127.0.0.1:8080
"""

import json
import re
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import yaml

from harnesses import Grant, Harness, Manifest
from harnesses.kinds.model.conversation import offered
from harnesses.kinds.model.prompt import write_prompt
from referee.core.rules import Rules
from referee.estimate import _opening_tokens, sample_turn
from referee.plan import Plan
from referee.turns import load_harness

MANUAL = (Path(__file__).parents[2] / "docs/models.md").read_text()
COMPACT, SMALL_FULL = (
    yaml.safe_load(text)["view"] for text in re.findall(r"```yaml\n(view:.*?)```", MANUAL, re.DOTALL)
)


def viewing(name, view=None, **changes):
    harness = load_harness(name, Path())
    manifest = harness.manifest.to_json()
    if view := (view or manifest.get("view", {})) | changes:
        manifest["view"] = view
    return Harness.from_files(Manifest.model_validate(manifest), harness.files)


def count(url, harness):
    turn = sample_turn(Rules(), harness)
    grant = Grant(run="", seed=0, seconds=300, limits=harness.manifest.limits, tools=harness.tools)
    tools = [
        json.dumps(
            {"name": one.name, "description": one.description, "parameters": one.parameters_json_schema}
        )
        for one in offered(harness.tools, turn["decision_schema"]).function_tools
    ]
    body = json.dumps({"content": "\n".join([*write_prompt(harness, turn, grant), *tools])}).encode()
    with urlopen(Request(f"{url}/tokenize", body)) as reply:
        return len(json.load(reply)["tokens"])


if __name__ == "__main__":
    for label, harness in {
        "trader": viewing("trader"),
        "compact trader": viewing("trader", COMPACT),
        "minimal": viewing("minimal"),
        "small": viewing("small"),
        "small, all rows with two fields": viewing("small", SMALL_FULL),
        "small, 30 rows": viewing("small", tokens=30),
    }.items():
        estimate = _opening_tokens(Plan(network="sandbox", entries=[]), harness)
        print(f"{label}: {count(sys.argv[1], harness):,} counted, {estimate:,} estimated")
