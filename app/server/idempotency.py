"""Sending a message under a key. Temporal takes a repeated key for the first request again, whatever it now says."""

from collections.abc import AsyncIterator

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import Client

from turnstep.app.server.bodies import Said
from turnstep.app.server.gateway import Gateway
from turnstep.app.server.problems import Refused
from turnstep.schemas.conversation import Message, TurnResult
from turnstep.workflows import ConversationClient

_EVENTS_PER_PAGE = 50


async def send(gateway: Gateway, conversation: ConversationClient, said: Said, key: str | None) -> TurnResult:
    """The message's turn."""
    sending = conversation.send(said.text, attachments=said.attachments, message_id=key, answers=said.answers)
    turn = await gateway.change(sending)
    refuse_unless((turn.message, turn.attachments) == (said.text, said.attachments))
    return turn


async def submit(gateway: Gateway, conversation: ConversationClient, said: Said, key: str | None) -> str:
    """The message's id, once it is accepted. By then, whichever request won the key is in history."""
    sending = conversation.submit(said.text, attachments=said.attachments, message_id=key, answers=said.answers)
    pending = await gateway.change(sending)
    if key:
        first = await gateway.read(_accepted(gateway.connection.client, conversation.id, key), needs_worker=False)
        refuse_unless(first is not None and (first.text, first.attachments) == (said.text, said.attachments))
    return pending.message_id


def refuse_unless(same: bool) -> None:
    if not same:
        message = "this Idempotency-Key was used with another text or other attachments; use a new key"
        raise Refused("conflict", message, public=True)


async def _accepted(client: Client, conversation_id: str, key: str) -> Message | None:
    """The message that has this key, or None if a request of another kind has it."""
    async for event in _newest_first(client, conversation_id):
        request = event.workflow_execution_update_accepted_event_attributes.accepted_request
        if event.HasField("workflow_execution_update_admitted_event_attributes"):  # A reset has applied it again.
            request = event.workflow_execution_update_admitted_event_attributes.request
        if request.meta.update_id == key:
            if request.input.name != "send":
                return None
            message: Message = (await client.data_converter.decode(request.input.args.payloads, [Message]))[0]
            return message
    raise Refused("unavailable", "the message was accepted, but Temporal does not show it yet; repeat it")


async def _newest_first(client: Client, conversation_id: str) -> AsyncIterator[HistoryEvent]:
    # The run is named, since the conversation may continue as new between two pages.
    run_id = (await client.get_workflow_handle(conversation_id).describe()).run_id
    page_token = b""
    while run_id:
        request = GetWorkflowExecutionHistoryReverseRequest(
            namespace=client.namespace,
            execution=WorkflowExecution(workflow_id=conversation_id, run_id=run_id),
            maximum_page_size=_EVENTS_PER_PAGE,
            next_page_token=page_token,
        )
        page = await client.workflow_service.get_workflow_execution_history_reverse(request, retry=True)
        page_token = page.next_page_token
        for event in page.history.events:
            yield event
            if event.HasField("workflow_execution_started_event_attributes"):
                run_id, page_token = event.workflow_execution_started_event_attributes.continued_execution_run_id, b""
                break
        else:
            if not page_token:
                return
