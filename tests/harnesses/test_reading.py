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
        (f"<analysis>\n{BUY}\n</analysis>\nI hold.", []),
        (f'<details type="reasoning" done="true">\n{BUY}\n</details>\n{HOLD}', [HOLD]),
        (f"&lt;think&gt;\n{BUY}\n&lt;/think&gt;{HOLD}", [HOLD]),
        (f"Here is my thought process:\n{BUY}\nHere is my response: {HOLD}", [HOLD]),
        (f"{BUY}\n[BEGIN FINAL RESPONSE]{HOLD}[END FINAL RESPONSE]", [HOLD]),
        (f"```thinking\n{BUY}\n```\n```json\n{HOLD}\n```", [HOLD]),
        (f"```thinking\n{BUY}\n", []),
        (f"I considered {BUY} but reject it.", []),
        (f"Perhaps `{BUY}`.\nNo, I hold.", []),
        (f"{BUY} is too risky.", []),
        (f"<function=quote>{BUY}</function>", []),
        (f"<function=decide>{BUY}</function>", [BUY]),
        (f"My decision is {BUY}.", [BUY]),
        (f"**Decision:** {BUY}\nIt is rising.", [BUY]),
        (f"I buy.\n```json\n{BUY}\n```\nIt is rising.", [BUY]),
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
