import uuid

import pytest
from playwright.async_api import async_playwright, expect

from tests.app.server.page import bank
from tests.app.server.page.visiting import BROWSERS, CHROMIUM, PHONE, visiting
from tests.app.server.serving import api_only

# Chromium draws parts of its own window as web pages, even headless, which costs more than the page under test.
FLAGS = ["--disable-gpu", "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,WebUIReloadButton"]

expect.set_options(timeout=20_000)


@pytest.fixture(scope="package")
async def browser():
    if not CHROMIUM:
        pytest.skip(f"needs a browser; none of {', '.join(BROWSERS)} is on PATH")
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser,
    ):
        yield browser


@pytest.fixture(scope="package")
async def site(temporal):
    queue = f"test-{uuid.uuid4()}"
    async with bank.working(temporal, queue) as (client, model), api_only(client, queue) as site:
        site.model = model
        yield site


@pytest.fixture(scope="package")
async def window(browser):
    """Tests share it, and its one tab."""
    # With no GPU, each pixel and each frame costs time.
    async with await browser.new_context(viewport={"width": 900, "height": 600}, reduced_motion="reduce") as window:
        yield window


@pytest.fixture
async def page(window, site):
    site.model._answers.clear()  # or one failure would spoil the tests after it
    async with visiting(window, site.url) as page:
        yield page


@pytest.fixture
async def phone(browser, site):
    async with await browser.new_context(**PHONE) as window, visiting(window, site.url) as page:
        yield page


@pytest.fixture
def finish():
    """Call it to let the slow actions return."""
    bank.finish.clear()
    yield bank.finish.set
    bank.finish.set()
