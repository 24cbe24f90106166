import asyncio

from tests.app.server.serving import api_only, problem, served
from tests.app.server.test_routes import send
from turnstep.testing import call, delayed, say

PHOTO = {"url": "https://files.example/a.png", "media_type": "image/png"}


async def resend(site, path, key):
    """The statuses for the same message, another text and other attachments, none of which waits."""
    bodies = [{"text": key}, {"text": "other"}, {"text": key, "attachments": [PHOTO]}]
    return [(await send(site, path, key=key, wait=False, **body)).status_code for body in bodies]


async def test_a_key_keeps_its_text_while_its_turn_runs_or_waits_and_in_a_race(site, queue, path):
    site.model.script(delayed(60, say("never")))
    for key in ("running", "queued"):
        await send(site, path, key, key=key, wait=False)
        assert await resend(site, path, key) == [202, 409, 409]
    async with api_only(site.gateway.connection.client, queue) as replica:
        racers = [send(server, path, f"text {n}", key="k", wait=False) for n, server in enumerate([site, replica] * 2)]
        assert sorted(answer.status_code for answer in await asyncio.gather(*racers)) == [202, 409, 409, 409]
    await site.http.post(f"{path}/end")


async def test_a_key_keeps_its_text_many_events_and_runs_later(temporal, queue, path, monkeypatch):
    monkeypatch.setattr("turnstep.app.server.idempotency._EVENTS_PER_PAGE", 3)
    async with served(temporal, queue, settings={"max_turns_per_run": 2}) as site:
        site.model.script(call("pay", payee="a"), say("Paid."))
        question = (await send(site, path, "a", key="a")).json()["confirmation"]["id"]
        await site.http.post(f"{path}/confirmations/{question}", json={"approved": True})
        for key in "bcd":
            await send(site, path, key, key=key)
        assert [await resend(site, path, key) for key in "abd"] == [[202, 409, 409]] * 3
        assert problem(await send(site, path, key=f"yes-{question}", wait=False)) == (409, "conflict")
        assert (await site.http.get(path)).json()["turns"] == 5
