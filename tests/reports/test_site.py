"""The site, as files and in a browser."""

import csv
import json
import re
from html.parser import HTMLParser
from urllib.parse import urldefrag

from referee.store.published import blank_store, load_dataset, published
from reports.site import build_site
from tests.support.history import History
from tests.support.record import FORMULA, HOSTILE


class Markup(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.ids, self.words = set(), [], set(), []
        self.feed(path.read_text())
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        named = dict(attributes)
        assert not any(name.startswith("on") for name in named)
        assert tag != "script" or "src" in named
        self.tags.add(tag)
        self.links += [named[name] for name in ("href", "src") if name in named]
        self.ids.add(named.get("id"))

    def handle_data(self, data):
        self.words.append(data)


def test_every_link_leads_to_a_file_of_the_site_and_no_text_became_markup(real, varied):
    for folder in (real, varied):
        pages = {path: Markup(path) for path in folder.rglob("*.html")}
        for path, page in pages.items():
            assert "img" not in page.tags and not re.search(r"\bNone\b(?![ .])|\bnan\b", page.text), path
            for link, fragment in (urldefrag(link) for link in page.links if link != "data:,"):
                target = (path.parent / link).resolve() if link else path
                assert target.is_file() and target.is_relative_to(folder), (path, link)
                assert not fragment or target.name == "compare.html" or fragment in pages[target].ids


def test_the_site_of_the_dataset_is_the_site_of_the_home(real, tmp_path):
    with blank_store() as store:
        assert load_dataset(store, real / "data") == []
        with published(store) as public:
            build_site(public, tmp_path, exports=3)

    def contents(folder):
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    assert any(path.suffix == ".json" for path in (real / "boards").iterdir())
    assert contents(tmp_path) == contents(real)


def test_a_runs_page_tells_its_turns_and_agrees_with_its_export(played, real):
    run_id = played.runs["trader"]
    text, run = (
        Markup(real / "runs" / f"{run_id}.html").text,
        json.loads((real / "runs" / f"{run_id}.json").read_text()),
    )
    score = f"{float(run['score']):+.2%}".replace("-", "\N{MINUS SIGN}")
    assert f"Score {score} Every fill {score}" in text
    assert run["plan"] in text and f"{FORMULA} {HOSTILE}" in text and "paid 0.004 ETH for" in text
    assert all(f"Block {fill['block']} on {fill['venue']}" in text for fill in run["fills"])
    assert all(order["reason"] in text for order in run["orders"] if order["status"] == "refused")
    assert "out of a pool" in Markup(real / "runs" / f"{played.runs['provider']}.html").text


def test_every_page_with_a_sandbox_result_says_so(real):
    for folder in ("boards", "windows", "runs", "setups", "markets"):
        pages = list((real / folder).glob("*.html"))
        assert pages, folder
        for path in pages:
            assert "This market is invented" in Markup(path).text, path


def test_the_front_page_is_a_live_board_and_what_is_unknown_is_a_word(varied):
    assert "invented" not in Markup(varied / "index.html").text
    text = Markup(varied / "windows" / "w4.html").text
    assert "+5.00% +2.50e+58% unpriced unpriced" in text and "unvalued unvalued unvalued" in text
    assert "Self-run setups" in text and "The every-fill score" in text
    rows = {row["run"]: row for row in csv.DictReader((varied / "runs.csv").open())}
    assert (rows["w3-bot-1"]["status"], rows["w3-bot-1"]["trades"]) == ("running", "")


def test_an_empty_home_has_a_site(tmp_path):
    with published(History().connection) as public:
        build_site(public, tmp_path, exports=1)
    assert "No window has opened yet" in Markup(tmp_path / "index.html").text
