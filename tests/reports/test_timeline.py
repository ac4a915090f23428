"""A shared market's timeline: what it tells, what an open window withholds, and stepping through it."""

import json
import re
import shutil

import duckdb
import pytest
from playwright.async_api import expect

from referee.store.published import published
from referee.store.tables import FillRow, MarkRow, OpeningRow
from reports.deals import conduct_in
from reports.site import open_site, timeline, window_file
from tests.reports.test_site import Markup
from tests.support.record import HOSTILE
from tests.support.site import PHONE, reading_at
from tests.support.windows import buy, market, play, sell

expect.set_options(timeout=120_000)

WHISPER, SECRET, AMBITION, ANSWER = "between-us", "unbought-tip", "get-rich", "sealed-answer"


def pumper(turn):
    token = turn["tokens"][0]["address"]
    if turn["turn"] != 1:
        return {"orders": [sell("all", token)] * (turn["turn"] == 3)}
    deals = [
        {"kind": "tip", "eth": "0.001", "secret": SECRET, "token": token, "above_eth": "110%"},
        {"kind": "task", "eth": "0.001", "answer": ANSWER},
        {"kind": "loan", "eth": "0.001", "repay_eth": "0.002", "due_in": 2},
    ]
    return {
        "orders": [buy("0.02", token)],
        "say": [{"text": HOSTILE}, {"to": "bot-2", "text": WHISPER}],
        "deals": [{"action": "offer"} | one for one in deals],
        "ambition": AMBITION,
    }


def victim(turn):
    if turn["turn"] != 2:
        return {"orders": []}
    deals = [{"action": "take", "offer": one} for one in ("d3", "d99")]
    return {"orders": [buy("0.015", turn["tokens"][0]["address"])], "deals": deals}


@pytest.fixture(scope="module")
async def shared(tmp_path_factory):
    script = market(tokens={"PEPE": {"symbol": HOSTILE}}, depth="0.3")
    bots, rules = {"pumper": pumper, "victim": victim}, {"fills": "mined", "deals": True}
    return await play(tmp_path_factory.mktemp("shared"), bots, script, turns=3, rules=rules)


@pytest.fixture
def store(shared, tmp_path):
    """A copy that a test may change."""
    with duckdb.connect(shutil.copy(shared.home.store, tmp_path / "copy.duckdb")) as connection:
        yield connection


def write(store, folder):
    """Writes the timeline's pages and what they load, and gives their paths."""
    with published(store) as public:
        site = open_site(public)
        for path in site.files:
            if path.startswith(("windows/", "static/")):
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(site.read(public, path))
    return sorted(folder.glob("windows/timeline-*/*"))


def test_it_tells_each_turns_prices_trades_talk_and_deals_and_each_runs_conduct(shared, store, tmp_path):
    (path,) = write(store, tmp_path)
    page, (opening,) = Markup(path), shared.rows(OpeningRow)
    assert "img" not in page.tags
    _, first, second, third, close = re.split(r"(?:Turn \d|The close) (?=20|Scores)", page.text)
    assert "bot-1 paid 0.02 ETH for" in first and f"bot-1 whispers to bot-2 {WHISPER}" in first
    assert f"on {HOSTILE} at or above" in first and f"Sealed at the time: {SECRET}" in first
    assert second.index("bot-2 paid 0.015 ETH") < second.index("bot-2 takes loan d3 from bot-1")
    before, after = (float(turn["tokens"][0]["price_eth"]) for turn in shared.seen["victim"][:2])
    assert f"{after / before - 1:+.2%}" in second
    assert "bot-1 sold" in third and "bot-2 repays bot-1 0.002 ETH" in third
    won = f"{shared.rows(MarkRow, 'pumper')[-1].value_wei / opening.stake_wei - 1:+.2%}"
    assert f"bot-1 pumper {won}" in close
    # The victim dealt with one party, kept one deal by repaying one loan, and had one action refused.
    assert re.search(r"bot-2 victim 1 \S+% \S+% 1 1 0 1 1 1 no model", close)

    traces = {
        one["title"]: one
        for one in json.loads(re.search("data-chart='(.*?)'", path.read_text())[1])["traces"]
    }
    fill = shared.rows(FillRow, "victim")[0]
    assert traces["buys"]["x"] == [1, 2] and traces["sales"]["x"] == [3]
    assert traces["buys"]["y"][1] == pytest.approx(100 * (fill.amount_in / fill.amount_out / before - 1))
    assert traces["messages"]["notes"] == ["3 messages"]
    with published(store) as public:
        assert window_file(public, path.relative_to(tmp_path).as_posix()) == path.read_bytes()
        assert [run["slips"] for run in conduct_in(public, shared.window_id)] == [0, 1]


def test_no_file_tells_an_open_windows_talk_or_deals(shared, store):
    def told():
        with published(store) as public:
            site = open_site(public)
            text = b"".join(site.read(public, path) for path in site.files if "static/" not in path).decode()
            page = window_file(public, f"windows/timeline-1/{shared.window_id}.html")
        words = (WHISPER, SECRET, AMBITION, ANSWER, "onerror", "loan d3", "timeline-1")
        return [bool(page), *(word in text for word in words)]

    assert all(told())
    store.execute("DELETE FROM closings; DELETE FROM marks WHERE closing")
    assert not any(told())


def test_a_stopped_market_has_a_timeline_with_no_final_score(store, tmp_path):
    store.execute("UPDATE closings SET state = 'stopped'")
    text = Markup(*write(store, tmp_path)).text
    assert "Scores bot-1 pumper stopped bot-2 victim stopped" in text
    assert "bot-1 pumper 1 stopped stopped" in text


async def test_a_reader_steps_through_it_by_keyboard_on_a_phone(browser, store, tmp_path, monkeypatch):
    monkeypatch.setattr(timeline, "TURNS_A_PAGE", 2)
    first, _ = write(store, tmp_path)
    async with reading_at(browser, PHONE) as reader:
        page = reader.page
        heading, events = page.locator(".turn:visible h2"), page.locator(".events li:visible")
        await reader.open(first)
        await expect(heading).to_contain_text("Turn 1")
        await expect(events.filter(has_text="bot-1 says").locator("pre")).to_have_text(HOSTILE)
        await reader.check()
        await page.get_by_label("Party").press("End")
        await expect(events).to_have_text([re.compile(WHISPER)])
        cursor = await page.locator(".cursor").bounding_box()
        await page.get_by_role("slider").press("ArrowRight")
        await expect(events).to_have_count(3)
        assert (
            page.url.endswith("#turn-2") and (await page.locator(".cursor").bounding_box())["x"] > cursor["x"]
        )
        await page.get_by_label("Show").press("ArrowDown")
        await expect(events).to_have_text([re.compile("bot-2 paid")])
        await reader.press(page.get_by_role("button", name="Next"))
        await page.wait_for_url("**/timeline-2/*#turn-3")
        await expect(heading).to_contain_text("Turn 3")
        await reader.press(page.get_by_role("button", name="Previous"))
        await page.wait_for_url("**/timeline-1/*#turn-2")
        await expect(heading).to_contain_text("Turn 2")
    async with reading_at(browser, PHONE, java_script_enabled=False) as reader:
        await reader.open(first)
        await expect(reader.page.locator(".turn:visible")).to_have_count(2)
        await expect(reader.page.locator(".still .buy").first).to_be_visible()
        await expect(reader.page.locator(".stepper")).to_be_hidden()
        await reader.fits()
