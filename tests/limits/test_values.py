"""Whatever is accepted can be read back."""

import pytest
from temporalio.client import WorkflowFailureError, WorkflowUpdateFailedError

from tests.limits.depot import depot, nested
from turnstep.schemas import ActionEvent, ConversationStart, limits
from turnstep.workflows import Conversation, ConversationError

DEEPEST = nested(limits.VALUE_NESTING)


@pytest.fixture
async def host(temporal, queue):
    async with depot(temporal, queue, max_turns_per_run=1) as host:
        yield host


async def test_the_deepest_value_crosses_runs_and_a_script_cannot_deepen_it(host):
    chat = host.conversation(variables={"data": DEEPEST})
    assert "nested past the limit of 180" in (await chat.send("store")).error
    await chat.set_variables({"growing": True})
    assert 'line 38: variable "data" is nested past the limit' in (await chat.send("hello")).error
    await chat.set_variables({"growing": False})
    turn = await chat.send("hello")
    assert (turn.reply, turn.variables["data"]) == ("Hello.", DEEPEST)
    assert len((await chat.transcript()).turns) == 3


async def test_the_client_refuses_what_could_not_be_read_back(host):
    for value in ([DEEPEST], nested(300), float("nan"), [float("inf")], 10**5000, "\ud83d", object()):
        for request in (
            host.conversation().set_variables({"data": value}),
            host.conversation(variables={"data": value}).open(),
        ):
            with pytest.raises(
                ConversationError, match=r"nested past the limit|cannot be sent as JSON|finite number"
            ) as raised:
                await request
            assert raised.value.kind == "invalid"
    for depth in (195, 300):
        with pytest.raises(ConversationError, match="nested past the limit"):
            await host.conversation(history=[ActionEvent(module_id="m", action_id="a", result=nested(depth))]).open()


async def test_the_workflow_refuses_it_from_any_other_client(host):
    await (chat := host.conversation()).open()
    with pytest.raises(WorkflowUpdateFailedError) as refused:
        await host.client.get_workflow_handle(chat.id).execute_update("set_variables", {"data": [DEEPEST]})
    start = ConversationStart(agent="depot", variables={"data": [DEEPEST]})
    with pytest.raises(WorkflowFailureError) as failed:
        await host.client.execute_workflow(Conversation.run, start, id=f"{chat.id}-2", task_queue=host.queue)
    assert all("nested past the limit" in each.value.cause.message for each in (refused, failed))
