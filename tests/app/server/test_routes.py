import asyncio
import threading
from urllib.parse import quote

import pytest
from temporalio.api.enums.v1 import EventType

from tests.app.server.serving import UI_URL, api_only, events, problem, served
from turnstep.app.server.bodies import Agents
from turnstep.testing import call, delayed, say


def send(site, path, text="hi", key=None, wait=True, **body):
    headers = {"Idempotency-Key": key} if key else {}
    return site.http.post(f"{path}/messages", params={"wait": wait}, json={"text": text, **body}, headers=headers)


def workflow_of(site, path):
    return site.gateway.connection.client.get_workflow_handle(path.rpartition("/")[2])


async def test_the_first_message_starts_a_conversation_and_gets_its_turn(site, path):
    turn = (await send(site, path, start={"variables": {"receipt": "r1"}})).json()
    assert (turn["number"], turn["replies"], turn["variables"]["receipt"]) == (1, ["re hi"], "r1")
    assert turn["trace"][1]["withheld"] == {"close_account": "available when @variables.verified"}
    state = (await site.http.get(path)).json()
    assert (state["status"], state["turns"]) == ("open", 1)
    assert state["link"] == f"{UI_URL}/namespaces/default/workflows/{state['id']}"


async def test_starting_twice_changes_nothing(site, path):
    first = await site.http.put(path)
    again = await site.http.put(path, json={"variables": {"receipt": "late"}})
    assert (first.status_code, again.status_code, first.json()["welcome"]) == (201, 200, "Hello.")
    assert again.json() == first.json()
    assert problem(await site.http.put(path, json={"agent": "other"})) == (409, "conflict")


async def test_a_start_that_is_refused_leaves_its_id_free(site, path):
    refused = await site.http.put(path, json={"agent": "bnak"})
    assert problem(refused) == (422, "invalid")
    assert 'did you mean "bank"' in refused.json()["message"]
    assert problem(await site.http.get(path)) == (404, "not_found")
    assert (await send(site, path)).json()["number"] == 1


async def test_without_a_default_the_request_names_the_agent(temporal, queue, path):
    async with served(temporal, queue, agents=Agents(names=["bank", "shop"], default=None)) as site:
        assert "name an agent (bank, shop)" in (await send(site, path)).json()["message"]
        assert (await send(site, path, start={"agent": "bank"})).json()["number"] == 1
        assert (await send(site, path)).json()["number"] == 2


async def test_a_key_is_answered_once_whichever_replica_gets_it(site, queue, path):
    async with api_only(site.gateway.connection.client, queue) as replica:
        answers = await asyncio.gather(*(send(server, path, key="k1") for server in [site, replica] * 3))
    assert [answer.json()["number"] for answer in answers] == [1] * 6
    assert len(site.model.requests) == 1
    assert problem(await send(site, path, "something else", key="k1")) == (409, "conflict")


@pytest.mark.parametrize("odd", ["a/b/turns", "50% off?#&", "%2F", "é 日本 😀", "<b>'\"", "a+b"])
async def test_ids_keep_their_characters(site, queue, odd):
    path, key = f"/v1/conversations/{quote(queue + odd, safe='')}", odd.encode("ascii", "replace").decode()
    await send(site, path, key=key)
    assert (await site.http.get(path)).json()["id"] == queue + odd
    assert (await site.http.get(f"{path}/messages/{quote(key, safe='')}")).json()["message_id"] == key


async def test_a_sender_can_take_a_handle_and_follow_the_turn(site, path):
    release = threading.Event()
    site.model._function = lambda _: release.wait(60) and say("done")
    accepted = await send(site, path, wait=False)
    message = f"{path}/messages/{accepted.json()['message_id']}"
    assert accepted.status_code == (await site.http.get(message)).status_code == 202

    seen = []
    async with site.http.stream("GET", f"{message}/events") as response:
        async for name, data in events(response):
            seen.append((name, data.get("doing") or data.get("replies")))
            if data.get("doing"):
                release.set()
    assert seen[-2:] == [("progress", "Choosing in desk"), ("turn", ["done"])]
    assert (await site.http.get(message)).json()["replies"] == ["done"]
    assert problem(await site.http.get(f"{path}/messages/unknown/events")) == (404, "not_found")


async def test_a_lean_turn_is_whole_when_it_is_asked_for_by_its_message(temporal, queue, path):
    async with served(temporal, queue, settings={"lean": True}) as site:
        sent = [(await send(site, path, "the same", key=key)).json() for key in "ab"]
        assert [(await site.http.get(f"{path}/messages/{key}")).json() for key in "ab"] == sent
        async with site.http.stream("GET", f"{path}/messages/b/events") as response:
            assert [each async for each in events(response)] == [("turn", sent[1])]


async def test_a_follower_gets_each_turn_once_across_runs_until_the_end(temporal, queue, path):
    async with served(temporal, queue, settings={"max_turns_per_run": 2}) as site:
        for key in "ab":
            await send(site, path, key, key=key)
        replies = []
        async with site.http.stream("GET", f"{path}/events?after=0", headers={"Last-Event-ID": "1"}) as response:
            async for name, data in events(response):
                if name == "turn":
                    replies += data["replies"]
                    await (
                        send(site, path, "xyz"[len(replies) - 1]) if len(replies) < 4 else site.http.post(f"{path}/end")
                    )
        assert replies == ["re b", "re x", "re y", "re z"]
        assert (name, data["status"]) == ("state", "ended")

        assert (await site.http.get(f"{path}/messages/a")).json()["number"] == 1
        page = (await site.http.get(f"{path}/turns?last=2&before=5")).json()
        assert [turn["number"] for turn in page["turns"]] == [3, 4]
        assert (await site.http.get(f"{path}/turns/3")).json() == page["turns"][0]
        assert problem(await site.http.get(f"{path}/turns/6")) == (404, "not_found")


async def test_a_message_that_the_end_overtakes_says_so(site, path):
    site.model.script(delayed(60, say("never")))
    for key in ("running", "queued"):
        await send(site, path, key=key, wait=False)
    async with site.http.stream("GET", f"{path}/messages/queued/events") as response:
        assert (await site.http.post(f"{path}/end")).status_code == 204
        assert [(name, data["kind"]) async for name, data in events(response)] == [("problem", "ended")]
    assert problem(await send(site, path)) == (410, "ended")
    assert (await site.http.post(f"{path}/end")).status_code == 204


async def test_a_terminated_conversation_reads_as_ended(site, path):
    await send(site, path)
    await workflow_of(site, path).terminate()
    assert (await site.http.get(path)).json()["status"] == "ended"
    assert problem(await send(site, path)) == (410, "ended")


async def test_a_confirmation_runs_its_call_once(site, path):
    site.model.script(call("pay", payee="acct_1"), say("Paid."))
    confirmation = f"{path}/confirmations/{(await send(site, path)).json()['confirmation']['id']}"
    first, again = [(await site.http.post(confirmation, json={"approved": True})).json() for _ in range(2)]
    assert first == again
    assert first["variables"]["receipt"] == "paid acct_1"
    assert problem(await site.http.post(confirmation, json={"approved": False})) == (409, "conflict")
    assert problem(await site.http.post(confirmation, json={"approved": "no"})) == (422, "invalid")


async def test_a_person_answers_only_between_escalation_and_hand_back(site, path):
    await site.http.put(path)
    assert problem(await site.http.post(f"{path}/replies", json={"text": "early"})) == (409, "conflict")
    site.model.script(call("person"))
    assert (await send(site, path)).json()["status"] == "escalated"
    reply = (await site.http.post(f"{path}/replies", json={"text": "I am here."})).json()
    assert (reply["by_person"], reply["replies"]) == (True, ["I am here."])
    assert (await site.http.post(f"{path}/hand-back")).json()["status"] == "open"
    assert (await site.http.post(f"{path}/upgrade")).json()["turns"] == 2


async def test_variables_are_written_all_or_none(site, path):
    await site.http.put(path)
    refused = await site.http.patch(path, json={"variables": {"receipt": "r", "verifed": True}})
    assert problem(refused) == (422, "invalid")
    written = await site.http.patch(path, json={"variables": {"verified": True}})
    assert written.json()["variables"] == {"receipt": "", "verified": True, "notes": {}}


@pytest.mark.parametrize("same", ["queue", "name"])
async def test_no_route_reaches_another_workflow(site, queue, path, same):
    name, task_queue = ("Payroll", queue) if same == "queue" else ("Conversation", f"{queue}-other")
    other = await site.gateway.connection.client.start_workflow(
        name, id=workflow_of(site, path).id, task_queue=task_queue
    )
    bodies = {"send_message": {"text": "hi"}, "reply_as_person": {"text": "hi"}, "confirm": {"approved": True}}
    bodies["set_variables"] = {"variables": {}}
    answers = {}
    for template, operations in (await site.http.get("/openapi.json")).json()["paths"].items():
        if "{conversation_id}" in template:
            url = template.format(conversation_id=other.id, message_id="m", confirmation_id="c", number=1)
            for method, operation in operations.items():
                body = bodies.get(operation["operationId"])
                answers[operation["operationId"]] = problem(await site.http.request(method, url, json=body))
    assert answers.pop("start_conversation") == answers.pop("send_message") == (409, "conflict")
    assert set(answers.values()) == {(404, "not_found")}
    history = {EventType.Name(event.event_type) async for event in other.fetch_history_events()}
    assert not [kind for kind in history if "SIGNAL" in kind or "UPDATE" in kind]
    await other.terminate()


async def test_bad_bodies_get_a_typed_error_and_start_nothing(site, path):
    deep = '{"a":' * 100 + "1" + "}" * 100
    cases = {
        b"{": (400, "malformed"),
        b'{"text": "\xff"}': (400, "malformed"),
        b"[" * 100_000: (400, "malformed"),
        b"": (422, "invalid"),
        b'{"txt": "hi"}': (422, "invalid"),
        b'{"text": " \\n"}': (422, "invalid"),
        b'{"text": "\\ud800"}': (422, "invalid"),
        b'{"text": "hi", "\\ud800": 1}': (422, "invalid"),
        b'{"text": "%s"}' % (b"x" * 32_001): (422, "invalid"),
        b'{"text": "hi", "start": {"variables": {"notes": {"n": NaN}}}}': (422, "invalid"),
        b'{"text": "hi", "start": {"variables": {"receipt": "\\ud800"}}}': (422, "invalid"),
        b'{"text": "hi", "start": {"variables": {"notes": %s}}}' % deep.encode(): (422, "invalid"),
    }
    for body, expected in cases.items():
        answer = await site.http.post(f"{path}/messages", content=body, headers={"Content-Type": "application/json"})
        assert problem(answer) == expected, body[:80]
        assert problem(await site.http.get(path)) == (404, "not_found"), body[:80]
    assert problem(await site.http.post(f"{path}/messages", data={"text": "hi"})) == (400, "malformed")
    assert problem(await site.http.get("/v1/conversations/%FF")) == (422, "invalid")
    assert problem(await site.http.delete(path)) == (405, "method_not_allowed")
    assert problem(await site.http.get("/docs")) == (404, "not_found")


async def test_a_message_names_its_question_and_an_answer_its_actor(site, path):
    site.model.script(call("pay", payee="a"), call("pay", payee="b"), say("Paid."))
    await site.http.post(f"{path}/messages", json={"text": "Pay"})
    asked = (await site.http.post(f"{path}/messages", json={"text": "yes", "answers": "another"})).json()
    route = f"{path}/confirmations/{asked['confirmation']['id']}"
    done = (await site.http.post(route, json={"approved": True, "actor": "desk-7"})).json()
    assert (asked["trace"][0]["consent"]["outcome"], done["variables"]["receipt"]) == ("withdrawn", "paid b")
    assert {key: done["trace"][0]["consent"][key] for key in ("by", "actor")} == {"by": "staff", "actor": "desk-7"}


async def test_a_start_carries_a_context(site, path):
    refused = await send(site, path, start={"context": {"tenant": "x" * 20_000}})
    assert "the context takes 20013 bytes" in refused.text
    assert (await send(site, path, start={"context": {"tenant": "acme"}})).status_code == 200


async def test_attachments_reach_the_transcript_and_belong_to_their_key(site, path):
    photo = {"url": "https://files.example/a.png?sig=1&b=%20", "media_type": "image/png"}
    site.model.script(say("A box."))
    turn = (await send(site, path, key="k1", attachments=[photo])).json()
    assert (turn["attachments"], turn["replies"]) == ([photo], ["A box."])
    assert (await site.http.get(f"{path}/turns")).json()["turns"] == [turn]
    assert (await send(site, path, key="k1", attachments=[photo])).json() == turn
    other = photo | {"media_type": "image/gif"}
    assert problem(await send(site, path, key="k1", attachments=[other])) == (409, "conflict")
    schemas = (await site.http.get("/openapi.json")).json()["components"]["schemas"]
    assert all("attachments" in schemas[name]["properties"] for name in ("Message", "TurnResult"))


async def test_a_message_with_a_bad_attachment_or_nothing_at_all_starts_nothing(site, path):
    photo = {"url": "https://files.example/a.png", "media_type": "image/png"}
    for attachments in ([], [photo] * 11, [photo | {"url": "data:image/png;base64,AA"}], [{"url": photo["url"]}]):
        assert problem(await send(site, path, " ", attachments=attachments)) == (422, "invalid")
    assert problem(await site.http.get(path)) == (404, "not_found")
