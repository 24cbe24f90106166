"""The list of conversations, from a real visibility store."""

import dataclasses
import uuid

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec

from tests.app.server.serving import api_only, problem
from tests.polling import until
from turnstep.testing import call
from turnstep.workflows import ConversationClient, ConversationError

INDEXED = {"search_attributes": True}


class Reversing(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(metadata={"encoding": b"reversed"}, data=each.SerializeToString()[::-1]) for each in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(each.data[::-1]) for each in payloads]


async def listed(office, condition=lambda page: True, **filters):
    """The store is filled in the background, so this waits for it."""

    async def caught_up():
        page = await ConversationClient.list(office.host.client, task_queue=office.queue, **filters)
        return condition(page) and page

    return await until(caught_up)


async def row(office, status, waiting_for):
    def is_so(page):
        return [(each.status, each.waiting_for) for each in page.conversations] == [(status, waiting_for)]

    return (await listed(office, is_so)).conversations[0]


async def test_a_wait_is_listed_with_its_beginning_through_a_codec_and_new_runs(office):
    converter = dataclasses.replace(DataConverter.default, payload_codec=Reversing())
    async with office.open(call("person"), worker_settings=INDEXED, converter=converter, max_turns_per_run=2) as chat:
        await chat.send("A person, please.")
        first = await row(office, "escalated", "person")
        assert (first.id, first.agent, first.topic) == (chat.id, "office", "desk")
        for text in ("Hello?", "Anyone?", "Still here.", "Well?"):
            await chat.send(text)
        assert len(await office.host.runs(chat)) == 3
        await chat.reply_as_person("Here I am.")
        answered = await row(office, "escalated", "user")
        await chat.send("At last.")
        again = await row(office, "escalated", "person")
        assert first.waiting_since < answered.waiting_since < again.waiting_since
        assert first.started_at == again.started_at

        events = [event for run in await office.host.runs(chat) for event in run.events]
        assert sum(event.HasField("workflow_properties_modified_event_attributes") for event in events) == 3
        await chat.hand_back()
        assert (await row(office, "open", None)).waiting_since is None


@pytest.mark.parametrize("approver", ["user", "staff"])
async def test_a_question_is_listed_until_it_is_answered_and_not_while_its_call_runs(office, approver):
    async with office.open(call("pay"), pay={"confirm": True, "approver": approver}, worker_settings=INDEXED) as chat:
        asked = (await chat.send("Pay.")).confirmation
        assert (await row(office, "confirming", approver)).waiting_since == asked.asked_at
        handle = office.host.client.get_workflow_handle(chat.id)
        answer = {"confirmation_id": asked.id, "approved": True}
        await handle.start_update("confirm", answer, wait_for_stage=2)
        await row(office, "open", None)


async def test_filters_and_pages_give_each_conversation_of_the_queue_once(office):
    async with office.open(worker_settings=INDEXED) as chat:
        chats = [chat, *(office.host.conversation() for _ in range(4))]
        for each in chats:
            await each.send("Hi.")
        await chats[1].take_over()
        await chats[2].take_over()
        await office.host.client.get_workflow_handle(chats[2].id).terminate()
        await chats[3].end()
        with pytest.raises(ConversationError):
            await office.host.conversation(topic="nowhere").open()
        await office.host.client.start_workflow("Conversation", id=str(uuid.uuid4()), task_queue="another")

        statuses = ["open", "ended", "ended", "escalated", "open"]
        whole = await listed(office, lambda page: [each.status for each in page.conversations] == statuses)
        assert [each.id for each in whole.conversations] == [each.id for each in reversed(chats)]
        assert [each.waiting_for for each in whole.conversations] == [None, None, None, "person", None]
        assert (whole.next_page, whole.unindexed) == (None, False)

        async def found(**filters):
            ids = {each.id for each in (await listed(office, **filters)).conversations}
            return [number for number, each in enumerate(chats) if each.id in ids]

        assert await found(status="escalated") == [1]
        assert await found(status=["escalated", "ended"], agent="office", topic="desk") == [1, 2, 3]
        for text in ("x' OR TurnstepAgent = 'office", 'x" OR "a" = "a', "office\\", "\\' OR ''='", "%", "é" * 300):
            assert await found(agent=text) == await found(topic=text) == []

        async with api_only(office.host.client, office.queue) as site:
            pages = [(await site.http.get("/v1/conversations?limit=2")).json()]
            while token := pages[-1]["next_page"]:
                pages.append((await site.http.get("/v1/conversations", params={"limit": 2, "page": token})).json())
            assert sorted(each["id"] for page in pages for each in page["conversations"]) == sorted(c.id for c in chats)
            token = pages[0]["next_page"]
            for query in ("page=é", f"page={token[:-3]}", f"page={token}&status=open", "status=lost", "agent=%00"):
                assert problem(await site.http.get(f"/v1/conversations?{query}")) == (422, "invalid")
            several = await site.http.get("/v1/conversations?status=open&status=escalated")
            assert len(several.json()["conversations"]) == 3


async def test_a_name_with_an_apostrophe_is_found_as_it_is_written(temporal):
    client, queue = await Client.connect(temporal), f"o'brien {uuid.uuid4()}"
    await client.start_workflow("Conversation", id=queue, task_queue=queue)

    async def caught_up():
        return (await ConversationClient.list(client, task_queue=queue)).conversations

    assert [each.id for each in await until(caught_up)] == [queue]


async def test_conversations_that_are_not_indexed_are_listed_and_pointed_out(office):
    async with office.open() as chat:
        await chat.take_over()
        assert (await listed(office, lambda page: page.unindexed, status="escalated")).conversations == []
        assert (await row(office, "open", None)).agent is None
        assert not (await office.host.client.get_workflow_handle(chat.id).describe()).raw_info.memo.fields


async def test_a_namespace_without_the_attributes_is_told_how_to_get_them(temporal, queue):
    client = await Client.connect(temporal, namespace=queue)
    request = RegisterNamespaceRequest(namespace=queue, workflow_execution_retention_period={"seconds": 86400})
    await client.workflow_service.register_namespace(request)
    async with api_only(client, queue) as site:

        async def known():
            return (answer := await site.http.get("/v1/conversations")).status_code != 503 and answer

        answer = await until(known)
    assert problem(answer) == (409, "conflict")
    assert "TURNSTEP_SEARCH_ATTRIBUTES=true" in answer.json()["message"]
