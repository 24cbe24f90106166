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
    """A new tab. Every visit also checks that the page threw nothing, broke no policy and asked no other server."""
    async with await window.new_page() as page:
        faults, requested = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: requested.append(request.url))
        await page.goto(f"{url}/{address}")
        yield page
        await page.evaluate("localStorage.clear()")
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
