"""The reader of models' words, and what a program is told about an answer that is not JSON."""

import json

import pytest

from harnesses.reading import read_answer
from referee.core.decisions import read_decision
from referee.core.errors import BotError, InputError
from referee.turns import load_harness

BUY, HOLD = '{"orders": [{"eth": 0.10, "eth": 1}]}', '{"orders": []}'


@pytest.mark.parametrize(
    ("text", "decisions"),
    [
        (f"[THINK]{BUY}[/THINK]{HOLD}", [HOLD]),
        (f"{BUY}</seed:think>{HOLD}", [HOLD]),
        (f"<|channel|>analysis<|message|>{BUY}<|end|><|channel|>final<|message|>{HOLD}", [HOLD]),
        (f"<think>a<think>b</think>{BUY}</think>{HOLD}", [HOLD]),
        (f"<think>a</think>{BUY}</think>{HOLD}", [HOLD]),
        (f'{{"orders": [{{"broken </THINK>{HOLD}', [HOLD]),
        (f"{BUY}</think>", []),
        (f"{HOLD}<think>or {BUY}", [HOLD]),
        (f"<tool_call>{json.dumps({'name': 'decide', 'arguments': BUY})}</tool_call>", [BUY]),
        (f'{{"parameters": {BUY} , "name": "decide"}}', [BUY]),
        (f'{{"name": "quote", "arguments": {BUY}}}', []),
        (f'{{"name": "decide", "arguments": {BUY}}} {HOLD}', [BUY, HOLD]),
        ('{"orders": "[], \\"notes\\": \\"x\\""}', ['{"orders": "[], \\"notes\\": \\"x\\""}']),
        (f'{{"orders": [...]}} for example {BUY}', []),
        (f'```\n{BUY}\n``` or rather {{"orders": [...]}}', []),
    ],
)
def test_only_what_the_model_decided_is_found_and_its_text_is_kept(text, decisions):
    assert read_answer(text).decisions == decisions


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (f"```json\n{HOLD}\n```", "in a code fence.*```json"),
        (f"loading model\n{HOLD}", "logs to stderr.*loading model"),
        (f"{HOLD}\ndone", "`done` follows"),
        ("{'orders': []}", "double quotes.*'orders'"),
    ],
)
def test_a_program_is_shown_its_text_and_the_cause(reply, message):
    with pytest.raises(BotError, match=message):
        read_decision(reply, "trade", 5)


def test_an_empty_system_prompt_is_refused(tmp_path):
    (tmp_path / "harness.yaml").write_text("{name: a, kind: model, prompts: {system: system.md}}")
    (tmp_path / "system.md").write_text("\ufeff \r\n")
    with pytest.raises(InputError, match=r"system\.md: is empty"):
        load_harness(".", tmp_path)
