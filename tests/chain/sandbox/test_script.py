"""Market scripts as people write them."""

import re
from pathlib import Path

import pytest

from chain.sandbox import TOKEN_KINDS, MarketScript, Sandbox
from referee import files
from referee.core.errors import InputError
from tests.support.sandbox import OPENS_AT

MANUAL = Path(__file__).parents[3] / "docs" / "sandbox.md"
START = """
tokens: {PEPE: }
pools: {pepe: {token: PEPE, venue: v2}}
actions:
  - {at: -1h, do: launch, pool: pepe}
"""


def load(tmp_path, text):
    (tmp_path / "market.yaml").write_text(text)
    return files.load(tmp_path / "market.yaml", MarketScript)


async def test_the_manuals_example_plays_and_the_manual_names_every_kind(tmp_path):
    text = MANUAL.read_text()
    script = load(tmp_path, re.search(r"```yaml\n(.*?)```", text, re.DOTALL)[1])
    async with Sandbox(script, OPENS_AT) as sandbox:
        await sandbox.advance(OPENS_AT + 3600)
        assert set(script.pools) < set(sandbox.pools)
    assert [kind for kind in TOKEN_KINDS if f"`{kind}`" not in text] == []


def test_times_and_amounts_are_read_exactly(tmp_path):
    more = """
  - {at: 1.5h, do: buy, pool: pepe, spend: 0.1}
  - {at: 90 min, do: buy, pool: pepe, spend: 1.999999999999999999}
  - {at: 5400, do: sell, pool: pepe, amount: 0.0000001}
"""
    _, first, second, sale = load(tmp_path, START + more).actions
    assert first.at == second.at == sale.at == 5400
    assert (str(first.spend), str(second.spend), sale.amount) == ("0.1", "1.999999999999999999", "0.0000001")


def test_heartbeats_are_steady_for_an_hour_and_then_thin_out():
    script, beats = MarketScript(block_every=1, blocks_from=0), [-1]
    while beats[-1] < 30 * 86_400:
        beats.append(script.heartbeat_after(beats[-1]))
    assert beats[1:4098] == list(range(4097))
    assert beats[4098] == 4098
    assert len(beats) < 25_000


def test_a_stored_script_changes_only_the_settings_that_were_written(tmp_path):
    script = load(tmp_path, START + "  - {do: set_token, token: PEPE, set: {paused: true}}")
    stored = MarketScript.model_validate_json(script.model_dump_json())
    assert stored == script
    assert stored.actions[1].set.model_fields_set == {"paused"}


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("{do: buy, pool: pep, spend: 1}", "did you mean `pepe`"),
        ("{do: buy, pool: pepe, spent: 1}", "did you mean `spend`"),
        ("{at: -2h, do: buy, pool: pepe, spend: 1}", "has no `launch` before this"),
        ("{do: buy, pool: pepe, spend: NaN}", "finite number"),
        ("{do: buy, pool: pepe, spend: -1}", "greater than 0"),
        ("{do: sell, pool: pepe, amount: 150%}", "a share such as 50%"),
        ("{at: soon, do: sell, pool: pepe, amount: all}", "expected whole seconds"),
        ("{every: 1m, do: sell, pool: pepe, amount: all}", "both `every` and `until`"),
        ("{every: 1, until: 300d, do: sell, pool: pepe, amount: all}", "use a longer `every`"),
        ("{do: launch, pool: pepe}", "launched twice"),
        ("{do: graduate, pool: pepe}", "not a curve"),
        ("{do: move_price, pool: pepe, change: -100%}", "above -100%"),
        ("{do: add_liquidity, pool: pepe, depth: 1, range: [-5%, +5%]}", "need a V3 or V4 pool"),
        ("{do: rebase, token: PEPE, change: +5%}", "`rebases: true`"),
        ("{do: blacklist, token: PEP, wallet: bob}", "did you mean `PEPE`"),
    ],
)
def test_a_bad_action_gets_its_mend(tmp_path, action, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(tmp_path, f"{START}  - {action}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tokens: {USDG: }", "already has `USDG`"),
        ("tokens: {A: {kind: honey}}", "choose from plain"),
        ("tokens: {A: {supply: 100000000000000000}}", "all that V2 can hold"),
        ("pools: {a: {token: A, venue: v2}}", "no token is named 'A'"),
        ("tokens: {A: }\npools: {a: {token: A, venue: v3, fee: 2500}}", "is one of 100, 500"),
        ("tokens: {A: }\npools: {a: {token: A, venue: v2, hook: fee}}", "`hook` has no effect"),
    ],
)
def test_a_bad_declaration_gets_its_mend(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(tmp_path, text)
