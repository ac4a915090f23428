"""What a window file's `matrix` and `hold_out` resolve to, and what is said or refused before a sweep."""

import pytest

from referee.core.errors import InputError
from referee.plan import Plan, read_plan
from referee.sweeps import describe_size, size_of
from referee.turns import load_harness


@pytest.fixture
def plan(tmp_path):
    def read(bots, more=""):
        (tmp_path / "sweep.yaml").write_text(f"network: sandbox\nbots: [{bots}]\n{more}")
        return read_plan(tmp_path / "sweep.yaml")

    return read


def test_a_matrix_makes_a_setup_of_each_combination_named_by_what_differs(plan):
    matrix = "{model: [a, b], trail: [5, 20], risk.most: 0.5}"
    read = plan(f"hold, {{harness: example, settings: {{trail: 1, risk: {{least: 0}}}}, matrix: {matrix}}}")
    risk = {"least": 0, "most": 0.5}
    assert [(one.name, one.setup.model, one.setup.settings) for one in read.entries] == [
        ("hold", None, {}),
        ("model=a trail=5", "a", {"trail": 5, "risk": risk}),
        ("model=a trail=20", "a", {"trail": 20, "risk": risk}),
        ("model=b trail=5", "b", {"trail": 5, "risk": risk}),
        ("model=b trail=20", "b", {"trail": 20, "risk": risk}),
    ]
    assert Plan.from_json(read.model_dump(mode="json")) == read
    two = plan("{harness: example, matrix: {n: [1, 2]}}, {harness: example, name: x, matrix: {n: [3, 4]}}")
    assert [one.name for one in two.entries] == ["example n=1", "example n=2", "x n=3", "x n=4"]


def test_a_prompt_of_a_matrix_gives_the_hash_of_the_folder_edited_by_hand(plan, tmp_path):
    (tmp_path / "bot").mkdir()
    (tmp_path / "bot/harness.yaml").write_text("name: bot\nkind: model\nprompts: {system: system.md}")
    (tmp_path / "bot/system.md").write_text("Be calm.\n")
    (tmp_path / "bold.md").write_bytes(b"\xef\xbb\xbfBe bold.\r\n")
    calm, bold = plan("{harness: ./bot, model: m, matrix: {prompt: [system.md, bold.md]}}").entries
    assert (calm.name, bold.name) == ("prompt=system.md", "prompt=bold.md")
    assert calm.setup.harness.sha256 == load_harness("./bot", tmp_path).sha256
    (tmp_path / "bot/system.md").write_text("Be bold.\n")
    assert bold.setup.harness.sha256 == load_harness("./bot", tmp_path).sha256


def test_a_sweep_says_its_runs_and_the_sum_of_its_caps(plan):
    bots = "{harness: example, copies: 2, matrix: {model: [a, b, c]}}, hold"
    read = plan(bots, "repeat: 10\nhold_out: 25%\nrandom_traders: 1\nrules: {compute_cap_usd: 0.5}")
    assert describe_size(size_of(read)) == (
        "4 setups on 7 markets: 70 runs, 7 of them by random traders. Held out: 3 more markets. "
        "Models take 294 turns. Their caps add up to $21.00."
    )
    assert "has no cap" in describe_size(size_of(plan(bots)))
    assert [plan("hold", f"repeat: 10\nhold_out: {one}").held_out for one in ("2", "0.2", "20 %")] == [2] * 3


def test_a_setting_may_have_the_name_of_a_windows_key(plan):
    for line in ("matrix: {settings.seed: [1, 2]}", "settings: {seed: 0}, matrix: {seed: [1, 2]}"):
        entries = plan(f"{{harness: example, {line}}}").entries
        assert [one.setup.settings for one in entries] == [{"seed": 1}, {"seed": 2}]


TEN = str(list(range(10)))


@pytest.mark.parametrize(
    ("matrix", "more", "error"),
    [
        ("{" + ", ".join(f"k{n}: {TEN}" for n in range(9)) + "}", "", "makes 1,000,000,000 setups"),
        (f"{{a: {TEN}, b: {TEN}}}", "repeat: 400", "at most 100,000 runs, not 128,000"),
        ("{a: []}", "", "`a` has no values"),
        ("[a, b]", "", "expected keys with their values"),
        ("{a: [1, 1.0]}", "", "with a=1.0 is the same setup"),
        ("{copies: [1, 2]}", "", "`copies` cannot vary"),
        ("{a: '5, 20'}", "", "`a` has one value, '5, 20'"),
        ("{wake_every: [5m, 30m]}", "", "`wake_every` belongs to the window"),
        ("{rules.stake_usd: [1, 2]}", "", "`rules` belongs to the window"),
        ("{a: [1], a.b: [2]}", "", "set the same thing"),
        ("{prompt: [no.md]}", "", "there is no file"),
        ("{model: [1]}", "", "takes a list of models"),
        ("{a: [1, 2]}", "hold_out: 25%", "leaves no market"),
        ("{a: [1, 2]}", "repeat: 4\nhold_out: half", "expected a share"),
        ("{a: [1, 2]}", "repeat: 4\nhold_out: 1\nclock: wall", "`hold_out` needs"),
    ],
)
def test_a_bad_sweep_is_refused_with_its_cause(plan, matrix, more, error):
    with pytest.raises(InputError, match=error):
        plan(f"{{harness: example, matrix: {matrix}}}", more)
