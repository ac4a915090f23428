"""`.env` files as editors and shells save them."""

import pytest

from harnesses.environment import Environment
from referee.core.errors import InputError
from referee.turns import Turns
from tests.support.turns import python_bot

TEXT = "# clé\r\nBOT_KEY=sésame-ouvre-toi\r\nOTHER_KEY=plain-ascii\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_with_a_byte_order_mark_gives_the_same_values(tmp_path, encoding):
    (tmp_path / ".env").write_bytes(f"\ufeff{TEXT}".encode(encoding))
    assert Environment([tmp_path / ".env"])["BOT_KEY"] == "sésame-ouvre-toi"


async def test_a_value_that_is_not_utf_8_is_refused_and_the_others_are_read(tmp_path):
    (tmp_path / ".env").write_bytes(TEXT.encode("cp1252"))
    turns = Turns(tmp_path, dotenvs=[tmp_path / ".env"])
    assert turns.environment["OTHER_KEY"] == "plain-ascii"
    await turns.check_setup(python_bot("", env=["OTHER_KEY"]), {}, False)
    with pytest.raises(InputError, match="the value of BOT_KEY is not UTF-8"):
        await turns.check_setup(python_bot("", env=["BOT_KEY"]), {}, False)
