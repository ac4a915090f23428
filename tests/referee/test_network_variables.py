"""A network's variables come from `.env` files too."""

import os

from referee.networks import load_profile


def test_the_process_comes_first_then_each_dotenv_and_nothing_else_is_taken(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    near, far = tmp_path / "near.env", tmp_path / "far.env"
    near.write_bytes(b"\xef\xbb\xbfexport REFEREE_BASE_RPC=http://127.0.0.1:1/a\r\nOPENAI_API_KEY=k\r\n")
    far.write_text("REFEREE_BASE_RPC=http://127.0.0.1:2/b")
    assert load_profile("base", [near, far]).rpc.endpoints() == ("http://127.0.0.1:1/a",)
    assert list(os.environ) == ["REFEREE_BASE_RPC"]
    os.environ["REFEREE_BASE_RPC"] = "http://127.0.0.1:3/c"
    assert load_profile("base", [near, far]).rpc.endpoints() == ("http://127.0.0.1:3/c",)
