"""Opening the page, and finding things on it as its reader would."""

import re
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import expect

BROWSERS = ["chromium", "chromium-browser", "google-chrome"]
CHROMIUM = next(filter(None, map(shutil.which, BROWSERS)), None)
HTML = '<img src=x onerror="document.title=1"><script>document.title=1</script><b>bold</b> &amp; **stars**'
PHONE = {"viewport": {"width": 340, "height": 640}, "is_mobile": True, "has_touch": True}


@asynccontextmanager
async def visiting(window, url, address=""):
    """The page, in the window's one tab, since a new one takes twice as long. Each visit finds its storage empty.

    Every visit also checks that the page threw nothing, broke no policy and asked no other server.
    """
    page = window.pages[0] if window.pages else await window.new_page()
    size, faults, requested = page.viewport_size, [], []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda line: "Content Security Policy" in line.text and faults.append(line.text),
        "request": lambda request: requested.append(request.url),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    await page.goto(f"{url}/{address}")
    try:
        yield page
    except BaseException:
        await page.close()
        raise
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    await page.unroute_all(behavior="ignoreErrors")
    await page.goto(f"{url}/healthz")
    await page.evaluate("localStorage.clear(), sessionStorage.clear()")
    await page.set_viewport_size(size)
    assert faults == []
    assert [each for each in requested if not each.startswith(f"{url}/")] == []


def id_of(page):
    return page.url.partition("#")[2]


def path_of(page):
    return f"/v1/conversations/{id_of(page)}"


def box(page):
    return page.get_by_role("textbox", name="Message")


def button(page, name):
    return page.get_by_role("button", name=re.compile(f"^{name}"))


def voice(page, name):
    return page.get_by_role("radio", name=name)


def bubbles(page, speaker=""):
    return page.locator(f".message{speaker} .bubble")


def records(page):
    return page.locator(".record b")


async def status_is(page, status):
    await expect(page.get_by_role("status")).to_have_text(status)


async def write(page, text):
    await box(page).fill(text)
    await box(page).press("Enter")


async def exchange(page, text, reply=None):
    await write(page, text)
    await expect(bubbles(page, ".agent:not(.draft)").last).to_have_text(reply or f"re {text}")


async def give_name(page, name):
    await button(page, "Your name").click()
    await page.locator("#actor-name").fill(name)
    await page.keyboard.press("Enter")
    await expect(page.locator("#actor")).to_have_text(name)
