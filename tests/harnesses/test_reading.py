"""The reader of models' words."""

import json

import pytest

from harnesses.reading import read_answer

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
