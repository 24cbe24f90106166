"""The chat page in real Chromium, with a real server, worker and Temporal behind it."""

import re
import shutil
import uuid
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

from tests.app.server.serving import UI_URL, api_only, pay, served
from turnstep.schemas import Config, PythonBinding
from turnstep.schemas.conversation import TurnResult
from turnstep.testing import call, cut, raw, say, slowly

BROWSERS = ["chromium", "chromium-browser", "google-chrome"]
CHROMIUM = next(filter(None, map(shutil.which, BROWSERS)), None)
HTML = '<img src=x onerror="document.title=1"><script>document.title=1</script><b>bold</b> &amp; **stars**'

pytestmark = pytest.mark.skipif(not CHROMIUM, reason=f"needs a browser; none of {', '.join(BROWSERS)} is on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
async def browser():
    async with async_playwright() as playwright, await playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


@pytest.fixture(scope="module")
async def site(temporal):
    async with served(temporal, f"test-{uuid.uuid4()}") as site:
        yield site


@asynccontextmanager
async def visiting(browser, site, **context):
    """The page. Every visit also checks that it threw nothing, broke no policy and asked no other server."""
    async with await browser.new_context(**context) as tab:
        page, faults, requested = await tab.new_page(), [], []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: requested.append(request.url))
        await page.goto(site.url)
        yield page
    assert faults == []
    assert [url for url in requested if not url.startswith(f"{site.url}/")] == []


@pytest.fixture
async def page(browser, site):
    async with visiting(browser, site) as page:
        yield page


def box(page):
    return page.get_by_role("textbox", name="Message")


def button(page, name):
    return page.get_by_role("button", name=name)


def bubbles(page, speaker=""):
    return page.locator(f".message{speaker} .bubble")


async def write(page, text):
    await box(page).fill(text)
    await box(page).press("Enter")


async def tab_to(page, target, key="Tab"):
    for _ in range(12):
        await page.keyboard.press(key)
        if await target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"{key} never reaches {target}")


async def test_a_reply_grows_as_text_and_a_withdrawn_draft_disappears(site, page):
    site.model.script(slowly(cut(say("A false start, and more of it."), after=25), 1), slowly(say(HTML), 1))
    await write(page, "Hi")
    await expect(bubbles(page, ".draft")).to_contain_text("A fa")
    await expect(bubbles(page, ".draft")).to_contain_text("<img")
    await expect(bubbles(page, ":not(.draft)")).to_have_text(["Hello.", "Hi", HTML])
    await expect(page.locator(".draft, #turns img")).to_have_count(0)


async def test_html_from_the_user_the_model_or_an_action_stays_text(site, page):
    site.model.script(call("pay", payee=HTML), say(HTML))
    await write(page, HTML)
    await expect(page.locator(".confirmation dd")).to_have_text(HTML)
    await button(page, "Confirm").click()
    await expect(bubbles(page)).to_have_text(["Hello.", HTML, HTML])
    await expect(page.locator("#trace details p").last).to_contain_text(f"Last receipt: paid {HTML}")
    await expect(page.locator("#turns, #trace").locator("img, script, b:text('bold')")).to_have_count(0)
    await expect(page).to_have_title("bank · turnstep")


async def test_a_call_waits_for_its_button_and_the_inspector_explains_the_chosen_turn(site, page):
    site.model.script(call("pay", payee="acct_1"), say("Not paid."), call("pay", payee="acct_2"), say("Paid."))
    await write(page, "Pay 1")
    await expect(page.get_by_role("status")).to_have_text("Confirming")
    await button(page, "Decline").click()
    await expect(bubbles(page).last).to_have_text("Not paid.")
    await write(page, "Pay 2")
    await button(page, "Confirm").click()
    await expect(bubbles(page).last).to_have_text("Paid.")
    await expect(page.locator(".verdict")).to_have_text(["Declined", "Confirmed"])
    await expect(button(page, "Confirm")).to_have_count(0)
    await expect(page.locator("#trace .entered")).to_have_text("Topic desk")
    await expect(page.locator("#trace .ran")).to_contain_text('Outputsreceipt"paid acct_2"')
    await expect(page.locator("#trace .changed")).to_have_text('Set receipt"" → "paid acct_2"')

    await button(page, "Turn 1").click()
    await expect(page.locator("#trace h3")).to_contain_text(["Topic desk", "Picked pay", "Asked to confirm pay"])
    await expect(page.locator("#trace .chips li")).to_have_text(["pay", "person"])
    await expect(page.locator("#trace .withheld")).to_have_text("close_accountavailable when @variables.verified")
    await page.get_by_text("Instructions").click()
    await expect(page.locator("#trace details p")).to_be_visible()
    link = f"{UI_URL}/namespaces/default/workflows/{page.url.partition('#')[2]}"
    await expect(page.get_by_role("link", name="Open in Temporal")).to_have_attribute("href", link)


async def test_a_person_answers_an_escalated_conversation_and_hands_it_back(site, page):
    site.model.script(call("person"))
    await write(page, "A person, please")
    await page.get_by_label("As a person").check()
    await write(page, "I am here.")
    await expect(bubbles(page, ".person")).to_have_text(["I am here."])
    await button(page, "Hand back").click()
    await expect(page.get_by_role("status")).to_have_text("Open")
    await write(page, "Thanks")
    await expect(bubbles(page).last).to_have_text("re Thanks")
    await expect(page.locator(".divider")).to_have_text(["Escalated to a person", "Handed back to the agent"])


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


async def test_the_keyboard_alone_is_enough(site, page):
    site.model.script(call("pay", payee="acct_1"), say("Paid."))
    await expect(box(page)).to_be_focused()
    for key in ["a", "Shift+Enter", "b", "Enter"]:
        await page.keyboard.press(key)
    await expect(button(page, "Confirm")).to_be_visible()
    assert await bubbles(page, ".user").text_content() == "a\nb"
    await tab_to(page, button(page, "Confirm"), "Shift+Tab")
    await page.keyboard.press("Enter")
    await expect(bubbles(page).last).to_have_text("Paid.")
    await expect(box(page)).to_be_focused()
    await tab_to(page, button(page, "Turn 1"), "Shift+Tab")
    await page.keyboard.press("Enter")
    await expect(page.locator("#turn-title")).to_have_text("Turn 1")
    await tab_to(page, page.locator("#end"), "Shift+Tab")
    await page.keyboard.press("Enter")
    await expect(box(page)).to_be_disabled()


async def test_on_a_phone_nothing_is_wider_than_the_screen_and_the_trace_is_a_tap_away(browser, site):
    too_wide = """[...document.querySelectorAll('body *')]
        .filter(each => each.getBoundingClientRect().right > 340).map(each => each.outerHTML.slice(0, 80))"""
    site.model.script(call("pay", payee="x" * 300))
    async with visiting(browser, site, viewport={"width": 340, "height": 640}, is_mobile=True, has_touch=True) as page:
        await box(page).fill("y" * 300)
        await button(page, "Send").tap()
        await expect(button(page, "Confirm")).to_be_in_viewport()
        assert await page.evaluate(too_wide) == []
        await expect(page.locator("#trace")).to_be_hidden()
        await button(page, "Turn 1").tap()
        await expect(page.locator("#trace .selected")).to_be_in_viewport()
        assert await page.evaluate(too_wide) == []
        await button(page, "Back").tap()
        await expect(page.locator("#trace")).to_be_hidden()


async def test_a_failed_turn_shows_its_cause_and_a_refused_variable_its_reason(site, page):
    site.model.script(raw(401, {"error": {"message": "Bad key"}}))
    await write(page, "Hi")
    await expect(bubbles(page).last).to_have_text("That broke.")
    await expect(page.locator("#trace .failure")).to_contain_text("Bad key")
    await button(page, "Variables").click()
    await page.locator("#variables").fill('{"verifed": true}')
    await button(page, "Save").click()
    await expect(page.locator("#variables-fault")).to_contain_text('did you mean "verified"')


async def test_the_page_asks_for_the_token_until_it_is_right(browser, site):
    async with (
        api_only(site.gateway.connection.client, site.gateway.task_queue, token="s3cret") as guarded,
        visiting(browser, guarded) as page,
    ):
        for token in ("wrong", "s3cret"):
            await page.locator("#token").fill(token)
            await button(page, "Continue").click()
            if token == "wrong":
                await expect(page.get_by_text("The server refused that token.")).to_be_visible()
        await write(page, "Hi")
        await expect(bubbles(page).last).to_have_text("re Hi")


async def test_another_origins_page_cannot_end_a_conversation(site, page):
    await expect(page).to_have_url(re.compile("#chat-"))
    path = f"/v1/conversations/{page.url.partition('#')[2]}"
    # The same server under its other name is another origin. Its policy is lifted, as another site's would be.
    async with await page.context.browser.new_context(bypass_csp=True) as tab:
        other = await tab.new_page()
        await other.goto(f"{site.url.replace('127.0.0.1', 'localhost')}/healthz")
        async with other.expect_request(f"{site.url}{path}/end"):
            await other.evaluate(
                "url => fetch(url, {method: 'POST', mode: 'no-cors'}).catch(() => {})", f"{site.url}{path}/end"
            )
    assert (await site.http.get(path)).json()["status"] == "open"


async def test_trying_an_old_yes_again_approves_no_later_call(site, page):
    site.model.script(call("pay", payee="first"), call("pay", payee="second\nAmount: 1"), say("Yes to what?"))
    await write(page, "Pay the first")
    await expect(page.locator(".confirmation dd")).to_have_text("first")
    await page.route("**/messages?*", lambda route: route.abort(), times=1)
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


async def test_a_question_for_staff_has_one_card_however_often_the_customer_writes(browser, temporal, queue):
    binding = PythonBinding(function=pay, approver="staff", question="Pay {!@inputs.payee}?")
    async with (
        served(temporal, queue, settings={"config": Config(bindings={"pay": binding})}) as site,
        visiting(browser, site) as page,
    ):
        site.model.script(call("pay", payee="acct_1"), say("Paid."))
        await write(page, "Pay 1")
        await expect(page.locator(".confirmation h3")).to_have_text("Pay acct_1?")
        await write(page, "yes")
        await expect(bubbles(page, ".agent")).to_contain_text(["Hello.", "staff", "staff"])
        await expect(page.locator(".confirmation .label")).to_have_text(["Needs staff approval"])
        await button(page, "Confirm").click()
        await expect(page.locator("#trace .ran")).to_contain_text("Approved by staff")


async def test_attachments_are_added_removed_and_shown_as_links_that_nothing_loads(site, page):
    async def attach(url, guessed, typed=None):
        await button(page, "Attach").click()
        await page.get_by_label("Its URL").fill(url)
        await expect(page.get_by_label("Its media type")).to_have_value(guessed)
        if typed:
            await page.get_by_label("Its media type").fill(typed)
        await button(page, "Add").click()

    urls = ["https://files.example/b%C3%B6x.JPG?v=1.2", 'https://files.example/"><img/src=x>.png']
    site.model.script(say("A box."))
    for url, guessed, typed in [("javascript:alert(1)//a.png", "image/png", None), (urls[0], "image/jpeg", "jpeg")]:
        await attach(url, guessed, typed)
        await button(page, "Cancel").click()  # The dialog has stayed open.
    await attach("https://files.example/böx.JPG?v=1.2", "image/jpeg")
    await attach("https://files.example/wrong.pdf", "application/pdf")
    await attach(urls[1], "image/png", "image/webp")
    await page.reload()
    await button(page, "Remove https://files.example/wrong.pdf").click()
    await write(page, "Look")
    await expect(bubbles(page)).to_have_text(["Hello.", "Look", "A box."])
    await page.reload()
    await expect(page.locator(".user a")).to_have_text(urls)
    await expect(page.locator(".user a").first).to_have_attribute("href", urls[0])
    await expect(page.locator(".user .label")).to_have_text(["image/jpeg", "image/webp"])
    await expect(page.locator("#turns img, #attached li")).to_have_count(0)


async def test_the_trace_shows_fallbacks_further_calls_summaries_and_their_cost(page):
    selected = {"kind": "selected", "topic": "desk", "instructions": "", "offered": ["pay"], "pick": "pay"}
    selected |= {"answered_by": "large", "passed_over": {"small": HTML}, "usage": {"input_tokens": 9, "cost": 0.0012}}
    selected |= {"more_calls": [{"name": "pay", "not_run": "it writes"}], "dropped_calls": ['no tool "x"']}
    summary = {"kind": "summarized", "events": 12, "summary": HTML, "usage": {"output_tokens": 1, "cost": 0.0001}}
    turn = TurnResult(number=1, trace=[summary, {"kind": "summarized", "events": 1, "error": "down"}, selected])
    await expect(box(page)).to_be_enabled()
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
    ]


async def test_the_trace_says_what_the_router_made_of_a_message(browser, temporal, queue):
    async with served(temporal, queue, settings={"router": "embedding"}) as site, visiting(browser, site) as page:
        await write(page, "Who painted the Mona Lisa?")
        await expect(page.locator("#trace")).to_contain_text(
            re.compile(r"Left it to the model, as .* person -?0\.\d\d")
        )
