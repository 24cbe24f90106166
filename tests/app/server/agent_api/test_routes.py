import asyncio
import logging

from agentforce_probe import agent_api as probe

from tests.app.server.agent_api.shop import RAN, SHELF, beside, refused, said, variables
from tests.app.server.visitors.bank import TOKEN
from turnstep.testing import call, cut, raw, say, slowly


async def test_the_public_client_agentforce_probe_holds_a_conversation(site, client, monkeypatch):
    def talk():
        minted = probe.mint_token(site.url, "key", TOKEN)
        session = probe.AgentApiSession(minted["api_instance_url"], minted["token"], "Shop", site.url)
        client.id = session.start()
        answers = [session.send(text) for text in ("hi", "pay", "Yes, please!")]
        session.close()
        return [(each["response"], each["topic"], each["invokedActions"]) for each in answers]

    monkeypatch.setenv("no_proxy", "*")
    site.model.script(say("Hi."), call("pay", payee="Bo"), say("Paid."))
    assert await asyncio.to_thread(talk) == [("Hi.", "desk", []), ("Pay it?", "desk", []), ("Paid.", "desk", ["pay"])]
    assert (RAN, (await client.staff())["status"]) == (["Bo"], "ended")


async def test_a_start_is_repeated_on_any_replica_until_the_session_ends(site, client):
    body = {"externalSessionKey": site.url, "variables": variables({"$Context.customer": "Ada"})}
    async with beside(site) as other:
        first, again = await asyncio.gather(client.start(**body), client.start(site=other, **body))
    assert said(first) == [("Inform", "Hello Ada.")]
    assert [first.json()[key] == again.json()[key] for key in ("sessionId", "messages")] == [True, True]
    for _ in range(2):
        [ended] = (await client.request("DELETE", f"/sessions/{client.id}")).json()["messages"]
        assert (ended["type"], ended["reason"]) == ("SessionEnded", "ClientRequest")
    assert refused(await client.send()) == (404, "the session has ended; start another")
    assert "use a new key" in refused(await client.start(**body))[1]
    another = await client.start(**body | {"variables": variables({"$Context.customer": "Bo"})})
    assert said(another) == [("Inform", "Hello Bo.")]


async def test_a_repeated_message_takes_one_turn_and_writes_its_variables_once(site, session):
    SHELF["open"] = asyncio.Event()
    site.model.script(call("look"), say("Found."))
    message = {"sequenceId": 2**63 - 1, "variables": variables({"receipt": "sent"})}
    async with beside(site) as other:
        first = asyncio.create_task(session.send(**message))
        while not RAN:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        during = session.stream(**message)
        await anext(during)
        SHELF["open"].set()
        assert [part for name, part in await rest(during) if name == "INFORM"] == (await first).json()["messages"]
        for _ in range(4):  # and so into another run
            await session.send()
        later = await session.send(site=other, **message)
    assert later.json()["messages"] == (await first).json()["messages"]
    assert later.json()["_links"]["session"]["href"].endswith("/agents/Shop/sessions")
    state = await session.staff()
    assert (RAN, state["turns"], state["variables"]["receipt"]) == (["look"], 5, "looked")
    assert "was used for another message" in refused(await session.send("other", **message))[1]


async def test_the_replies_of_a_turn_are_one_message_and_its_chunks_add_up_to_it(site, session):
    site.model.script(call("survey"), slowly(say("Thank you for that."), 0.2), say("Have a coupon."))
    *parts, (name, whole), (last, _) = await rest(session.stream())
    assert (name, last, whole["topic"]) == ("INFORM", "END_OF_TURN", "offer")
    assert on_show(parts) == whole["message"] == "Thank you for that.\n\nHave a coupon."


async def test_a_stream_shows_progress_and_voids_a_draft_that_was_not_the_reply(site, session):
    SHELF["open"] = asyncio.Event()
    site.model.script(call("look"), slowly(cut(say("Not this reply, which breaks off."), after=20), 1), say("This."))
    parts = []
    async for name, part in session.stream():
        parts.append((name, part))
        if part.get("message") == "Running to the shelf":
            SHELF["open"].set()
    names = [name for name, _ in parts]
    assert names.index("TEXT_CHUNK") < names.index("VALIDATION_FAILURE_CHUNK") < names.index("INFORM")
    assert on_show(parts) == "This."
    progress = {part["message"] for name, part in parts if name == "PROGRESS_INDICATOR"}
    assert progress == {"Running to the shelf", "Working on it"}


async def test_a_stream_that_fails_says_so_and_ends_its_turn(site, session):
    site.model.script(slowly(say("A reply that is never finished. " * 4), 20))
    async with beside(site) as session.site:
        stream = session.stream()
        parts = [await anext(each async for each in stream if each[0] == "TEXT_CHUNK")]
        session.site.gateway.stopping.set()
        parts += await rest(stream)
    session.site = site
    await session.staff("POST", "/end")
    assert [name for name, _ in parts[-2:]] == ["ERROR", "END_OF_TURN"]
    assert (parts[-2][1]["httpStatus"], on_show(parts)) == (503, "")


async def test_a_failed_turn_is_a_failure_without_its_cause(site, session):
    site.model.script(raw(400, {"error": {"message": "SECRET error", "code": "content_filter"}}))
    response = await session.send()
    assert said(response) == [("Failure", "That broke.")]
    assert (response.json()["messages"][0]["errors"], "SECRET" in response.text) == (["That broke."], False)
    assert said(await session.send()) == [("Inform", "re hi")]


async def test_an_agent_that_ends_the_session_says_so_also_to_a_repeat(site, session):
    site.model.script(call("goodbye"))
    first, again = [await session.send(sequenceId=1) for _ in range(2)]
    assert (said(first)[-1], first.json()) == (("SessionEnded", ""), again.json())
    assert (await session.send(sequenceId=2)).json()["error"] == "NotFoundException"


async def test_an_escalated_session_brings_what_staff_said_with_the_next_answer(site, session):
    site.model.script(call("person"))
    assert said(await session.send())[-1] == ("Escalate", "")
    asked = len(site.model.requests)
    assert said(await session.send("anyone?")) == [("Escalate", "")]
    await session.staff("POST", "/replies", text="I am here.")
    for _ in range(2):
        assert said(await session.send("good", sequenceId=3)) == [("Inform", "I am here."), ("Escalate", "")]
    assert len(site.model.requests) == asked
    await session.staff("POST", "/replies", text="Back to the agent.")
    await session.staff("POST", "/hand-back")
    assert on_show(await rest(session.stream(sequenceId=4))) == "Back to the agent.\n\nre hi"
    assert said(await session.send(sequenceId=5)) == [("Inform", "re hi")]


async def test_feedback_is_logged_without_its_text(session, caplog):
    [message] = (await session.send()).json()["messages"]
    body = {"feedbackId": message["feedbackId"], "feedback": "BAD", "text": "SECRET"}
    with caplog.at_level(logging.INFO, "turnstep.feedback"):
        assert (await session.request("POST", f"/sessions/{session.id}/feedback", json=body)).status_code == 201
    assert caplog.messages == [f"Feedback on turn 1 of conversation {session.id}: BAD"]


async def test_a_refusal_has_that_apis_body(session):
    messages = f"/sessions/{session.id}/messages"
    answers = [
        (400, "Shop", await session.start("0Xx000000000001")),
        (400, "blank", await session.send(" ")),
        (400, "sequenceId", await session.send(sequenceId="first")),
        (400, "'Cancel'", await session.send(type="TransferFailed")),
        (400, "text", await session.request("POST", messages, json=session.body("x" * 200_000))),
        (400, "blank", await session.request("POST", f"{messages}/stream", json=session.body(""))),
        (400, "JSON", await session.request("POST", messages, content=b"{")),
        (404, "session", await session.request("POST", "/sessions/1/messages/stream", json=session.body())),
        (404, "route", await session.request("GET", "/other")),
        (405, "method", await session.request("GET", messages)),
        (413, "limit", await session.request("POST", messages, content=b" " * 2**20 + b"{}")),
    ]
    for status, cause, response in answers:
        body = response.json()
        assert body.keys() == {"status", "path", "requestId", "error", "message", "timestamp", "expected"}
        assert (response.status_code, body["status"], body["path"]) == (status, status, response.url.path)
        assert cause in body["message"]
    assert (await session.staff())["turns"] == 0


async def rest(stream):
    return [each async for each in stream]


def on_show(parts):
    text = ""
    for name, part in parts:
        text = "" if name == "VALIDATION_FAILURE_CHUNK" else text + part["message"] if name == "TEXT_CHUNK" else text
    return text
