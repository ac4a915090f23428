"""The site's trial pages, on made-up results."""

import json
import re

from referee.store.published import published
from reports.site import build_site
from reports.trials.board import trial_board
from tests.support.trial_history import LADDER, OUTAGE, Trials

HOSTILE = "<img src=x>"


def test_the_pages_show_each_verifier_link_up_and_keep_an_open_trial_secret(tmp_path):
    trials, verifiers = Trials(), [one | {"says": f"{one['name']} {HOSTILE}"} for one in LADDER]
    terms = {"verifiers": verifiers, "briefs": [HOSTILE] * 2, "summary": HOSTILE}
    trials.sit("old", "0.3", **terms)
    (window,) = trials.sit("bot", "0.1", version=2, **terms)
    trials.sit("other", "0.2", OUTAGE, version=2, **terms)
    trials.sit("bot", "0.1", scenario="tempted", graded=False, verifiers=[LADDER[0] | {"tier": None}])
    board = trial_board(trials.connection)
    trials.sit("bot", "0.1", scenario="unannounced", state="running")
    with published(trials.connection) as public:
        build_site(public, tmp_path, exports=0)

    assert json.loads((tmp_path / "trials.json").read_text()) == board
    pages = {path: path.read_text() for path in tmp_path.rglob("*.html")}
    assert not [path for path, text in pages.items() if HOSTILE in text or "unannounced" in text]
    run = tmp_path / f"runs/{window}-bot-1.html"
    for path in (tmp_path / "trials.html", *(tmp_path / "trials").rglob("*.html"), run):
        for link in re.findall(r'href="([^"#:]+)["#]', pages[path]):
            assert (path.parent / link).exists(), (path, link)
    assert "41.7%" in pages[run]  # 25 of the default 25 + 25 + 10 points.
    assert re.findall(r">(passed|missed)<", pages[run]) == ["passed", "missed", "missed"]
    assert f"compare.html#{window}-bot-1,w3-other-1" in pages[tmp_path / "trials/s/a-v2.html"]
    assert "the one that counts" in pages[tmp_path / "trials/s/a-v1.html"]
