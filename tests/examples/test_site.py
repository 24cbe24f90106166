"""examples/site in Chromium, started as its guide says: the page and the API are on different origins."""

import asyncio
import os
import re
import signal
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from tests.app.server.page.visiting import CHROMIUM, HTML
from turnstep.testing import ScriptedModel, call, cut, say, slowly

ROOT = Path(__file__).parents[2]
SERVE, SITE = re.findall(
    r"^\$ ((?:turnstep|uvicorn) .*)", (ROOT / "docs/guides/put-chat-on-your-site.md").read_text("utf-8"), re.MULTILINE
)
# A draft can come and go between two looks, so the page notes each status and draft that it shows.
RECORD = """
window.seen = [];
const note = () => seen.push(["status", "drafts"].map((id) => document.getElementById(id)?.textContent ?? ""));
new MutationObserver(note).observe(document, { subtree: true, childList: true });
"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")


@asynccontextmanager
async def running(command, environment, **options):
    program, *arguments = command.split()
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name(program), *arguments, cwd=ROOT, env=os.environ | environment, **options
    )
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        await process.communicate()


@pytest.fixture
async def shop(temporal):
    """The site's page and the agent's model."""
    secret = {"TURNSTEP_SERVE_TOKEN": "s3cret"}
    with ScriptedModel() as model, socket.create_server(("127.0.0.1", 0)) as listener:
        port, fd = str(listener.getsockname()[1]), listener.fileno()
        environment = secret | model.environment | {"TEMPORAL_ADDRESS": temporal}
        serve = f"{SERVE.replace('3000', port)} --port 0 --visitor-messages 3"
        async with (
            running(serve, environment, stderr=asyncio.subprocess.PIPE) as server,
            async_playwright() as playwright,
            await playwright.chromium.launch(executable_path=CHROMIUM) as browser,
        ):
            api = re.search(r"Chat at (\S+)", (await server.stderr.readuntil(b"Ctrl-C")).decode())[1]
            async with running(
                SITE.replace("--port 3000", f"--fd {fd}"), secret | {"TURNSTEP_URL": api}, pass_fds=[fd]
            ):
                page, faults = await browser.new_page(viewport={"width": 1100, "height": 680}), []
                page.on("pageerror", faults.append)
                await page.add_init_script(RECORD)
                await page.goto(f"http://localhost:{port}/")
                yield page, model
                await page.close()
    assert faults == []


async def write(page, text):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")


async def test_a_customer_reads_replies_as_they_come_and_confirms_a_return(shop):
    page, model = shop
    said = page.locator("#turns p")
    await expect(page.get_by_text("Welcome!")).to_be_visible()

    model.script(call("orders"), slowly(cut(say("Withdrawn, since this breaks off."), after=25), 0.6), say(HTML))
    await write(page, HTML)
    await expect(said).to_have_text([HTML, HTML])
    assert any(drafts.startswith("With") for _, drafts in await page.evaluate("seen"))
    assert not any("With" in drafts and "<img" in drafts for _, drafts in await page.evaluate("seen"))
    await expect(page.locator("#log :is(img, script, b, .draft)")).to_have_count(0)

    model.script(call("returns"), call("start_return", order_id="ord_10000003"))
    await write(page, "I'd like to return ord_10000003")
    await expect(said.last).to_contain_text("Shall I open a return")
    await page.reload()
    await expect(said).to_have_count(4)

    reply = "Your return ret_10000003 is open, and the refund follows once the parcel has reached us."
    model.script(slowly(say(reply), 1.2))
    await page.get_by_role("button", name="Yes, go ahead").click()
    await page.wait_for_function("seen.some(([, drafts]) => drafts)")
    await page.evaluate("window.stop()")  # It cuts the stream, and the page connects again.
    await expect(said.last).to_have_text(reply)
    seen = await page.evaluate("seen")
    assert ["Connecting…", ""] in seen
    assert all(reply.startswith(drafts) for _, drafts in seen)
    await expect(page.get_by_role("group")).to_be_hidden()
    assert (await said.count(), "ret_10000003" in str(model.requests[-1])) == (6, True)

    await write(page, "One too many")
    await expect(page.get_by_role("alert")).to_contain_text("the limit is 3 messages a minute")
    await expect(page.get_by_label("Message")).to_have_value("One too many")
