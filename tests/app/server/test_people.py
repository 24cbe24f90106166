"""The routes by which staff step in."""

from tests.app.server.serving import UI_URL, problem, served
from tests.app.server.test_following import following, until
from turnstep.testing import delayed, raw, say


async def test_a_follower_sees_each_retry_with_its_cause_and_then_the_stop(site, path):
    site.model.script(*[raw(503, {"error": {"message": "Overloaded"}})] * 3, delayed(600, say("Late.")))
    await site.http.put(path)
    async with following(site.http, f"{path}/events?interventions=true") as stream:
        await until("state", stream)
        await site.http.post(f"{path}/messages?wait=false", json={"text": "Hi"})
        while "retry" not in (progress := await until("progress", stream)):
            assert progress["started_at"]
        assert (progress["retry"]["attempt"], "Overloaded" in progress["retry"]["cause"]) == (2, True)
        assert (await site.http.post(f"{path}/stop", json={"actor": "ann"})).json()["status"] == "open"
        turn, record = await until("turn", stream), await until("intervention", stream)
    assert (turn["stopped"], record["kind"], record["actor"], record["after_turn"]) == (True, "stop", "ann", 1)


async def test_every_request_by_staff_keeps_its_actor_and_a_follower_hears_of_the_end(site, path):
    await site.http.put(path)
    async with following(site.http, f"{path}/events?interventions=true") as stream:
        await until("state", stream)
        assert (await site.http.post(f"{path}/take-over", json={"actor": "a"})).json()["status"] == "escalated"
        await site.http.post(f"{path}/replies", json={"text": "Hello.", "actor": "b"})
        await site.http.patch(path, json={"variables": {"receipt": "r"}, "actor": "c"})
        for route, actor in [("hand-back", "d"), ("upgrade", "e"), ("end", "f")]:
            await site.http.post(f"{path}/{route}", json={"actor": actor})
        heard = [data["actor"] async for name, data in stream if name in ("turn", "intervention")]
    kept = (await site.http.get(f"{path}/turns")).json()
    assert (heard, [each["actor"] for each in kept["interventions"]]) == (list("abcdef"), list("acdef"))


async def test_an_announcement_is_made_once_for_its_key(site, path):
    await site.http.put(path)
    first, again, other = [
        await site.http.post(f"{path}/announcements", json={"text": text}, headers={"Idempotency-Key": "k"})
        for text in ("Shipped.", "Shipped.", "Lost.")
    ]
    assert (first.json()["replies"], again.json(), problem(other)) == (["Shipped."], first.json(), (409, "conflict"))


async def test_a_turn_links_to_its_own_run(temporal, queue, path):
    async with served(temporal, queue, settings={"max_turns_per_run": 1}) as site:
        for _ in range(2):
            await site.http.post(f"{path}/messages", json={"text": "Hi"})
        links = [(await site.http.get(f"{path}/turns/{number}/link")).json()["link"] for number in (1, 2)]
        for number, link in enumerate(links, 1):
            *_, workflow_id, run_id, _ = link.split("/")
            history = await site.gateway.connection.client.get_workflow_handle(
                workflow_id, run_id=run_id
            ).fetch_history()
            summaries = [event.user_metadata.summary.data for event in history.events]
            assert link.startswith(UI_URL) and any(f"Turn {number} ".encode() in each for each in summaries)
