"""The inbox."""

import re

from playwright.async_api import expect
from temporalio.common import SearchAttributePair, TypedSearchAttributes
from temporalio.testing import WorkflowEnvironment

from tests.app.server.page import bank
from tests.app.server.page.visiting import button, visiting, voice
from tests.app.server.serving import api_only
from turnstep.app.local.programs import program
from turnstep.schemas.conversation import ConversationStart
from turnstep.testing import call
from turnstep.workflows import ConversationClient
from turnstep.workflows.conversation import display

INBOX = "#/inbox"


def listed(page):
    return page.locator("#rows a")


async def test_the_inbox_says_who_waits_for_what_and_filters_by_status_agent_and_topic(window, temporal, queue):
    async with bank.working(temporal, queue) as (client, model), api_only(client, queue) as site:
        ids = {name: f"{name}/{queue}" for name in ("person", "approval", "quiet")}
        model.script(call("person"), call("lend", account=1))
        for name, agent in [("person", "kiosk"), ("approval", "bank"), ("quiet", "bank")]:
            await ConversationClient(client, ids[name], agent=agent, task_queue=queue).send("Hi")
        async with visiting(window, site.url, INBOX) as page:
            await expect(listed(page)).to_have_text([ids["approval"], ids["person"]])
            await expect(page.locator(".waits")).to_have_text(["Staff approval", "A person"])
            await expect(page.locator(".since")).to_have_text([re.compile(r"\d+ s")] * 2)
            await page.get_by_label("Status").select_option("All")
            await page.get_by_label("Agent").fill("bank")
            await expect(listed(page)).to_have_text([ids["quiet"], ids["approval"]])
            await page.get_by_label("Topic").fill("loans")
            await expect(page.locator("#inbox-empty")).to_have_text("No conversation matches.")
            await page.get_by_label("Topic").fill("desk")
            await listed(page).last.click()
            await expect(button(page, "Confirm")).to_be_visible()
            await expect(voice(page, "Staff")).to_be_checked()
            await page.go_back()
            await expect(listed(page)).to_have_text([ids["quiet"], ids["approval"]])


async def test_the_inbox_holds_one_page_and_says_how_to_index_what_it_misses(window, site, queue):
    client = site.gateway.connection.client
    ids = [f"{queue}-{number}" for number in range(51)]
    indexed = TypedSearchAttributes([SearchAttributePair(display.STATUS, "escalated")])
    for each, attributes in [(queue, None), *((each, indexed) for each in ids)]:  # Listing needs no worker.
        start = ConversationStart(agent="bank")
        await client.start_workflow("Conversation", start, id=each, task_queue=queue, search_attributes=attributes)
    async with api_only(client, queue) as alone, visiting(window, alone.url, INBOX) as page:
        await expect(listed(page)).to_have_text(ids[:0:-1])
        await expect(page.locator("#inbox-advice")).to_contain_text("TURNSTEP_SEARCH_ATTRIBUTES=true")
        await button(page, "Older").click()
        await expect(listed(page)).to_have_text(ids[:1])
        await button(page, "Newer").click()
        await expect(listed(page)).to_have_count(50)


async def test_where_the_search_attributes_are_missing_the_inbox_says_how_to_turn_them_on(window, queue):
    async with (
        await WorkflowEnvironment.start_local(
            dev_server_existing_path=str(program("temporal")), dev_server_log_level="never"
        ) as bare,
        api_only(bare.client, queue) as site,
        visiting(window, site.url, INBOX) as page,
    ):
        await expect(page.locator("#inbox-advice")).to_contain_text(re.compile("TurnstepStatus"))
        await expect(page.locator("#inbox-advice")).to_contain_text("TURNSTEP_SEARCH_ATTRIBUTES")
        await expect(page.locator("#inbox-empty")).to_be_hidden()
