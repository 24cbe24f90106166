"""The inspector, and what the page says when something fails."""

import re

import yaml
from playwright.async_api import expect

from tests.app.server.page import bank
from tests.app.server.page.visiting import HTML, button, exchange, id_of, path_of, status_is, visiting, write
from tests.app.server.serving import UI_URL, api_only, served
from turnstep.schemas.conversation import TurnResult
from turnstep.testing import call, raw, say


async def test_the_trace_shows_fallbacks_further_calls_summaries_and_their_cost(page):
    selected = {"kind": "selected", "topic": "desk", "instructions": "", "offered": ["pay"], "pick": "pay"}
    selected |= {"answered_by": "large", "passed_over": {"small": HTML}, "usage": {"input_tokens": 9, "cost": 0.0012}}
    selected |= {"more_calls": [{"name": "pay", "not_run": "it writes"}], "dropped_calls": ['no tool "x"']}
    summary = {"kind": "summarized", "events": 12, "summary": HTML, "usage": {"output_tokens": 1, "cost": 0.0001}}
    turn = TurnResult(
        number=1, untraced=3, trace=[summary, {"kind": "summarized", "events": 1, "error": "down"}, selected]
    )
    await status_is(page, "Open")
    shown = await page.evaluate(
        """async turn => {
            (await import("./page/trace.js")).drawTrace(turn);
            return [...document.querySelectorAll("#turn-cost, #trace h3, #trace div.row")].map(el => el.textContent);
        }""",
        turn.model_dump(mode="json"),
    )
    assert shown == [
        "0 ms · 1 selection · 10 tokens · cost 0.0013",
        *["Summarized 12 events", f"Summary{HTML}", "Could not summarize 1 event", "Failuredown"],
        *["Picked pay", "Offeredpay", f"Passed oversmall: {HTML}", "Modellarge"],
        *["Also pickedpayNot run: it writes", 'Droppedno tool "x"'],
        "Clipped: no room for 3 more steps",
    ]


async def test_the_trace_says_what_the_router_made_of_a_message(window, temporal, queue):
    async with served(temporal, queue, settings={"router": "embedding"}) as site, visiting(window, site.url) as page:
        await write(page, "Who painted the Mona Lisa?")
        await expect(page.locator("#trace")).to_contain_text(
            re.compile(r"Left it to the model, as .* person -?0\.\d\d")
        )


async def test_a_clipped_value_is_marked(site, page, finish):
    site.model.script(call("search"), say("Found."))
    finish()
    await exchange(page, "Search", "Found.")
    await expect(page.locator("#trace mark")).to_have_text(["Clipped from 5,012 bytes"])


async def test_each_turn_links_to_its_own_run(window, site, path):
    for text in ("One", "Two"):  # The kiosk continues as new after each turn.
        await site.http.post(f"{path}/messages", json={"text": text, "start": {"agent": "kiosk"}})
    async with visiting(window, site.url, f"#{path.rpartition('/')[2]}") as page:
        for number in (1, 2):
            await button(page, f"Turn {number}").click()
            link = await page.get_by_role("link", name="Open in Temporal").get_attribute("href")
            run_id = re.match(f"{UI_URL}/namespaces/default/workflows/{id_of(page)}/([^/]+)", link)[1]
            run = site.gateway.connection.client.get_workflow_handle(id_of(page), run_id=run_id)
            details = [event.activity_task_scheduled_event_attributes for event in (await run.fetch_history()).events]
            asked = b"".join(payload.data for each in details for payload in each.input.payloads)
            assert (b'"One"' in asked, b'"Two"' in asked) == (True, number == 2)


async def test_with_no_worker_traces_open_and_the_banner_goes_when_one_is_back(window, site, temporal, queue, path):
    async with api_only(site.gateway.connection.client, queue, read_seconds=1) as alone:
        async with bank.working(temporal, queue):
            for text in ("One", "Two"):
                await alone.http.post(f"{path}/messages", json={"text": text})
        async with visiting(window, alone.url, f"#{path.rpartition('/')[2]}") as page:
            await button(page, "Turn 1").click()
            await expect(page.locator("#turn-title, #trace h3")).to_contain_text(["Turn 1", "Topic desk", "Replied"])
            await expect(page.get_by_role("alert")).to_contain_text("worker")
            async with bank.working(temporal, queue):
                await status_is(page, "Open")
                await expect(page.locator("#notice")).to_be_hidden()


async def test_the_banner_of_a_failed_request_goes_when_the_conversation_moves_on(site, page):
    await page.route("**/take-over", lambda route: route.abort(), times=1)
    await button(page, "Take over").click()
    await expect(page.get_by_role("alert")).to_contain_text("The server does not answer. Check your connection")
    await site.http.post(f"{path_of(page)}/messages", json={"text": "Hi"})
    await expect(page.locator("#notice")).to_be_hidden()


async def test_a_failed_turn_says_in_plain_words_what_the_author_can_do(site, page):
    site.model.script(raw(401, {"error": {"message": "Bad key"}}))
    await exchange(page, "Hi", "That broke.")
    refused = "The request to scripted was refused: HTTP 401: Bad key. Check OPENAI_API_KEY."
    await expect(page.locator(".failure p")).to_have_text(refused)
    await write(page, "Am I late?")
    cause = re.compile(r"Line \d+: .*`<` cannot compare None with a number; give the variable or output a default")
    await expect(page.locator(".failure p")).to_contain_text([cause])


async def test_a_turn_is_saved_as_a_test(window, temporal, queue):
    async with served(temporal, queue) as site, visiting(window, site.url) as page:
        await expect(button(page, "Save as a test")).to_be_hidden()
        await write(page, "Hello there")
        async with page.expect_download() as saving:
            await button(page, "Save as a test").click()
        download = await saving.value
        [case] = yaml.safe_load((await download.path()).read_text())["testCases"]
    assert (download.suggested_filename, case["utterance"]) == ("turn-1.yaml", "Hello there")
