"""Talking to a conversation from outside a workflow."""

import asyncio
import random
import uuid
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.update.v1 import UpdateRef
from temporalio.api.workflowservice.v1 import PollWorkflowExecutionUpdateRequest
from temporalio.client import (
    Client,
    WithStartWorkflowOperation,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowUpdateFailedError,
    WorkflowUpdateHandle,
    WorkflowUpdateRPCTimeoutOrCancelledError,
    WorkflowUpdateStage,
)
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from turnstep.schemas import limits
from turnstep.schemas.conversation import (
    Answer,
    ConversationStart,
    ConversationState,
    Message,
    Progress,
    Transcript,
    TurnResult,
)
from turnstep.schemas.events import Attachment, Event
from turnstep.schemas.frozen import Json, size_of, unreadable
from turnstep.schemas.window import window
from turnstep.workflows.conversation import pacing
from turnstep.workflows.conversation.envelope import sealing
from turnstep.workflows.conversation.errors import KINDS, ConversationError, refuse_unsendable
from turnstep.workflows.conversation.streaming import streamed
from turnstep.workflows.conversation.transcript import read_transcript
from turnstep.workflows.conversation.workflow import Conversation
from turnstep.workflows.drafts import DraftEvent
from turnstep.workflows.turn.variables import why_not_values

Result = TypeVar("Result")

# How a request ends when Temporal, or a proxy before it, goes away. Whether the request got through is not known.
_INTERRUPTIONS = {
    RPCStatusCode.CANCELLED,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.INTERNAL,
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.UNKNOWN,
    # Once two workers in a row have died holding its task, a workflow takes no update until a third has done it.
    RPCStatusCode.FAILED_PRECONDITION,
}
_FIRST_QUERY_TIMEOUT = timedelta(seconds=5)
# About a minute in all. While Temporal is down, the SDK's own retries add up to 10 s to each.
_PAUSE_SECONDS = (0.5, 1, 2, 4, 8, 8, 8, 8, 8, 8)


@dataclass(frozen=True)
class PendingTurn:
    """A message that the conversation has accepted, and will answer whether or not anyone waits."""

    message_id: str
    result: Callable[[], Awaitable[TurnResult]] = field(repr=False)


class ConversationClient:
    """One conversation, whose id is its workflow's id.

    With an `agent`, the first `open`, `send` or `submit` starts the conversation if it does not exist, from
    `variables`, `history`, `topic` and `context`. Without one, it must exist already.

    `context` holds values for the actions alone, such as a tenant. No model sees them.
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
        self.id = conversation_id
        self._given, self._client, self._task_queue = client, sealing(client), task_queue
        self._seen_until = datetime.min.replace(tzinfo=UTC)
        self._handle = self._client.get_workflow_handle_for(Conversation.run, conversation_id)
        self._reuse = WorkflowIDReusePolicy.REJECT_DUPLICATE
        self._start = None
        if agent:
            # What cannot be written has no size, and the first request refuses it.
            recent = list(history) if any(map(unreadable, history)) else window(history)
            self._start = ConversationStart(
                agent=agent, variables=variables or {}, history=recent, topic=topic, context=context or {}
            )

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
        return await self._update("send", [self._message(text, answers, attachments)], TurnResult, message_id)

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
        return streamed(self._given, self.id, chosen, lambda: self._update("send", [message], TurnResult, chosen))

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
        await self._update("send", [message], TurnResult, chosen, wait=False)
        return PendingTurn(chosen, lambda: self._persist("send", [message], TurnResult, chosen, wait=True))

    async def confirm(self, confirmation_id: str, *, approved: bool = True, actor: str | None = None) -> TurnResult:
        """Answer a confirmation, and wait for the rest of its turn. The same answer again gets the same result.

        This also answers a question for staff, so pass a customer's answer on with `send` instead. `actor` names the
        member of staff, for the record.
        """
        answer = Answer(confirmation_id=confirmation_id, approved=approved, actor=actor)
        return await self._update("confirm", [answer], TurnResult, f"{'yes' if approved else 'no'}-{confirmation_id}")

    async def reply_as_person(self, text: str, *, message_id: str | None = None) -> TurnResult:
        """Answer an escalated conversation."""
        return await self._update("reply_as_person", [Message(text=text)], TurnResult, message_id)

    async def set_variables(self, values: Json) -> ConversationState:
        """Write variables between turns, linked ones included."""
        if reason := why_not_values(values):
            raise ConversationError("invalid", reason)
        return await self._update("set_variables", [values], ConversationState)

    async def hand_back(self) -> ConversationState:
        """Return the conversation to the agent, which may again use actions whose outcome was unknown."""
        return await self._update("hand_back", [], ConversationState)

    async def upgrade(self) -> ConversationState:
        """Move to the script that the workers have now. Variables keep the values that still fit."""
        return await self._update("upgrade", [], ConversationState)

    async def end(self) -> None:
        """End the conversation at once, cancelling any running turn. Ending it twice is no error."""
        try:
            await self._handle.signal(Conversation.end)
            await self._handle.result()
        except WorkflowFailureError:
            pass
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            await self._status()

    async def state(self) -> ConversationState:
        return self._seen(await self._query(Conversation.state))

    async def progress(self) -> Progress | None:
        """The turn that is running, if one is."""
        return await self._query(Conversation.progress)

    async def transcript(self, *, last: int | None = None, before: int | None = None) -> Transcript:
        """Finished turns with their traces: all that Temporal retains, or the `last` ones numbered below `before`."""
        with self._must_exist():
            return await read_transcript(self._client, self.id, last, before)

    async def _query(self, query: Callable[[Conversation], Result]) -> Result:
        """Temporal hands a query out only once, and a worker that is stopping may take it and never answer."""
        with self._must_exist():
            try:
                return await self._handle.query(query, rpc_timeout=_FIRST_QUERY_TIMEOUT)
            except RPCError as error:
                if error.status not in _INTERRUPTIONS:
                    raise
            return await self._handle.query(query)

    def _message(self, text: str, answers: str | None, attachments: Sequence[Attachment]) -> Message:
        if len(attachments) > limits.ATTACHMENTS:
            raise ConversationError("invalid", f"a message may have {limits.ATTACHMENTS} attachments at most")
        sent_at = max(datetime.now(UTC), self._seen_until)
        return Message(text=text, answers=answers, sent_at=sent_at, attachments=list(attachments))

    def _seen(self, result: Result) -> Result:
        """A message is later than any question that this client has returned, even if our clock lags Temporal's."""
        if (question := getattr(result, "confirmation", None)) and question.asked_at:
            after = datetime.fromisoformat(question.asked_at) + timedelta(microseconds=1)
            self._seen_until = max(self._seen_until, after)
        return result

    async def _update(
        self, name: str, args: list[Any], result_type: type[Result], update_id: str | None = None, wait: bool = True
    ) -> Result:
        refuse_unsendable(args, self._start)
        async with pacing.place_in_flight(self._client.namespace, self.id, size_of(args)):
            return await self._persist(name, args, result_type, update_id or str(uuid.uuid4()), wait)

    async def _persist(
        self, name: str, args: list[Any], result_type: type[Result], update_id: str, wait: bool
    ) -> Result:
        """Send an update, and again under the same id whenever it is interrupted."""
        options = {"args": args, "id": update_id, "result_type": result_type}
        pauses = deque(_PAUSE_SECONDS)
        while True:
            try:
                return self._seen(await self._deliver(name, options, result_type, wait))
            except (RPCError, WorkflowUpdateRPCTimeoutOrCancelledError) as error:
                # The SDK wraps the caller's own cancellation, which would break Ctrl-C and asyncio.timeout.
                cause = error if isinstance(error, RPCError) else error.__cause__ or error
                if not (pauses and isinstance(cause, RPCError) and cause.status in _INTERRUPTIONS):
                    raise cause from None
            await asyncio.sleep(pauses.popleft() * random.uniform(0.8, 1.2))

    async def _deliver(self, name: str, options: Json, result_type: type[Result], wait: bool) -> Result:
        """Offer an update until it is accepted, whatever run the conversation is in by then."""
        pauses = pacing.pauses()
        while True:
            try:
                result: Result = await self._attempt(name, options, wait)
            except WorkflowUpdateFailedError as error:
                refusal = (
                    error.cause if isinstance(error.cause, ApplicationError) else ApplicationError(str(error.cause))
                )
                if refusal.type == "AlreadyAnswered":
                    return await self._earlier_result(refusal.details[0], options["id"], result_type)
                if refusal.type != "Busy":
                    raise ConversationError(KINDS.get(refusal.type, "invalid"), refusal.message) from None
            except (RPCError, WorkflowAlreadyStartedError) as error:
                await self._raise_unless_passing(error)
            else:
                self._start = None
                return result
            await asyncio.sleep(next(pauses))

    async def _attempt(self, name: str, options: Json, wait: bool) -> Any:
        options = options | {"wait_for_stage": WorkflowUpdateStage.COMPLETED if wait else WorkflowUpdateStage.ACCEPTED}
        if self._start:
            operation = WithStartWorkflowOperation(
                Conversation.run,
                self._start,
                id=self.id,
                task_queue=self._task_queue,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                id_reuse_policy=self._reuse,
                static_summary=f"Conversation with {self._start.agent[:40]}",
            )
            try:
                update = await self._client.start_update_with_start_workflow(
                    name, start_workflow_operation=operation, **options
                )
            except (RPCError, WorkflowAlreadyStartedError, WorkflowUpdateRPCTimeoutOrCancelledError):
                # The operation holds the error too, and asyncio would log that copy as never retrieved.
                with suppress(Exception):
                    async with asyncio.timeout(0):
                        await operation.workflow_handle()
                raise
        else:
            update = await self._handle.start_update(name, **options)
        return await update.result() if wait or not await self._is_accepted(update) else None

    async def _is_accepted(self, update: WorkflowUpdateHandle[Any]) -> bool:
        """A handle tells of a refusal only through its result. The server forgets a refused update at once."""
        execution = WorkflowExecution(workflow_id=self.id, run_id=update.workflow_run_id or "")
        reference = UpdateRef(workflow_execution=execution, update_id=update.id)
        try:
            await self._client.workflow_service.poll_workflow_execution_update(
                PollWorkflowExecutionUpdateRequest(namespace=self._client.namespace, update_ref=reference), retry=True
            )
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
        return True

    async def _raise_unless_passing(self, error: RPCError | WorkflowAlreadyStartedError) -> None:
        if isinstance(error, RPCError) and error.status == RPCStatusCode.RESOURCE_EXHAUSTED:
            return  # ten updates are in flight already
        if isinstance(error, RPCError) and error.status != RPCStatusCode.NOT_FOUND:
            raise error
        status = await self._status()
        if status == WorkflowExecutionStatus.FAILED and self._start:  # it never began, so its id is free
            self._reuse = WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY
        elif status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
            raise ConversationError("ended", f'conversation "{self.id}" has ended') from None

    async def _earlier_result(self, run_id: str, update_id: Any, result_type: type[Result]) -> Result:
        run = self._client.get_workflow_handle(self.id, run_id=run_id)
        try:
            result: Result = await run.get_update_handle(update_id, result_type=result_type).result()
        except WorkflowUpdateFailedError as error:
            raise ConversationError("conflict", str(error.cause)) from None
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            raise ConversationError("conflict", "this message was answered, but its result has expired") from None
        return result

    async def _status(self) -> WorkflowExecutionStatus | None:
        with self._must_exist():
            return (await self._handle.describe()).status

    @contextmanager
    def _must_exist(self) -> Iterator[None]:
        try:
            yield
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise ConversationError("not_found", f'there is no conversation "{self.id}"') from None
            raise
