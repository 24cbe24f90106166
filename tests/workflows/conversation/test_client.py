import asyncio
import gc
from contextlib import closing, suppress
from datetime import timedelta

import pytest
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import (
    PollWorkflowTaskQueueRequest,
    ResetStickyTaskQueueRequest,
    RespondWorkflowTaskCompletedRequest,
)
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.service import RetryConfig, RPCError

from tests.hosting import hosting
from turnstep.schemas import Action, Agent, Topic
from turnstep.schemas.conversation import ConversationStart
from turnstep.steps import action
from turnstep.testing import call, say
from turnstep.workflows import Conversation, ConversationClient
from turnstep.workflows.conversation import delivery

AGENT = Agent(name="desk", start="desk", topics=[Topic(name="desk", actions=[Action(name="pay")])])


class Relay:
    """The network between a sender and Temporal."""

    def __init__(self, temporal):
        self.target, self.writers, self.connections = temporal.split(":"), [], []

    async def client(self, **options):
        """The SDK's own retries are spent, as they are after ten seconds of waiting for a turn."""
        self.server = await asyncio.start_server(self.connect, "127.0.0.1")
        address = f"127.0.0.1:{self.server.sockets[0].getsockname()[1]}"
        return await Client.connect(
            address, data_converter=pydantic_data_converter, retry_config=RetryConfig(max_retries=1), **options
        )

    async def connect(self, reader, writer):
        self.connections.append(asyncio.current_task())
        upstream_reader, upstream_writer = await asyncio.open_connection(*self.target)
        self.writers += [writer, upstream_writer]
        await asyncio.gather(self.copy(reader, upstream_writer), self.copy(upstream_reader, writer))

    async def copy(self, reader, writer):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)

    def cut(self):
        for writer in self.writers:
            writer.transport.abort()

    def close(self):
        self.server.close()
        self.cut()


@pytest.fixture
async def relay(temporal):
    with closing(Relay(temporal)) as relay:
        yield relay
    await asyncio.gather(*relay.connections)


async def test_a_message_whose_connection_breaks_still_gets_its_one_turn(temporal, queue, relay, caplog):
    @action
    async def pay() -> str:
        """Pay."""
        relay.cut()
        return "paid"

    async with hosting(temporal, queue, AGENT, [call("pay"), say("Paid.")], actions=[pay]):
        conversation = ConversationClient(await relay.client(), queue, agent="desk", task_queue=queue)
        turn = await conversation.send("Pay")
        assert (turn.number, turn.reply, (await conversation.state()).turns) == (1, "Paid.", 1)
    gc.collect()
    assert "transport error" not in caplog.text


async def test_a_message_waits_out_two_workers_that_died_holding_the_workflow(temporal, queue):
    client = await Client.connect(temporal, data_converter=pydantic_data_converter)
    handle = await client.start_workflow(
        Conversation.run, ConversationStart(agent="desk"), id=queue, task_queue=queue, task_timeout=timedelta(seconds=1)
    )
    take = PollWorkflowTaskQueueRequest(namespace=client.namespace, task_queue=TaskQueue(name=queue))
    for _ in range(2):
        await client.workflow_service.poll_workflow_task_queue(take)
    while (await handle.describe()).raw_description.pending_workflow_task.attempt < 3:  # noqa: ASYNC110
        await asyncio.sleep(0.05)

    turn = asyncio.create_task(ConversationClient(client, queue).send("Hello"))
    await asyncio.wait([turn], timeout=0.1)  # time for Temporal to refuse it
    async with hosting(temporal, queue, AGENT, [say("Hello.")]):
        assert (await turn).reply == "Hello."


async def test_a_message_that_a_worker_took_and_overlooked_is_offered_again(temporal, queue):
    async with hosting(temporal, queue, AGENT) as host:
        await host.conversation(queue).open()
    service, namespace = host.client.workflow_service, host.client.namespace
    await service.reset_sticky_task_queue(
        ResetStickyTaskQueueRequest(namespace=namespace, execution={"workflow_id": queue})
    )
    turn = asyncio.create_task(ConversationClient(host.client, queue).send("Hello"))
    take = PollWorkflowTaskQueueRequest(namespace=namespace, task_queue=TaskQueue(name=queue))
    task = await service.poll_workflow_task_queue(take)
    assert task.messages
    done = RespondWorkflowTaskCompletedRequest(namespace=namespace, task_token=task.task_token)
    await service.respond_workflow_task_completed(done)
    async with hosting(temporal, queue, AGENT, [say("Hello.")]):
        assert (await turn).reply == "Hello."


async def test_a_sender_can_time_out_while_no_worker_answers(relay, queue):
    conversation = ConversationClient(await relay.client(), queue, agent="desk", task_queue=queue)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(conversation.send("Pay"), 0.1)


async def test_an_outage_that_lasts_is_reported(relay, queue, monkeypatch):
    monkeypatch.setattr(delivery, "_PAUSE_SECONDS", (0, 0))
    conversation = ConversationClient(await relay.client(), queue)
    relay.close()
    with pytest.raises(RPCError):
        await conversation.send("Pay")
