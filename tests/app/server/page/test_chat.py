"""Talking to an agent on the page."""

from playwright.async_api import expect

from tests.app.server.page.visiting import HTML, bubbles, button, path_of, status_is, visiting, write
from tests.app.server.serving import api_only
from turnstep.app.server.bodies import Agents
from turnstep.testing import call, cut, say, slowly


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
    await button(page, "Remove .*wrong.pdf").click()
    await write(page, "Look")
    await expect(bubbles(page)).to_have_text(["Hello.", "Look", "A box."])
    await page.reload()
    await expect(page.locator(".user a")).to_have_text(urls)
    await expect(page.locator(".user a").first).to_have_attribute("href", urls[0])
    await expect(page.locator(".user .label")).to_have_text(["image/jpeg", "image/webp"])
    await expect(page.locator("#turns img, #attached li")).to_have_count(0)


async def test_the_page_asks_for_the_token_until_it_is_right(window, site):
    async with (
        api_only(site.gateway.connection.client, site.gateway.task_queue, token="s3cret") as guarded,
        visiting(window, guarded.url) as page,
    ):
        for token in ("wrong", "s3cret"):
            await page.locator("#token").fill(token)
            await button(page, "Continue").click()
            if token == "wrong":
                await expect(page.get_by_text("The server refused that token.")).to_be_visible()
        await write(page, "Hi")
        await expect(bubbles(page).last).to_have_text("re Hi")


async def test_another_origins_page_cannot_end_a_conversation(site, page):
    await status_is(page, "Open")
    path = path_of(page)
    # The same server under its other name is another origin. Its policy is lifted, as another site's would be.
    async with await page.context.browser.new_context(bypass_csp=True) as tab:
        other = await tab.new_page()
        await other.goto(f"{site.url.replace('127.0.0.1', 'localhost')}/healthz")
        async with other.expect_request(f"{site.url}{path}/end"):
            await other.evaluate(
                "url => fetch(url, {method: 'POST', mode: 'no-cors'}).catch(() => {})", f"{site.url}{path}/end"
            )
    assert (await site.http.get(path)).json()["status"] == "open"


async def test_with_several_agents_one_is_chosen_and_named_and_a_message_waits_for_the_choice(window, site):
    agents = Agents(names=["bank", "kiosk"], default="bank")
    async with (
        api_only(site.gateway.connection.client, site.gateway.task_queue, agents=agents) as several,
        visiting(window, several.url) as page,
    ):
        await expect(page.locator(".speaker")).to_have_text(["bank"])
        await button(page, "New conversation").click()
        await write(page, "Hi")
        await expect(page.locator(".unanswered")).to_contain_text("Choose an agent to send this")
        await page.get_by_label("Or another").fill("kisok")
        await button(page, "Start").click()
        await expect(page.get_by_role("alert")).to_contain_text("kisok")
        await button(page, "kiosk").click()
        await expect(bubbles(page)).to_have_text(["Hello.", "Hi", "re Hi"])
        await expect(page.locator("h1, .speaker")).to_have_text(["kiosk"] * 3)
        await expect(page.locator("#notice")).to_be_hidden()
