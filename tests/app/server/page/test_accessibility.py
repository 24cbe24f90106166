"""axe-core scans each main state of the page, light and dark, on a desktop and on a phone."""

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.async_api import expect

from tests.app.server.page.visiting import PHONE, bubbles, button, path_of, status_is, visiting, voice, write
from tests.app.server.serving import api_only
from turnstep.app.server.bodies import Agents
from turnstep.testing import call, raw, say

DESKTOP = {"width": 1280, "height": 800}
FIND = """async rules => {
    const { violations, passes } = await axe.run({ ...(rules && { runOnly: rules }), resultTypes: ["violations"] });
    if (!passes.length) throw new Error("axe checked nothing");
    return violations.flatMap(({ id, nodes }) => nodes.map(node => `${id}: ${node.html} ${node.failureSummary}`));
}"""


async def scan(page, state, sizes=(DESKTOP, PHONE["viewport"])):
    for size in sizes:
        await page.set_viewport_size(size)
        # Only colours differ in the dark.
        for scheme, rules in [("light", None), ("dark", ["color-contrast", "link-in-text-block"])]:
            await page.emulate_media(color_scheme=scheme)
            assert await page.evaluate(FIND, rules) == [], (state, size, scheme)
    await page.set_viewport_size(sizes[0])


@pytest.fixture
async def page(page):
    await page.evaluate(AXE_SCRIPT)
    return page


async def test_a_conversation_has_no_violation_while_it_runs_asks_fails_or_is_with_staff(site, page, finish):
    site.model.script(call("audit"), raw(401, "Bad key"), call("pay", payee="acct_1"), call("search"))
    await write(page, "Audit")
    await write(page, "Pay")
    await status_is(page, "Confirming")
    await button(page, "Turn 1").click()
    await scan(page, "confirming, beside a failed turn")

    await button(page, "Confirm").click()
    await expect(page.locator(".working")).to_contain_text("Running search")
    await write(page, "Queued")
    await scan(page, "running")

    site.model.script(say("Go on."))
    await button(page, "Stop").click()
    await expect(bubbles(page, ".agent:not(.draft)").last).to_have_text("Go on.")
    await voice(page, "Announce").check()
    await write(page, "We close at six.")
    await expect(bubbles(page, ".announcement:not(.unanswered)")).to_be_visible()
    await button(page, "Take over").click()
    await status_is(page, "Escalated")
    await write(page, "I am here.")
    await expect(bubbles(page, ".staff:not(.unanswered)")).to_be_visible()
    await page.route("**/{replies,hand-back}", lambda route: route.abort())
    await write(page, "Lost")
    await button(page, "Hand back").click()
    await expect(button(page, "Try again")).to_be_visible()
    await scan(page, "with staff, and failing")

    await page.set_viewport_size(PHONE["viewport"])
    await button(page, "Turn 3").click()
    await scan(page, "inspector", [PHONE["viewport"]])
    await page.go_back()
    await button(page, "More").click()
    await scan(page, "menu", [PHONE["viewport"]])
    await site.http.post(f"{path_of(page)}/end")


async def test_no_dialog_has_a_violation(page):
    await status_is(page, "Open")
    for name in ("Variables", "End", "Your name", "Attach"):
        await button(page, name).click()
        await scan(page, name)
        await page.keyboard.press("Escape")


async def test_the_token_the_choice_of_agent_and_the_inbox_have_no_violation(window, site):
    agents = Agents(names=["bank", "kiosk"], default=None)
    async with (
        api_only(site.gateway.connection.client, site.gateway.task_queue, agents=agents, token="s3cret") as guarded,
        visiting(window, guarded.url) as page,
    ):
        await page.evaluate(AXE_SCRIPT)
        await page.locator("#token").fill("s3cret")
        await scan(page, "token")
        await button(page, "Continue").click()
        await expect(button(page, "kiosk")).to_be_visible()
        await scan(page, "choice")
        await button(page, "kiosk").click()
        await button(page, "Take over").click()
        await page.get_by_role("link", name="Inbox").click()
        await page.get_by_label("Agent", exact=True).fill("kiosk")
        await expect(page.locator("#rows tr").first).to_be_visible()
        await scan(page, "inbox")
