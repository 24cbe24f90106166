import asyncio
import re
import uuid
from contextlib import AsyncExitStack

from fastapi.routing import iter_route_contexts

from tests.app.server.serving import events, problem
from tests.app.server.visitors.bank import Visit, bearing, beside, replica, visit
from turnstep.app.server.application import AgentApi, Visitors, guarded
from turnstep.app.server.bodies import Agents
from turnstep.app.server.visitors.limits import OPEN_STREAMS
from turnstep.app.server.visitors.tokens import VisitorTokens
from turnstep.testing import call, cut, raw, say, slowly

PRIVATE = re.compile(
    r"secret|temporal|workflows/|task queue|Choosing in"
    r'|"(variables|trace|parameters|actions|instructions|topic|agent|link|doing|error|unreported)"',
    re.IGNORECASE,
)
THEIRS = {
    "read_conversation",
    "send_message",
    "read_message",
    "follow_message",
    "follow_conversation",
    "read_transcript",
    "read_turn",
    "run_agent",
}


def every_route(site):
    guard = guarded(site.gateway, None, Visitors(), AgentApi())
    apps = guard.for_staff, guard.for_visitors, guard.for_agent_api
    routes = [route for app in apps for route in iter_route_contexts(app.routes)]
    return sorted({(method, route.path, route.name) for route in routes for method in route.methods or ["GET"]})


async def walk(visitor, token, confirmation_id):
    """The status and the body of each route's answer, by its name. A stream is read as far as its first state."""
    run = {"threadId": visitor.id, "runId": "r", "messages": [{"id": "u1", "role": "user", "content": "hi"}]}
    bodies = {
        "send_message": {"text": "hi"},
        "reply_as_person": {"text": "hi"},
        "confirm": {"approved": True},
        "set_variables": {"variables": {}},
        "run_agent": run,
    }
    names = {"conversation_id": visitor.id, "message_id": "pay", "confirmation_id": confirmation_id}
    answers = {}
    for method, template, name in every_route(visitor.site):
        url = re.sub(r"{(\w+)}", lambda found: names.get(found[1], "1"), template)
        options = {"params": {"after": 0, "text": True}, "json": bodies.get(name), "headers": bearing(token)}
        async with visitor.site.http.stream(method, url, **options) as response:
            body = ""
            async for line in response.aiter_lines():
                body += f"{line}\n"
                if "event: state" in body and not line:
                    break
        if template.startswith("/v1"):
            answers[name] = response.status_code, f"{response.headers.multi_items()} {body}"
        else:
            refusal = {"einstein": [401], "services": [400]}.get(template.split("/")[1])
            assert response.status_code in (refusal or [200, 404])
            assert "SECRET" not in body
    return answers


async def test_no_route_gives_a_visitor_anything_private(site):
    own, other = await visit(site), await visit(site)
    await site.http.put(own.path, json={"variables": {"receipt": "SECRET variable"}, "context": {"t": "SECRET"}})
    site.model.script(
        raw(400, {"error": {"message": "SECRET error", "code": "content_filter"}}),
        call("secret_pay", payee="SECRET parameter"),
        say("Paid."),
        call("secret_refund", payee="SECRET parameter"),
    )

    async def overhear():
        async with own.stream("/events?text=true&after=0") as response:
            return (await response.aread()).decode()

    overheard = asyncio.create_task(overhear())
    failed, asked = await own.send("break"), await own.send("pay", key="pay")
    paid = await own.send("yes", answers=asked.json()["confirmation"]["id"])
    waiting = await own.send("refund")
    question = (await own.as_staff())["confirmation"]
    planted = {"system instruction", "instruction", "variable", "error", "parameter", "output", "question"}
    assert {each for each in planted if f"SECRET {each}" in str(await own.as_staff("/turns"))} == planted

    expired, _ = await VisitorTokens("s3cret", site.gateway.task_queue).issue(own.id, -1)
    altered = own.token[:-5] + own.token[-5].swapcase().replace(own.token[-5], "A") + own.token[-4:]
    tokens = {"own": own.token, "expired": expired, "altered": altered, "other": other.token}
    walks = {kind: await walk(own, token, question["id"]) for kind, token in tokens.items()}
    statuses = {kind: {name: status for name, (status, _) in answers.items()} for kind, answers in walks.items()}
    assert statuses["own"] == {name: 200 if name in THEIRS else 403 for name in statuses["own"]}
    assert THEIRS | {"confirm", "issue_visitor_token", "end"} < statuses["own"].keys()
    assert [set(statuses[kind].values()) for kind in ("expired", "altered", "other")] == [{401}, {401}, {403}]
    assert (await own.as_staff())["confirmation"] == question

    await site.http.post(f"{own.path}/end")
    seen = [await overheard, *(each.text for each in (failed, asked, paid, waiting, await own.send()))]
    seen += [body for answers in walks.values() for _, body in answers.values()]
    assert [text for text in seen if PRIVATE.search(text) or question["id"] in text] == []
    assert all(text in seen[0] for text in ("Hello.", "That broke.", "Pay it?", "Paid.", "approval of our staff"))
    assert (failed.json()["failed"], paid.json()["failed"]) == (True, False)
    assert asked.json()["confirmation"].keys() == {"id", "question", "expires_at"}
    assert (waiting.json()["status"], waiting.json()["confirmation"]) == ("confirming", None)


async def test_an_error_tells_a_visitor_nothing_of_the_deployment(site, caplog):
    client = site.gateway.connection.client
    async with (
        replica(client, f"secret-{uuid.uuid4()}", turn_seconds=0.1) as deserted,
        beside(site, agents=Agents(names=[], default="secret_agnet")) as misnamed,
    ):
        unreached, unstarted = await (await visit(deserted)).send(), await (await visit(misnamed)).send()
    assert (problem(unreached), problem(unstarted)) == ((503, "unavailable"), (422, "invalid"))
    assert not PRIVATE.search(unreached.text + unstarted.text)
    assert 'did you mean "secret_agent"' in caplog.text

    async with beside(site) as stopping:
        own = await visit(stopping)
        await own.send()
        async with own.stream() as response:
            stopping.gateway.stopping.set()
            *_, last = [event async for event in events(response)]
    assert last == ("problem", unreached.json())


async def test_no_key_reaches_a_request_of_the_staffs(site):
    own = await visit(site)
    site.model.script(call("secret_refund", payee="a"), say("Refunded."), call("secret_person"))
    await own.send("refund")
    question = (await own.as_staff())["confirmation"]["id"]
    early = (await own.send("yes", key=f"yes-{question}", answers=question)).json()
    assert (early["status"], early["message_id"]) == ("confirming", f"yes-{question}")
    done = await site.http.post(f"{own.path}/confirmations/{question}", json={"approved": True, "actor": "desk-7"})
    assert done.json()["replies"] == ["Refunded."]
    assert (await own.request("GET", f"/messages/yes-{question}")).json() == early

    await own.send("a person, please", key="r1")
    for key in ("r1", "r2"):
        reply = await site.http.post(f"{own.path}/replies", json={"text": "Here."}, headers={"Idempotency-Key": key})
        assert reply.json()["by_person"]
    turns = (await own.request("GET", "/turns?last=4")).json()["turns"]
    assert [(turn["message_id"], turn["by_person"]) for turn in turns] == [
        (None, False),
        ("r1", False),
        (None, True),
        (None, True),
    ]


async def test_a_message_is_found_by_its_key_whichever_side_sent_it(site):
    own = await visit(site)
    await own.send("mine", key="m1")
    await site.http.post(f"{own.path}/messages", json={"text": "passed on"}, headers={"Idempotency-Key": "m2"})
    assert (await own.as_staff("/messages/m1"))["replies"] == ["re mine"]
    async with own.stream("/messages/m2/events") as response:
        [(_, turn)] = [event async for event in events(response)]
    assert turn == (await own.request("GET", "/turns/2")).json()
    assert 'no recent message "m3"' in (await own.as_staff("/messages/m3"))["message"]


async def test_a_visitor_can_start_a_conversation_but_not_say_how(site):
    own = await visit(site)
    assert problem(await own.send(start={"variables": {"receipt": "mine"}})) == (422, "invalid")
    assert problem(await own.request("GET")) == (404, "not_found")
    assert (await own.send()).json()["replies"] == ["re hi"]
    async with beside(site, agents=Agents(names=["a", "b"], default=None)) as undecided:
        assert (await undecided.http.post(f"{own.path}/visitor-token")).is_success
        refused = await undecided.http.post(f"{Visit(site, 'unstarted').path}/visitor-token")
    assert (refused.status_code, "PUT it first" in refused.text) == (404, True)


async def test_a_visitor_follows_a_message_as_it_is_written(site):
    own = await visit(site)
    site.model.script(slowly(cut(say("Not this reply, which breaks off."), after=20), 1), say("This one."))
    accepted = (await own.send(wait=False)).json()["message_id"]
    async with own.stream(f"/messages/{accepted}/events?text=true") as response:
        seen = [event async for event in events(response)]
    names = [name for name, _ in seen]
    assert names.count("progress") == 1
    assert names.index("text") < names.index("withdraw")
    assert (seen[-1][1]["message_id"], seen[-1][1]["replies"]) == (accepted, ["This one."])


async def test_a_stream_ends_when_its_token_expires_and_leaves_no_draft(site):
    own = await visit(site)
    site.model.script(slowly(say("A reply that outlasts the token. " * 4), 20))
    await own.send(wait=False)
    async with own.stream("/events?text=true") as response:
        await anext(name async for name, _ in events(response) if name == "text")
    async with (await visit(site, own.id, seconds=1)).stream("/events?text=true") as response:
        *_, (before, _), (name, data) = [event async for event in events(response)]
    await site.http.post(f"{own.path}/end")
    assert (before, name, data["kind"]) == ("withdraw", "problem", "unauthorized")


async def test_the_visitors_document_is_whole(site):
    document = (await site.http.get("/openapi-visitor.json")).json()
    assert {each["operationId"] for methods in document["paths"].values() for each in methods.values()} == THEIRS
    assert set(re.findall(r"#/components/schemas/([\w-]+)", str(document))) <= document["components"]["schemas"].keys()


async def test_past_a_limit_a_visitor_is_told_when_to_try_again(site):
    async with beside(site, messages_per_minute=2) as strict:
        own = await visit(strict)
        assert [(await own.send(wait=wait)).status_code for wait in (True, False)] == [200, 202]
        refused = await (await visit(strict, own.id)).send()
        assert (problem(refused), 0 < int(refused.headers["Retry-After"]) <= 60) == ((429, "rate_limited"), True)
        run = {"threadId": own.id, "runId": "r", "messages": [{"id": "u1", "role": "user", "content": "hi"}]}
        assert (await strict.http.post("/v1/ag-ui", json=run, headers=bearing(own.token))).status_code == 429
        assert (await strict.http.post(f"{own.path}/messages", json={"text": "staff"})).json()["number"] == 3

        async with AsyncExitStack() as streams:
            opened = [await streams.enter_async_context(own.stream()) for _ in range(OPEN_STREAMS + 1)]
        assert [each.status_code for each in opened] == [200] * OPEN_STREAMS + [429]
        async with asyncio.timeout(20):  # The server takes a moment to see that they have hung up.
            while (await own.request("GET", "/messages/none/events")).status_code == 429:  # noqa: ASYNC110
                await asyncio.sleep(0.05)


async def test_a_visitors_reads_are_counted(site, monkeypatch):
    monkeypatch.setattr("turnstep.app.server.visitors.limits.READS_PER_MINUTE", 2)
    async with beside(site) as strict:
        own = await visit(strict)
        assert [(await own.request("GET", route)).status_code for route in ("", "/turns", "/events")] == [404, 404, 429]
