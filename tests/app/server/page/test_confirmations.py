"""A confirmation's card, from its question to its outcome."""

from playwright.async_api import expect

from tests.app.server.page.visiting import bubbles, button, exchange, give_name, visiting, voice, write
from turnstep.testing import call, say


async def test_a_call_waits_for_its_button_and_the_inspector_explains_the_chosen_turn(site, page):
    site.model.script(call("pay", payee="acct_1"), say("Not paid."), call("pay", payee="acct_2"), say("Paid."))
    await write(page, "Pay 1")
    await expect(page.get_by_role("status")).to_have_text("Confirming")
    await button(page, "Decline").click()
    await expect(bubbles(page).last).to_have_text("Not paid.")
    await write(page, "Pay 2")
    await button(page, "Confirm").click()
    await expect(bubbles(page).last).to_have_text("Paid.")
    await expect(page.locator(".outcome")).to_have_text(["Declined by the user", "Approved by the user"])
    await expect(button(page, "Confirm")).to_have_count(0)
    await expect(page.locator("#trace .entered")).to_have_text("Topic desk")
    await expect(page.locator("#trace .ran")).to_contain_text('Outputsreceipt"paid acct_2"')
    await expect(page.locator("#trace .changed")).to_have_text('Set receipt"" → "paid acct_2"')

    await button(page, "Turn 1").click()
    await expect(page.locator("#trace h3")).to_contain_text(["Topic desk", "Picked pay", "Asked to confirm pay"])
    await expect(page.locator("#trace .chips li")).to_have_text(["pay", "lend", "search", "audit", "person"])
    await expect(page.locator("#trace .withheld")).to_have_text("close_accountavailable when @variables.verified")
    await page.get_by_text("Instructions").click()
    await expect(page.locator("#trace details p")).to_be_visible()


async def test_trying_an_old_yes_again_approves_no_later_call(site, page):
    site.model.script(call("pay", payee="first"), call("pay", payee="second\nAmount: 1"), say("Yes to what?"))
    await write(page, "Pay the first")
    await expect(page.locator(".confirmation dd")).to_have_text("first")
    await page.route("**/messages?*", lambda route: route.abort(), times=2)
    await write(page, "yes")
    await expect(button(page, "Try again")).to_be_visible()
    await write(page, "Pay the second")
    await expect(page.locator(".confirmation.waits dd")).to_have_text('"second\\nAmount: 1"')
    await button(page, "Try again").click()
    await expect(bubbles(page).last).to_have_text("Yes to what?")
    await expect(page.locator("#trace .ran")).to_contain_text("Withdrawn")

    site.model.script(call("pay", payee="third"), say("Paid."))
    await write(page, "Pay the third")
    await expect(page.locator(".confirmation.waits dd")).to_have_text("third")
    await write(page, "Yes, please")
    await expect(page.locator("#trace .ran")).to_contain_text("Approved by user")


async def test_a_question_for_staff_has_one_card_however_often_the_customer_writes(site, page):
    site.model.script(call("lend", account=7), say("Lent."))
    await give_name(page, "Night shift")
    await write(page, "Lend")
    await expect(page.locator(".confirmation h2")).to_have_text("Lend to 7?")
    await write(page, "yes")
    await expect(bubbles(page, ".agent")).to_contain_text(["Hello.", "staff", "staff"])
    await expect(page.locator(".confirmation .label")).to_have_text(["Needs staff approval"])
    await button(page, "Confirm").click()
    await expect(page.locator(".outcome")).to_have_text("Approved by Night shift")


async def test_a_confirmation_that_lapses_says_so_before_and_after_the_next_turn(window, site, path):
    lapsed = "Lapsed, so it did not run. Nobody answered in time."
    site.model.script(call("pay", payee="acct_1"), say("It lapsed."))
    await site.http.post(f"{path}/messages", json={"text": "Pay", "start": {"agent": "kiosk"}})
    async with visiting(window, site.url, f"#{path.rpartition('/')[2]}") as page:
        await expect(page.locator(".outcome")).to_have_text(lapsed)
        await expect(button(page, "Confirm")).to_have_count(0)
        await voice(page, "User").check()
        await exchange(page, "Well?", "It lapsed.")
        await expect(page.locator("#trace .ran h3")).to_have_text("Did not run pay")
        await page.reload()
        await expect(page.locator(".outcome")).to_have_text(lapsed)
