"""The manual's example runs, and its tables agree with the code."""

import json
import re
from pathlib import Path

from harnesses import Limits, Manifest, Setup, shipped_harnesses
from harnesses.kinds.model.settings import ModelSettings
from harnesses.providers import PROVIDERS
from harnesses.tools import TOOLS
from referee.turns import load_harness
from tests.support.turns import TOKEN, take

DOCS = Path(__file__).parents[2] / "docs"
BOTS, MODELS = ((DOCS / page).read_text() for page in ("bots.md", "models.md"))


async def test_the_first_example_buys(turns, tmp_path):
    (tmp_path / "my-bot").mkdir()
    for path, text in re.findall(r"```\w+\n# (my-bot/\S+)\n(.*?)```", BOTS, re.DOTALL):
        (tmp_path / path).write_text(text)
    taken = await take(turns, Setup(harness=load_harness("./my-bot", tmp_path)))
    assert json.loads(taken.answer.reply) == {"orders": [{"action": "buy", "token": TOKEN, "eth": "0.005"}]}


def test_each_tool_is_listed_with_its_arguments_and_limit():
    for tool in TOOLS.values():
        (row,) = re.findall(rf"^\| `{tool.name}` \|(.*)\|.*\| {tool.max_calls} \|$", BOTS, re.MULTILINE)
        assert set(re.findall(r"`(\w+)`", row)) == set(tool.arguments.model_fields)


def test_each_key_setting_and_variable_is_named():
    variables = [name for one in PROVIDERS.values() for name in (*one.key_variables, one.url_variable)]
    for page, names in (
        (BOTS, [*Manifest.model_fields, *Limits.model_fields, *shipped_harnesses()]),
        (MODELS, [*ModelSettings.model_fields, *variables]),
    ):
        assert [name for name in names if f"`{name}`" not in page] == []
