"""Nothing that is typed is lost, or sent under the wrong name."""

import asyncio
import re

from playwright.async_api import expect

from tests.app.server.page.visiting import (
    box,
    bubbles,
    button,
    exchange,
    path_of,
    status_is,
    visiting,
    voice,
    write,
)
from turnstep.testing import call, say


async def test_a_reload_keeps_the_turns_the_waiting_call_and_the_draft(site, page):
    site.model.script(say("Yes?"), call("pay", payee="acct_1"), say("Paid."))
    await write(page, "Hi")
    await expect(bubbles(page).last).to_have_text("Yes?")
    await write(page, "Pay")
    await expect(button(page, "Confirm")).to_be_visible()
    await box(page).fill("Half a thou")
    await page.reload()
    await expect(box(page)).to_have_value("Half a thou")
    await button(page, "Confirm").click()
    await expect(bubbles(page)).to_have_text(["Hello.", "Hi", "Yes?", "Pay", "Paid."])


async def test_messages_behind_a_slow_turn_outlast_a_reload_and_are_answered_once_in_order(site, page, finish):
    site.model.script(call("search"), say("Found."))
    await write(page, "Search")
    await expect(page.locator(".working")).to_contain_text("Running search")
    async with page.expect_response("**/messages?*"):
        await write(page, "Accepted")
    await page.route("**/messages?*", lambda route: None, times=1)  # It never reaches the server.
    await write(page, "On its way")
    await write(page, "Not yet sent")
    await page.reload()
    await expect(page.locator(".unanswered .note")).to_have_text(["Queued"] * 3)
    await expect(bubbles(page, ".user")).to_have_text(said := ["Search", "Accepted", "On its way", "Not yet sent"])
    finish()
    await expect(bubbles(page, ".agent")).to_have_text(["Hello.", "Found.", *(f"re {text}" for text in said[1:])])
    await expect(bubbles(page, ".user")).to_have_text(said)


async def test_a_staff_draft_is_never_sent_as_the_user_whoever_hands_back(site, page):
    await box(page).fill("The user's draft")
    await button(page, "Take over").click()
    await status_is(page, "Escalated")
    await page.keyboard.type("Half a ")
    await button(page, "Hand back").click()
    await status_is(page, "Open")
    await page.keyboard.press("Enter")
    await button(page, "Take over").click()
    await status_is(page, "Escalated")
    await site.http.post(f"{path_of(page)}/hand-back")
    await status_is(page, "Open")
    await page.keyboard.type("reply\n")
    await expect(page.locator("#hint")).to_contain_text("Take it over to reply")
    await page.reload()
    await expect(box(page)).to_have_value("Half a reply")
    await voice(page, "User").check()
    await box(page).press("Enter")
    await expect(bubbles(page)).to_have_text(["Hello.", "The user's draft", "re The user's draft"])


async def test_typing_at_once_after_new_conversation_loses_nothing_and_a_double_click_starts_one(page):
    await exchange(page, "Hi")
    await box(page).fill("Stays behind")
    first, starts, release = page.url, [], asyncio.Event()

    async def hold(route):
        starts.append(route.request.url)
        await release.wait()
        await route.continue_()

    await page.route(re.compile(r"/conversations/[^/]+$"), hold)
    await button(page, "New conversation").dblclick()
    await page.keyboard.type("First words\nand more")
    release.set()
    await expect(bubbles(page)).to_have_text(["Hello.", "First words", "re First words"])
    await expect(box(page)).to_have_value("and more")
    assert len(starts) == 1
    await page.go_back()
    await expect(page).to_have_url(first)
    await expect(box(page)).to_have_value("Stays behind")


async def test_a_refused_message_says_why_and_can_be_edited_and_sent_again(page):
    await write(page, "word " * 7000)
    await expect(page.locator(".unanswered .fault")).to_contain_text("32,000 characters at most. Shorten it")
    await page.reload()
    await button(page, "Edit").click()
    await expect(box(page)).to_have_value(("word " * 7000).strip())
    await write(page, "word")
    await expect(bubbles(page)).to_have_text(["Hello.", "word", "re word"])


async def test_a_message_that_the_end_cut_off_can_begin_a_new_conversation(site, page, finish):
    site.model.script(call("search"))
    await write(page, "Search")
    await write(page, "And this")
    await expect(page.locator(".working")).to_contain_text("Running search")
    await site.http.post(f"{path_of(page)}/end")
    await button(page, "Use in a new conversation").click()
    await page.keyboard.press("Enter")
    await expect(bubbles(page)).to_have_text(["Hello.", "And this", "re And this"])


async def test_a_message_to_a_conversation_that_does_not_exist_starts_none_and_is_kept(window, site):
    async with visiting(window, site.url, "#100%mistyped") as page:
        await expect(page.get_by_role("alert")).to_have_text('There is no conversation "100%mistyped".')
        await voice(page, "User").check()
        await write(page, "Hi")
        await button(page, "Use in a new conversation").click()
        await expect(box(page)).to_have_value("Hi")
    assert (await site.http.get("/v1/conversations/100%25mistyped")).status_code == 404
