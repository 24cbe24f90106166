"""Setting variables by hand."""

import re

from playwright.async_api import expect

from tests.app.server.page.visiting import (
    bubbles,
    button,
    exchange,
    path_of,
    status_is,
    write,
)
from turnstep.testing import call, say

LARGE = 2**63 - 1


def field(page, name):
    return page.locator(f"#variables [name={name}]")


async def variables_of(site, page):
    return (await site.http.get(path_of(page))).json()["variables"]


async def test_a_value_of_the_wrong_type_or_a_deleted_one_is_refused_by_name_and_nothing_is_set(site, page):
    await status_is(page, "Open")
    before = await variables_of(site, page)
    await button(page, "Variables").click()
    await field(page, "verified").fill("true")
    for name, value, cause in [
        ("due", '"banana"', "takes a date"),
        ("account", "2.5", "takes a whole number"),
        ("rate", "1e999", "too large"),
        ("receipt", "", "Write null to clear it"),
        ("due", "May", "double quotes"),
    ]:
        was = await field(page, name).input_value()
        await field(page, name).fill(value)
        await button(page, "Save").click()
        await expect(page.locator("#variables-fault")).to_contain_text(re.compile(f"{name}.*{cause}"))
        await field(page, name).fill(was)
    assert await variables_of(site, page) == before


async def test_a_large_integer_is_sent_and_shown_unchanged_and_an_edit_leaves_a_mark(site, page):
    await button(page, "Variables").click()
    await field(page, "account").fill(str(LARGE))
    await button(page, "Save").click()
    await expect(page.locator(".record")).to_contain_text(re.compile(f"Variables set.*account{LARGE}$"))
    assert (await variables_of(site, page))["account"] == LARGE
    site.model.script(call("lend", account=LARGE), say("Lent."))
    await write(page, "Lend")
    await expect(page.locator(".confirmation dd")).to_have_text(str(LARGE))
    await button(page, "Confirm").click()
    await expect(bubbles(page).last).to_have_text("Lent.")
    await page.reload()
    await expect(page.locator("#trace .ran dd")).to_have_text([str(LARGE)] * 2)
    await expect(page.locator("#trace .after")).to_contain_text(f"account{LARGE}")
    await button(page, "Variables").click()
    await expect(field(page, "account")).to_have_value(str(LARGE))


async def test_an_edit_that_is_cancelled_during_a_turn_is_never_applied(site, page, finish):
    site.model.script(call("search"), say("Found."))
    await write(page, "Search")
    await button(page, "Variables").click()
    await field(page, "verified").fill("true")
    await expect(page.locator("#variables-note")).to_contain_text("A turn is running")
    await button(page, "Save").click(force=True)
    await button(page, "Cancel").click()
    finish()
    await exchange(page, "Next")
    assert (await variables_of(site, page))["verified"] is False
    await button(page, "Variables").click()
    await expect(field(page, "verified")).to_have_value("false")
