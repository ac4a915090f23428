"""Two ways in which paper could lead a mined wallet, in a whole window."""

import pytest

from tests.support.windows import buy, market, play, script, sell


async def test_a_run_is_flagged_for_impact_that_others_might_undo_and_waits_out_its_cooldown(tmp_path):
    tokens = {"PEPE": {}, "QUIET": {}, "COOL": {"kind": "cooldown"}}
    aim = {"at": 30, "do": "move_price", "pool": "PEPE", "change": "+1%"}
    bots = {
        "holds": script(t1=[buy("0.03")]),
        "sells": script(t1=[buy("0.03")], t2=[sell()]),
        "alone": script(t1=[buy("0.03", "QUIET")]),
        "cooling": script(t2=[buy("0.03", "COOL")]),
    }
    played = await play(tmp_path, bots, market(aim, tokens=tokens), turns=2)
    holds, sells, alone, cooling = map(played.run, bots)

    assert [name for name in bots if "impact_may_be_undone" in played.run(name)["flags"]] == [
        "holds",
        "sells",
    ]
    gain_wei = int(holds["final_wei"]) - int(holds["unmoved_wei"])
    assert [int(run["undoable_wei"]) for run in (holds, sells)] == pytest.approx([gain_wei] * 2, rel=0.1)
    assert alone["undoable_wei"] == "0"
    assert float(cooling["score"]) == pytest.approx(-0.9, abs=0.001)
