"""Talking to a conversation from outside a workflow."""

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from temporalio.client import Client, WorkflowQueryFailedError

from turnstep.schemas import limits
from turnstep.schemas.conversation import (
    Answer,
    ConversationStart,
    ConversationState,
    Message,
    Progress,
    Standing,
    Status,
    Transcript,
    TurnResult,
)
from turnstep.schemas.events import Attachment, Event
from turnstep.schemas.frozen import Json, unreadable
from turnstep.schemas.listing import ConversationPage
from turnstep.schemas.window import window
from turnstep.workflows.conversation.delivery import Delivery
from turnstep.workflows.conversation.errors import ConversationError
from turnstep.workflows.conversation.listing import list_conversations
from turnstep.workflows.conversation.streaming import streamed
from turnstep.workflows.conversation.transcript import read_transcript
from turnstep.workflows.conversation.workflow import Conversation
from turnstep.workflows.drafts import DraftEvent
from turnstep.workflows.turn.variables import why_not_values


@dataclass(frozen=True)
class PendingTurn:
    """A message that the conversation has accepted, and will answer whether or not anyone waits."""

    message_id: str
    result: Callable[[], Awaitable[TurnResult]] = field(repr=False)


class ConversationClient:
    """One conversation, whose id is its workflow's id.

    With an `agent`, the first `open`, `send` or `submit` starts the conversation if it does not exist, from
    `variables`, `history`, `topic` and `context`. Without one, it must exist already.

    `context` holds values for the actions alone, such as a tenant. No model sees them. Wherever a method takes an
    `actor`, it names the member of staff, for the record.
    """

    def __init__(
        self,
        client: Client,
        conversation_id: str,
        *,
        agent: str | None = None,
        task_queue: str = "turnstep",
        variables: Json | None = None,
        history: Sequence[Event] = (),
        topic: str | None = None,
        context: Json | None = None,
    ) -> None:
        self.id, self._client, start = conversation_id, client, None
        if agent:
            # What cannot be written has no size, and the first request refuses it.
            recent = list(history) if any(map(unreadable, history)) else window(history)
            start = ConversationStart(
                agent=agent, variables=variables or {}, history=recent, topic=topic, context=context or {}
            )
        self._delivery = Delivery(client, conversation_id, task_queue, start)

    async def open(self) -> ConversationState:
        """Start without a message, to get the welcome."""
        return await self.set_variables({})

    async def send(
        self,
        text: str,
        *,
        message_id: str | None = None,
        answers: str | None = None,
        attachments: Sequence[Attachment] = (),
    ) -> TurnResult:
        """Send a message and wait for its turn. A repeated `message_id` gets the earlier result.

        `answers` is the id of the question that the user had before them, or "" if there was none. Unset, the message
        can answer only a question that was asked before this call. With `attachments`, the text may be empty.
        """
        return await self._delivery.update("send", [self._message(text, answers, attachments)], TurnResult, message_id)

    def stream(
        self,
        text: str,
        *,
        message_id: str | None = None,
        answers: str | None = None,
        attachments: Sequence[Attachment] = (),
    ) -> AsyncIterator[DraftEvent | TurnResult]:
        """As `send`, but give the drafts of the replies while they are written, and the turn last."""
        chosen, message = message_id or str(uuid.uuid4()), self._message(text, answers, attachments)
        return streamed(
            self._client, self.id, chosen, lambda: self._delivery.update("send", [message], TurnResult, chosen)
        )

    async def submit(
        self,
        text: str,
        *,
        message_id: str | None = None,
        answers: str | None = None,
        attachments: Sequence[Attachment] = (),
    ) -> PendingTurn:
        """Send a message, and return once it is accepted."""
        chosen, message = message_id or str(uuid.uuid4()), self._message(text, answers, attachments)
        await self._delivery.update("send", [message], TurnResult, chosen, wait=False)
        return PendingTurn(chosen, lambda: self._delivery.persist("send", [message], TurnResult, chosen, wait=True))

    async def confirm(self, confirmation_id: str, *, approved: bool = True, actor: str | None = None) -> TurnResult:
        """Answer a confirmation, and wait for the rest of its turn. The same answer again gets the same result.

        This also answers a question for staff, so pass a customer's answer on with `send` instead.
        """
        answer = Answer(confirmation_id=confirmation_id, approved=approved, actor=actor)
        return await self._delivery.update(
            "confirm", [answer], TurnResult, f"{'yes' if approved else 'no'}-{confirmation_id}"
        )

    async def reply_as_person(
        self, text: str, *, message_id: str | None = None, actor: str | None = None
    ) -> TurnResult:
        """Answer an escalated conversation."""
        return await self._delivery.update("reply_as_person", [Message(text=text, actor=actor)], TurnResult, message_id)

    async def announce(self, text: str, *, message_id: str | None = None, actor: str | None = None) -> TurnResult:
        """Speak first: a turn whose reply is `text`, which the model later sees as its own."""
        return await self._delivery.update("announce", [Message(text=text, actor=actor)], TurnResult, message_id)

    async def stop(self, *, actor: str | None = None) -> ConversationState:
        """Cancel the running turn, or withdraw the question that waits. The conversation and its queue go on."""
        return await self._delivery.update("stop", _named(actor), ConversationState)

    async def take_over(self, *, actor: str | None = None) -> ConversationState:
        """Stop, and make the conversation `escalated`, without the agent's say."""
        return await self._delivery.update("take_over", _named(actor), ConversationState)

    async def set_variables(self, values: Json, *, actor: str | None = None) -> ConversationState:
        """Write variables between turns, linked ones included."""
        if reason := why_not_values(values):
            raise ConversationError("invalid", reason)
        return await self._delivery.update("set_variables", [values, *_named(actor)], ConversationState)

    async def hand_back(self, *, actor: str | None = None) -> ConversationState:
        """Return the conversation to the agent, which may again use actions whose outcome was unknown."""
        return await self._delivery.update("hand_back", _named(actor), ConversationState)

    async def upgrade(self, *, actor: str | None = None) -> ConversationState:
        """Move to the script that the workers have now. Variables keep the values that still fit."""
        return await self._delivery.update("upgrade", _named(actor), ConversationState)

    async def end(self, *, actor: str | None = None) -> None:
        """End the conversation at once, cancelling any running turn. Ending it twice is no error."""
        await self._delivery.end(_named(actor))

    async def state(self) -> ConversationState:
        return await self._delivery.query(Conversation.state)

    async def progress(self) -> Progress | None:
        """The turn that is running, if one is."""
        return await self._delivery.query(Conversation.progress)

    async def transcript(self, *, last: int | None = None, before: int | None = None) -> Transcript:
        """Finished turns with their traces: all that Temporal retains, or the `last` ones numbered below `before`."""
        with self._delivery.must_exist():
            return await read_transcript(self._client, self.id, last, before)

    @classmethod
    async def list(
        cls,
        client: Client,
        *,
        task_queue: str = "turnstep",
        status: Status | Sequence[Status] = (),
        agent: str | None = None,
        topic: str | None = None,
        limit: int = 50,
        page: str | None = None,
    ) -> ConversationPage:
        """A page of a task queue's conversations, newest first. It needs search attributes, and may lag by seconds."""
        statuses = [status] if isinstance(status, str) else status
        return await list_conversations(client, task_queue, statuses, agent, topic, limit, page)

    async def _standing(self) -> Standing:
        try:
            return await self._delivery.query(Conversation._standing)
        except WorkflowQueryFailedError:  # A worker of the first release lacks that query.
            return Standing(state=await self.state(), progress=await self.progress())

    def _message(self, text: str, answers: str | None, attachments: Sequence[Attachment]) -> Message:
        if len(attachments) > limits.ATTACHMENTS:
            raise ConversationError("invalid", f"a message may have {limits.ATTACHMENTS} attachments at most")
        sent_at = max(datetime.now(UTC), self._delivery.seen_until)
        return Message(text=text, answers=answers, sent_at=sent_at, attachments=list(attachments))


def _named(actor: str | None) -> list[str]:
    """With no actor, a request is just as a worker of the first release takes it."""
    if actor and len(actor) > limits.ACTOR_CHARACTERS:
        raise ConversationError("invalid", f"an actor's name may have {limits.ACTOR_CHARACTERS} characters at most")
    return [actor] if actor else []
