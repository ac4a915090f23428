from datetime import UTC, datetime

import pytest

from referee.core.errors import InputError
from referee.files import read_yaml
from referee.plan import Plan, read_plan

PLAIN = "network: sandbox\nduration: 90m\nseed: 7\nbots:\n  - harness: hold\n"


@pytest.fixture
def plan(tmp_path):
    def read(content):
        path = tmp_path / "window.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_plan(path)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + PLAIN,
        PLAIN.replace("\n", "\r\n"),
        PLAIN.encode("utf-16"),
        ("\ufeff" + PLAIN).encode("utf-16-be"),
        PLAIN.encode("utf-32"),
        PLAIN.replace("90m", "90 min"),
        PLAIN.replace("90m", "1h30m"),
        PLAIN.replace("90m", "1.5 Hours"),
        PLAIN.replace("7", "'7'").replace("sandbox", "Sandbox"),
        PLAIN.replace("harness: ", ""),
        "---\n" + PLAIN + "rules:\n...\n",
        PLAIN + "rules: {stake_usd: 100.0, preset: default}\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_plan(plan, content):
    assert plan(content).model_dump_json() == plan(PLAIN).model_dump_json()


BOMB = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{new}: &{new} [{', '.join(['*' + old] * 9)}]\n" for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (PLAIN + "rules: {max_order: 5}", r"unknown key `rules.max_order`; did you mean `max_orders`"),
        (PLAIN + "seed: 8", "line 6: `seed` is given twice"),
        (PLAIN.replace("90m", "90"), "`duration`: expected a duration with a unit"),
        (PLAIN.replace("90m", "0s"), "`duration` must be longer than 0"),
        (PLAIN.replace("sandbox", "robinhod"), "did you mean `robinhood`"),
        (PLAIN.replace("hold", "holt"), "did you mean `hold`"),
        (PLAIN.replace("7", "true"), "`seed`: expected a whole number"),
        (PLAIN + "  - harness: hold", "raise its `copies`"),
        (PLAIN + "    model: openai:x", "uses no model"),
        (PLAIN + "start: 2027-01-01 10:00", "has no time zone"),
        (PLAIN + "repeat: {every: 1h}", "would overlap"),
        (PLAIN + "rules: modern", "choose from default, classic"),
        (PLAIN.replace("  - ", "\t- "), "spaces, not tabs"),
        (PLAIN.replace("network: ", "network:\xa0"), "no-break space"),
        (f"```yaml\n{PLAIN}```", "Markdown fence"),
        (PLAIN + "#" * 1_000_000, "larger than 1 MB"),
        (BOMB, "with aliases expanded"),
        ("a: " + "[" * 5000, "levels"),
        ("a: !!python/object:os.system x", "tags"),
        ("", "expected lines of `key: value`"),
        (b"network: caf\xe9", "line 1 is not UTF-8"),
    ],
    ids=lambda value: repr(value[-24:]),
)
def test_a_bad_file_is_refused_with_its_name_and_the_mend(plan, content, says):
    with pytest.raises(InputError, match=f"window.yaml: .*{says}"):
        plan(content)


def test_an_unquoted_address_keeps_all_its_digits(tmp_path):
    address = "0x" + "0" * 38 + "ab"
    (tmp_path / "a.yaml").write_text(f"a: {address}\nb: 0.1000000000000000001")
    assert read_yaml(tmp_path / "a.yaml") == {"a": address, "b": "0.1000000000000000001"}


def test_a_plan_survives_the_trip_to_the_daemon(plan):
    read = plan(PLAIN.replace("hold", "example") + "start: 2027-01-01T12:00+02:00\nrepeat: 3\nrules: classic")
    assert (read.start, read.repeat.times) == (datetime(2027, 1, 1, 10, tzinfo=UTC), 3)
    again = Plan.from_json(read.model_dump(mode="json"))
    assert (again.entries[0].setup.id, again.rules) == (read.entries[0].setup.id, read.rules)
