"""The built sites and the one browser that the site's tests share."""

import shutil
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import async_playwright

from referee.core.rules import Rules
from referee.store import tables
from referee.store.published import published
from referee.store.rows import insert
from reports.site import build_site
from tests.support.history import START, History, Played
from tests.support.record import FORMULA, HOSTILE
from tests.support.registrations import MONEY, WINS, Frozen

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
DESKTOP, PHONE = 1280, 360


@pytest.fixture(scope="session")
def real(played, tmp_path_factory):
    """The site of the played home."""
    folder = tmp_path_factory.mktemp("real")
    with played.public() as public:
        build_site(public, folder, exports=3)
    return folder


@pytest.fixture(scope="session")
def varied(tmp_path_factory):
    """The site of a made-up history that has one of everything."""
    history, folder = History(), tmp_path_factory.mktemp("varied")
    test = Frozen(history, title=HOSTILE, hypotheses=[MONEY, WINS])
    test.play("0.5", ["0.1", "0.3"])
    test.play("0.2", state="running", opens_at=START + timedelta(days=20))
    history.setup("model", kind="model", model=HOSTILE)
    talk = [{"parts": [{"part_kind": "text", "content": HOSTILE}]}, "odd"]
    unpriced = Played("0.05", calls=[{"messages": talk, "input_tokens": 1, "output_tokens": 1}])
    runs = {"model": [unpriced], FORMULA: ["-0.002"], HOSTILE: [Played(None, cash="0.5")], "random": ["0.1"]}
    runs |= {"../../theirs": ["0.2"], "idle": [Played("0", fills=())]}
    history.window(runs, opens_at=START + timedelta(days=9))
    history.window(runs, late=True, network="sandbox", sandbox=True, profile=None)
    history.window(runs, state="stopped", network="base")
    history.window(runs, state="skipped")
    history.window(runs, state="scheduled")
    history.record("void", history.window(runs, network="base"), target="window", reason=HOSTILE)
    six_minutes = Rules.model_validate({"duration": "6m", "wake_every": "1m"})
    history.window(runs, rules=six_minutes, sandbox=True, sweep_markets=1, sweep_held_out=1)
    history.record("alias", HOSTILE, name=f"renamed {HOSTILE}")
    history.record("season", HOSTILE, first_day="2026-03-01", last_day="2026-03-05")
    history.record("season", "two", first_day="2026-03-06", last_day="2026-03-31")
    sitting = {
        "harness": "model",
        "harness_sha256": "0" * 64,
        "model": HOSTILE,
        "network": "base",
        "sandbox": False,
    }
    result = {"result": "not_sat", "turn": None, "message": HOSTILE, "sat_at": "2026-03-01T00:00:00Z"}
    history.record("exam", "model", window=None, run=None, **sitting, **result)
    store = history.connection
    store.execute("UPDATE setups SET self_run = setup_id IN (SELECT setup_id FROM runs WHERE name ^@ '..')")
    store.execute("UPDATE marks SET every_fill_wei = ? WHERE run_id = 'w4-model-1'", [str(10**73)])
    incident = tables.IncidentRow(window_id="w4", number=1, time=START, kind="market_outage", message=HOSTILE)
    insert(store, [incident])
    with published(store) as public:
        build_site(public, folder, exports=0)
    return folder


@pytest.fixture(scope="session")
async def browser():
    if CHROMIUM is None:
        pytest.skip("no chromium on PATH")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=CHROMIUM) as started,
    ):
        yield started


class Reader:
    """A page that notes every console error, dialog and request that leaves the site."""

    def __init__(self, page, origin):
        self.page, self.troubles = page, []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: self.troubles.append((page.url, str(what))))
        page.on("request", lambda sent: sent.url.startswith(origin) or self.troubles.append(sent.url))

    async def open(self, path, fragment=""):
        await self.page.goto(path.as_uri() + fragment)

    async def press(self, locator):
        """Use a link or a button by keyboard."""
        await locator.focus()
        await self.page.keyboard.press("Enter")

    async def fits(self):
        width = await self.page.evaluate("document.documentElement.scrollWidth")
        assert width <= self.page.viewport_size["width"], self.page.url

    async def check(self):
        """The page does not scroll sideways, and axe finds nothing serious."""
        await self.fits()
        options = {"preload": False, "resultTypes": ["violations"]}
        found = (await Axe().run(self.page, options=options)).response["violations"]
        serious = [one for one in found if one["impact"] in ("serious", "critical")]
        assert not serious, (self.page.url, [(one["id"], one["nodes"][0]["html"]) for one in serious])


@asynccontextmanager
async def reading_at(browser, width, origin="file:", **options):
    """A `Reader` at that width, with touch on a phone. It fails at the end if it noted a trouble."""
    size = {"width": width, "height": 800}
    async with await browser.new_context(viewport=size, has_touch=width == PHONE, **options) as context:
        context.set_default_timeout(120_000)
        reader = Reader(await context.new_page(), origin)
        yield reader
        assert not reader.troubles, reader.troubles
