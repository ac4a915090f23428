"""A stranger's way from the front page to the leader's runs, by keyboard."""

import pytest

from tests.support.site import DESKTOP, PHONE, reading_at


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
async def test_a_stranger_sees_who_leads_and_reaches_the_runs_behind_the_figure(browser, varied, width):
    async with reading_at(browser, width) as reader:
        page = reader.page

        async def on_the_first_screen(locator):
            box = await locator.bounding_box()
            return box["x"] + box["width"] <= width and box["y"] + box["height"] <= 800

        await reader.open(varied / "index.html")
        assert await page.get_by_role("navigation", name="Main").get_by_role("link").count() == 5
        headline = page.get_by_role("heading", name="bot leads, with +35.00% a window")
        assert await on_the_first_screen(headline)
        assert await on_the_first_screen(page.locator(".verdict").get_by_text("It could be luck."))
        assert await page.get_by_role("link", name="Open until").is_visible()

        await reader.press(headline.get_by_role("link", name="+35.00%"))
        await page.get_by_role("heading", name="bot: the runs behind the figures").wait_for()
        await reader.check()
        windows = await page.locator("table").first.inner_text()
        assert "+50.00%" in windows and "+20.00%" in windows and "still open" in windows

        await reader.press(page.get_by_role("link", name="its setup"))
        await page.wait_for_url("**/setups/*")
        assert await on_the_first_screen(page.locator(".figures").get_by_text("+35.00%").first)
        await reader.press(page.locator(".figures").get_by_role("link", name="+50.00%"))
        await page.wait_for_url("**/runs/*")
        link = page.get_by_role("link", name="the whole run as JSON")
        assert (varied / "runs" / await link.get_attribute("href")).is_file()
