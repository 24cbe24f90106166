"""A whole hand-off in two windows: a customer on examples/site with a visitor's token, and staff on the page."""

import asyncio
import re
import socket

import pytest
from playwright.async_api import expect

from tests.app.server.page.visiting import bubbles, button, give_name, records, status_is, visiting, write
from tests.examples.test_site import SERVE, SITE, running
from turnstep.testing import ScriptedModel, call, say

TOKEN = "s3cret"


@pytest.fixture
async def shop(temporal):
    """The shop's model, and the addresses of its site and of `turnstep serve`."""
    with ScriptedModel() as model, socket.create_server(("127.0.0.1", 0)) as listener:
        port, fd = str(listener.getsockname()[1]), listener.fileno()
        secret = {"TURNSTEP_SERVE_TOKEN": TOKEN}
        settings = secret | model.environment | {"TEMPORAL_ADDRESS": temporal, "TURNSTEP_SEARCH_ATTRIBUTES": "true"}
        async with running(
            f"{SERVE.replace('3000', port)} --port 0", settings, stderr=asyncio.subprocess.PIPE
        ) as server:
            api = re.search(r"Chat at (\S+)/", (await server.stderr.readuntil(b"Ctrl-C")).decode())[1]
            async with running(
                SITE.replace("--port 3000", f"--fd {fd}"), secret | {"TURNSTEP_URL": api}, pass_fds=[fd]
            ):
                yield model, f"http://localhost:{port}", api


async def test_staff_find_a_customer_take_over_reply_and_hand_back(browser, window, shop):
    model, site, api = shop
    async with await browser.new_page() as customer, visiting(window, api, "#/inbox") as staff:
        seen, standing = customer.locator("#turns p"), customer.get_by_role("status")
        await customer.goto(site)
        await staff.locator("#token").fill(TOKEN)
        await button(staff, "Continue").click()
        await give_name(staff, "Returns desk")

        model.script(call("returns"), call("start_return", order_id="ord_10000003"))
        await write(customer, "I'd like to return ord_10000003")
        await expect(staff.locator(".waits")).to_have_text(["The user\u2019s confirmation"])
        await staff.locator("#rows a").click()
        await button(staff, "Take over").click()
        await expect(standing).to_have_text("One of our staff will answer here.")
        await expect(button(customer, "Yes, go ahead")).to_be_hidden()

        await write(customer, "The zip is broken.")
        await expect(bubbles(staff, ".user").last).to_have_text("The zip is broken.")
        await write(staff, "Keep it. We will send a new one.")
        await expect(customer.locator(".person")).to_have_text("Keep it. We will send a new one.")
        await button(staff, "Hand back").click()
        await status_is(staff, "Open")
        await expect(standing).to_have_text("")

        model.script(call("orders"), say("You are welcome."))
        await write(customer, "Thank you")
        await expect(seen.last).to_have_text("You are welcome.")
        assert "We will send a new one." in str(model.requests[-1])
        await expect(records(staff)).to_have_text(
            ["Taken over by Returns desk", "Handed back to the agent by Returns desk"]
        )
        await expect(customer.locator("body")).not_to_contain_text("Returns desk")
        await staff.get_by_role("link", name="Inbox").click()
        await expect(staff.locator("#inbox-empty")).to_have_text("Nobody is waiting.")
        await expect(staff.locator("#status")).to_be_hidden()
