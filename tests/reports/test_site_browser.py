"""Readers' tasks on the pages of runs, windows and comparisons, in a browser."""

import csv
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from playwright.async_api import expect

from referee.core.rules import Rules
from referee.http import listen
from referee.store import tables
from referee.store.published import published
from referee.store.rows import insert
from reports.site import window_file
from tests.support.history import STAKE, History
from tests.support.record import FORMULA, HOSTILE
from tests.support.site import DESKTOP, PHONE, reading_at

expect.set_options(timeout=120_000)
both_widths = pytest.mark.parametrize("width", [DESKTOP, PHONE])


async def test_one_page_of_each_kind_fits_both_widths_and_has_no_serious_finding(
    browser, played, real, varied
):
    pages = {path.parent: path for path in sorted(varied.glob("*/**/*.html"))}
    pages |= {
        varied / "windows": varied / "windows/w4.html",
        varied / "markets": real / f"markets/{played.closed}.html",
    }
    del pages[varied / "runs"]  # The next test checks it.
    async with reading_at(browser, PHONE) as reader:
        for path in (*varied.glob("*.html"), *pages.values()):
            await reader.open(path)
            await reader.page.evaluate(
                "document.querySelectorAll('details').forEach((one) => one.open = true)"
            )
            await reader.check()
            await reader.page.set_viewport_size({"width": DESKTOP, "height": 800})
            await reader.fits()
            await reader.page.set_viewport_size({"width": PHONE, "height": 800})


@both_widths
async def test_a_reader_finds_which_token_made_the_money_and_reads_its_chart(browser, played, real, width):
    async with reading_at(browser, width) as reader:
        page = reader.page
        await reader.open(real / f"runs/{played.runs['trader']}.html")
        await expect(page.locator(".verdict")).to_contain_text(f"{FORMULA} made the most")
        for cell in await page.locator("#tokens td, #costs td, #fills tbody tr:first-child td").all():
            box = await cell.bounding_box()
            assert box["x"] + box["width"] <= width

        figure = page.locator(".charts figure").filter(has_text=HOSTILE)
        await figure.scroll_into_view_if_needed()
        box = await figure.locator(".still .sell").bounding_box()
        point = page.touchscreen.tap if width == PHONE else page.mouse.move
        await point(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        label = figure.locator(".hovertext")
        await expect(label).to_contain_text("sold")
        assert HOSTILE.replace(" ", "") in (await label.text_content()).replace(" ", "")
        box = await figure.locator(".still .buy").first.bounding_box()
        await point(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        await expect(label).to_contain_text("paid 0.004 ETH")

        drawn = await figure.locator(".trace").count()
        await reader.press(figure.get_by_role("button", name="sales"))
        await expect(figure.locator(".trace")).to_have_count(drawn - 1)
        await figure.get_by_role("button", name="sales", pressed=False).click()
        await expect(figure.locator(".trace")).to_have_count(drawn)
        await reader.check()


async def test_a_runs_page_reads_without_scripts(browser, played, real):
    async with reading_at(browser, PHONE, java_script_enabled=False) as reader:
        await reader.open(real / f"runs/{played.runs['trader']}.html")
        await expect(reader.page.locator(".charts .still .buy").first).to_be_visible()
        await expect(reader.page.locator("#tokens")).to_contain_text(HOSTILE)


@both_widths
async def test_compare_shows_what_was_asked_or_says_why_not(browser, played, real, width):
    trader, idle, provider = (played.runs[name] for name in ("trader", "idle", "provider"))
    async with reading_at(browser, width) as reader:
        page = reader.page
        names, finding = page.locator("#finding h2"), page.locator("#finding")

        async def ask(text):
            await page.get_by_label("Second run").fill(text)
            await page.keyboard.press("Enter")

        await reader.open(real / f"runs/{trader}.html")
        await reader.press(page.get_by_role("link", name="compare with another run"))
        await expect(names).to_have_text(["trader 1 (sandbox)", "provider 1 (sandbox)"])
        await ask("Idle")
        await expect(names).to_have_text(["trader 1 (sandbox)", "idle 1 (sandbox)"])
        await expect(finding).to_contain_text("first differ in turn 1, and 2 of 3 turns differ")
        await reader.press(page.get_by_role("button", name="Go to it"))
        await expect(page.locator(":focus")).to_contain_text(f"Buy {HOSTILE} with 0.004 ETH")
        await reader.check()
        for text, message in (
            (HOSTILE, f"name “{HOSTILE}”"),
            (idle[:-1], "No run has"),
            (trader, "the same run"),
        ):
            await ask(text)
            await expect(finding).to_contain_text(message)
            await expect(page.locator(".aligned")).to_have_count(0)
        for _ in range(3):
            await page.go_back()
        await expect(names).to_have_text(["trader 1 (sandbox)", "idle 1 (sandbox)"])
        await expect(page.get_by_label("Second run")).to_have_value(idle)
        await reader.open(real / "compare.html", f"#{provider},{played.runs['waiter']}")
        await expect(finding).to_contain_text("different markets")
        await expect(page.locator(".aligned").first).to_contain_text("Withheld until the close")


@both_widths
async def test_an_open_windows_page_follows_it_to_the_close(browser, real, width):
    history, opens_at = History(), datetime.now(UTC) - timedelta(minutes=11)
    window_id, store = (
        history.window({HOSTILE: ["0"]}, state="scheduled", opens_at=opens_at, rules=Rules(must_trade=False)),
        history.connection,
    )
    closes_at = opens_at + timedelta(hours=1)

    def mark(turn, wei, closing=False):
        values = dict.fromkeys(("cash_wei", "value_wei", "every_fill_wei", "unmoved_wei"), wei)
        place = {"run_id": f"{window_id}-{HOSTILE}-1", "turn": turn, "block": turn, "block_hash": "0x"}
        time = opens_at + timedelta(minutes=10 * (turn - 1))
        return tables.MarkRow(**place, **values, closing=closing, time=time, ledger_rows=1, holdings=[])

    async def answer(request):
        with published(store) as public:
            body = window_file(public, request.path[1:])
        return web.Response(body=body, content_type="text/html", charset="utf-8")

    app = web.Application()
    app.router.add_get("/windows/{name}", answer)
    app.router.add_static("/static", real / "static")
    async with listen(app, "127.0.0.1", 0) as url, reading_at(browser, width, url) as reader:
        page = reader.page
        main = page.locator("main")
        await page.clock.install()
        await page.goto(f"{url}/windows/{window_id}.html")
        await page.evaluate("window.neverReloaded = true")
        await expect(main).to_contain_text("Not open yet")

        opening = {"opens_at": opens_at, "closes_at": closes_at, "block": 1, "block_hash": "0x"}
        insert(store, [tables.OpeningRow(window_id=window_id, **opening, eth_usd=2500, stake_wei=STAKE)])
        insert(store, [mark(1, STAKE), mark(2, STAKE * 107 // 100)])
        await page.get_by_role("link", name=HOSTILE).focus()
        await page.clock.fast_forward(15_000)
        valued_at = f"{opens_at + timedelta(minutes=10):%H:%M:%S} UTC"
        await expect(page.locator("tbody tr")).to_have_text(f"{HOSTILE} 1 +7.00%+7.00%{valued_at}")
        await expect(page.locator(".figures dd").first).to_have_text("2 of 6")
        await expect(page.locator(".figures")).to_contain_text("Time left4")
        await expect(page.locator(":focus")).to_have_text(f"{HOSTILE} 1")
        await expect(page.get_by_role("button", name="holding ETH")).to_have_count(1)
        await reader.check()

        closing = tables.ClosingRow(window_id=window_id, time=closes_at, state="closed")
        insert(store, [mark(7, STAKE * 109 // 100, closing=True), closing])
        await page.clock.fast_forward(15_000)
        await expect(page.locator(".verdict")).to_contain_text(f"{HOSTILE} 1 scored +9.00%")
        await expect(main).not_to_contain_text("Still open")
        assert await page.evaluate("window.neverReloaded")


async def test_tables_sort_by_value_with_unknowns_last_and_download(browser, varied):
    async with reading_at(browser, DESKTOP) as reader:
        page = reader.page
        await reader.open(varied / "windows.html")
        await reader.press(page.get_by_role("button", name="Lasts"))
        lengths = await page.locator("tbody td:nth-child(4)").all_inner_texts()
        assert list(dict.fromkeys(lengths)) == ["6m", "1h"]

        await reader.open(varied / "windows/w4.html")
        table = page.locator("table").first
        for first in ("model 1", f"{FORMULA} 1"):
            await table.get_by_role("button", name="Score").click()
            names = await table.locator("tbody a").all_inner_texts()
            assert (names[0], names[-1]) == (first, f"{HOSTILE} 1")
        async with page.expect_download() as download:
            await page.get_by_role("button", name="Download CSV").first.click()
        with open(await (await download.value).path(), encoding="utf-8-sig") as file:
            rows = list(csv.reader(file))
        assert (*rows[1][:2], rows[-1][1]) == (f"'{FORMULA} 1", "-0.002", "unvalued")
