"""Staff stop, take over, announce and end, and the transcript keeps each."""

import asyncio
import re

from playwright.async_api import expect

from tests.app.server.page.visiting import (
    HTML,
    box,
    bubbles,
    button,
    exchange,
    give_name,
    records,
    status_is,
    voice,
    write,
)
from turnstep.testing import call, delayed, raw, say


async def test_a_model_that_hangs_shows_how_long_it_has_and_can_be_stopped(site, page):
    site.model.script(delayed(30, say("Too late.")))
    asked = len(site.model.requests)
    await write(page, "Hi")
    await expect(page.locator(".working .elapsed")).to_have_text(re.compile(r"[1-9]\d* s"))
    while len(site.model.requests) == asked:  # noqa: ASYNC110 - another thread appends to it
        await asyncio.sleep(0.05)
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(button(page, "Turn 1")).to_contain_text("stopped")
    await expect(records(page)).to_have_text(["Stopped"])
    await expect(button(page, "Stop")).to_be_hidden()
    await exchange(page, "Again")


async def test_a_retry_is_shown_with_its_cause(site, page):
    site.model.script(raw(503, {"error": {"message": "Overloaded"}}, {"retry-after": "30"}))
    await write(page, "Hi")
    await expect(page.locator(".retries li")).to_have_text(
        ["Attempt 2, since scripted is unavailable: HTTP 503: Overloaded"]
    )
    await button(page, "Stop").click()
    await expect(page.locator(".retries")).to_be_hidden()


async def test_a_stopped_write_is_shown_to_have_an_unknown_outcome(site, page, finish):
    site.model.script(call("search"))
    await write(page, "Search")
    await expect(page.locator(".working")).to_contain_text("Running search")
    await button(page, "Stop").click()
    await expect(page.locator("#trace .ran")).to_contain_text("Unknown. It may have taken effect")


async def test_staff_give_their_name_once_and_all_they_do_stays_in_the_transcript(site, page):
    site.model.script(call("pay", payee="acct_1"), say("Welcome back."))
    await give_name(page, HTML)
    await page.reload()
    await write(page, "Pay")
    await status_is(page, "Confirming")
    await voice(page, "Announce").check()
    await write(page, "We close at six.")
    await expect(bubbles(page, ":not(.unanswered)")).to_have_text(["Hello.", "Pay", "We close at six."])
    await expect(page.locator(".confirmation.waits")).to_have_count(1)
    await button(page, "Take over").click()
    await expect(page.locator(".outcome")).to_contain_text("Withdrawn")
    await status_is(page, "Escalated")
    await write(page, "I am here.")
    await expect(bubbles(page, ".staff:not(.unanswered)")).to_have_text(["I am here."])
    await button(page, "Hand back").click()
    await status_is(page, "Open")
    await exchange(page, "Thanks", "Welcome back.")
    await button(page, "Upgrade").click()
    done = [f"{what} by {HTML}" for what in ("Taken over", "Handed back to the agent", "Moved to the newest script")]
    await expect(records(page)).to_have_text(done)
    await page.reload()
    lines = ["bank", f"Announcement by {HTML}", done[0], HTML, done[1], "bank", done[2]]
    await expect(page.locator(".speaker, .record b")).to_have_text(lines)


async def test_end_asks_first_and_leaves_a_record(site, page):
    await exchange(page, "Hi")
    await button(page, "End").click()
    await page.keyboard.press("Enter")  # The focus is on Cancel.
    await exchange(page, "Still there?")
    await button(page, "End").click()
    await button(page, "End conversation").click()
    await expect(records(page)).to_have_text(["Ended"])
    await page.reload()
    await status_is(page, "Ended")
    await expect(records(page)).to_have_text(["Ended"])
    await expect(box(page)).not_to_be_editable()


async def test_a_background_action_is_shown_while_the_user_talks_and_then_the_agent_speaks_first(site, page, finish):
    site.model.script(call("audit"), say("Started."), say("Not yet."), say("All is well."))
    await exchange(page, "Audit", "Started.")
    await expect(page.locator("#trace .ran h3")).to_have_text("Started audit")
    await exchange(page, "Done?", "Not yet.")
    await expect(page.locator(".background")).to_contain_text("audit runs in the background")
    finish()
    await expect(bubbles(page)).to_have_text(["Hello.", "Audit", "Started.", "Done?", "Not yet.", "All is well."])
    await expect(page.locator("#trace .ran h3")).to_have_text("Finished audit")
    await expect(page.locator("#turns .note")).to_have_text(["A background action has finished"])
