"""The page with a small screen, or with no mouse."""

from playwright.async_api import expect

from tests.app.server.page.visiting import box, bubbles, button, exchange
from turnstep.testing import call, say

TOO_WIDE = """[...document.querySelectorAll('body *')]
    .filter(each => each.getBoundingClientRect().right > 340).map(each => each.outerHTML.slice(0, 80))"""


async def press(page, *keys):
    for key in keys:
        await page.keyboard.press(key)


async def test_the_keyboard_alone_is_enough_and_a_confirmation_is_a_key_or_two_from_the_composer(site, page):
    site.model.script(call("pay", payee="acct_1"), say("Paid."))
    await expect(box(page)).to_be_focused()
    await press(page, "a", "Shift+Enter", "b", "Enter")
    await expect(button(page, "Confirm")).to_be_visible()
    assert await bubbles(page, ".user").text_content() == "a\nb"
    await press(page, "Shift+Tab")
    await expect(button(page, "Decline")).to_be_focused()
    await press(page, "Shift+Tab", "Enter")
    await expect(page.locator(".outcome")).to_have_text("Approved by the user")
    await expect(button(page, "Turn 2")).to_be_visible()
    await expect(box(page)).to_be_focused()
    await press(page, "Shift+Tab", "Shift+Tab", "Enter")
    await expect(page.locator("#turn-title")).to_have_text("Turn 1")


async def test_on_a_phone_the_newest_message_and_the_composer_stay_in_view(site, phone):
    site.model.script(say("line\n" * 40), call("pay", payee="x" * 300))
    await exchange(phone, "y" * 300, "line " * 40)
    await box(phone).fill("Pay")
    await button(phone, "Send").tap()
    await expect(button(phone, "Confirm")).to_be_in_viewport(ratio=1)
    await phone.set_viewport_size({"width": 340, "height": 340})  # as when the keyboard comes up
    await box(phone).fill("more\n" * 20)
    for needed in (button(phone, "Confirm"), box(phone), button(phone, "Send")):
        await expect(needed).to_be_in_viewport(ratio=1)
    assert await phone.evaluate(TOO_WIDE) == []


async def test_on_a_phone_back_closes_the_inspector_and_keeps_the_conversation(phone):
    await exchange(phone, "Hi")
    address = phone.url
    for back in (phone.go_back, button(phone, "Back").tap):
        await button(phone, "Turn 1").tap()
        await expect(phone.locator("#trace .selected")).to_be_in_viewport()
        assert await phone.evaluate(TOO_WIDE) == []
        await back()
        await expect(phone.locator("#trace")).to_be_hidden()
        await expect(button(phone, "Turn 1")).to_be_focused()
        assert phone.url == address
