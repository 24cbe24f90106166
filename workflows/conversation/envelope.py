"""Which question a message answers, and when it was sent, travel in a header of its update.

A worker of the first release refuses a message with a key that it does not know, but skips a header.
"""

# ruff: noqa: A002 - the SDK names these arguments `input` and `next`

from typing import Any

from pydantic_core import from_json
from temporalio import client, worker
from temporalio.api.common.v1 import Payload

from turnstep.schemas.conversation import Message
from turnstep.workflows.conversation import repeats

HEADER = "turnstep-message"
# No codec encodes a header, and no worker may skip these.
_CONTENT = {"text", "attachments"}


def sealing(plain: client.Client) -> client.Client:
    """A client on the same connection, which moves all of a message but its content to the header."""
    config = plain.config(active_config=True)
    config["plugins"], config["interceptors"] = [], [_Sealing(), *config["interceptors"]]
    return client.Client(**config)


class _Sealing(client.Interceptor):
    def intercept_client(self, next: client.OutboundInterceptor) -> client.OutboundInterceptor:
        return _Sender(next)


class _Sender(client.OutboundInterceptor):
    async def start_workflow_update(self, input: client.StartWorkflowUpdateInput) -> client.WorkflowUpdateHandle[Any]:
        _seal(input)
        return await super().start_workflow_update(input)

    async def start_update_with_start_workflow(
        self, input: client.StartWorkflowUpdateWithStartInput
    ) -> client.WorkflowUpdateHandle[Any]:
        _seal(input.update_workflow_input)
        return await super().start_update_with_start_workflow(input)


def _seal(update: client.StartWorkflowUpdateInput | client.UpdateWithStartUpdateWorkflowInput) -> None:
    match update.args:
        case [Message() as message] if message.sent_at:  # Only a user's message has that.
            data = message.model_dump_json(exclude=_CONTENT).encode()
            update.headers = {**update.headers, HEADER: Payload(metadata={"encoding": b"json/plain"}, data=data)}
            update.headers = {**update.headers, repeats.HEADER: Payload()}
            update.args = [Message(text=message.text, attachments=message.attachments)]


class OpeningEnvelopes(worker.Interceptor):
    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _Receiver


class _Receiver(worker.WorkflowInboundInterceptor):
    async def handle_update_handler(self, input: worker.HandleUpdateInput) -> Any:
        match input.args:
            case [Message() as message] if header := input.headers.get(HEADER):
                content = {name: getattr(message, name) for name in _CONTENT}
                input.args = [Message.model_validate(from_json(header.data) | content, extra="ignore")]
        return await super().handle_update_handler(input)
