"""The way from a request to a conversation: only to a conversation, and never for longer than a set time."""

import asyncio
import time
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import TypeVar

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.update.v1 import UpdateRef
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest, PollWorkflowExecutionUpdateRequest
from temporalio.client import WorkflowExecutionDescription, WorkflowExecutionStatus
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from turnstep import workflows
from turnstep.app.connection import Connection
from turnstep.app.server.bodies import Accepted, Agents, Conversation, Start
from turnstep.app.server.feeds import Feed
from turnstep.app.server.problems import Refused
from turnstep.schemas import limits
from turnstep.schemas.conversation import ConversationState, Progress, TurnResult
from turnstep.workflows import ConversationClient
from turnstep.workflows.conversation.repeats import restored

Result = TypeVar("Result")
CHECK_SECONDS = 2
_LIVE = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


@dataclass
class Gateway:
    connection: Connection
    task_queue: str
    agents: Agents
    turn_seconds: float = 120
    """How long a request waits for what may queue behind a turn."""
    read_seconds: float = 20
    """How long it waits for anything else."""
    ping_seconds: float = 5
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    feeds: dict[str, Feed] = field(default_factory=dict)
    """Those of the conversations that someone follows."""
    _worker_seen_at: float = float("-inf")

    async def find(self, conversation_id: str) -> ConversationClient:
        if not self._began(await self._describe(conversation_id)):
            raise Refused("not_found", f'there is no conversation "{conversation_id}"')
        return ConversationClient(self.connection.client, conversation_id)

    async def find_or_start(self, conversation_id: str, start: Start) -> tuple[ConversationClient, bool]:
        """A conversation, and whether its first update will be what starts it."""
        client, workflow = self.connection.client, await self._describe(conversation_id)
        if self._began(workflow):
            return ConversationClient(client, conversation_id), False
        if workflow and not self._is_ours(workflow):
            raise Refused("conflict", f'the id "{conversation_id}" is taken; choose another')
        if not (agent := start.agent or self.agents.default):
            known = f" ({', '.join(self.agents.names)})" if self.agents.names else ""
            raise Refused("invalid", f"name an agent{known} in the request, or start the server with --agent")
        starting = ConversationClient(
            client,
            conversation_id,
            agent=agent,
            task_queue=self.task_queue,
            variables=start.variables,
            context=start.context,
        )
        return starting, True

    async def state(self, conversation: ConversationClient) -> Conversation:
        state, _ = await self.standing(conversation)
        return state

    async def standing(self, conversation: ConversationClient) -> tuple[Conversation, Progress | None]:
        workflow = await self._describe(conversation.id)
        if workflow and workflow.status == WorkflowExecutionStatus.COMPLETED:
            # Its result is its last state. A query would make a worker replay the whole run, every time.
            handle = self.connection.client.get_workflow_handle_for(workflows.Conversation.run, conversation.id)
            return self.view(conversation, await self.read(handle.result(), needs_worker=False)), None
        standing = await self.read(conversation._standing())
        state = standing.state
        if not workflow or workflow.status not in _LIVE:  # a terminated workflow never learns that it has ended
            state = state.model_copy(update={"status": "ended", "confirmation": None})
        return self.view(conversation, state), None if state.status == "ended" else standing.progress

    def view(self, conversation: ConversationClient, state: ConversationState) -> Conversation:
        return Conversation(id=conversation.id, link=self.connection.link(conversation.id), **dict(state))

    async def turn_of(self, conversation: ConversationClient, message_id: str) -> TurnResult | None:
        """A message's turn, or None while it waits or runs."""
        client = self.connection.client
        update = UpdateRef(workflow_execution=WorkflowExecution(workflow_id=conversation.id), update_id=message_id)
        request = PollWorkflowExecutionUpdateRequest(namespace=client.namespace, update_ref=update)
        try:
            polled = await self.read(client.workflow_service.poll_workflow_execution_update(request))
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return await self._turn_in_earlier_runs(conversation, message_id)
        if (outcome := polled.outcome).HasField("failure"):
            failure = await client.data_converter.decode_failure(outcome.failure)
            if isinstance(failure, ApplicationError) and failure.type == "Conflict":
                raise Refused("conflict", failure.message)
            raise Refused("ended", "the conversation ended before this message's turn")
        if not outcome.HasField("success"):
            return None
        [stored] = await client.data_converter.decode(outcome.success.payloads)
        run = client.get_workflow_handle(conversation.id, run_id=polled.update_ref.workflow_execution.run_id)
        base = await self.read(run.get_update_handle(stored["like"]).result()) if "like" in stored else None
        return restored(stored, base)

    async def message(self, conversation: ConversationClient, first: str, second: str) -> TurnResult | Accepted:
        """The turn of the first of two ids that a message has, or that id while it waits or runs."""
        try:
            return await self.turn_of(conversation, first) or Accepted(message_id=first)
        except Refused as missing:
            if missing.kind != "not_found":
                raise
            try:
                return await self.turn_of(conversation, second) or Accepted(message_id=second)
            except Refused as refusal:
                raise (missing if refusal.kind == "not_found" else refusal) from None

    async def read(self, work: Awaitable[Result], *, needs_worker: bool = True) -> Result:
        advice = f'check that the workers on task queue "{self.task_queue}" are running'
        return await self._within(self.read_seconds, work, needs_worker, advice)

    async def change(self, work: Awaitable[Result]) -> Result:
        advice = "the request may still take effect; repeat it, a message under the same Idempotency-Key"
        return await self._within(self.turn_seconds, work, True, advice)

    async def ping(self) -> bool:
        """Whether a worker has polled lately. Refuses if Temporal does not answer."""
        client = self.connection.client
        request = DescribeTaskQueueRequest(namespace=client.namespace, task_queue=TaskQueue(name=self.task_queue))
        try:
            async with asyncio.timeout(self.ping_seconds):
                return bool((await client.workflow_service.describe_task_queue(request, retry=True)).pollers)
        except (TimeoutError, RPCError):
            raise Refused("unavailable", "Temporal does not answer; try again") from None

    def refuse_if_stopping(self) -> None:
        if self.stopping.is_set():
            raise Refused("unavailable", "this server is stopping, and the conversation goes on; try again")

    async def _within(self, seconds: float, work: Awaitable[Result], needs_worker: bool, advice: str) -> Result:
        """Temporal waits for a worker without end, so a slow answer is checked for a cause that waiting won't cure."""
        task, deadline = asyncio.ensure_future(work), time.monotonic() + seconds
        try:
            while not (await asyncio.wait([task], timeout=min(CHECK_SECONDS, deadline - time.monotonic())))[0]:
                self.refuse_if_stopping()
                if time.monotonic() - self._worker_seen_at > CHECK_SECONDS:
                    if await self.ping():
                        self._worker_seen_at = time.monotonic()
                    elif needs_worker and not task.done():
                        message = f'no worker polls task queue "{self.task_queue}"; run `turnstep worker`'
                        raise Refused("no_worker", message)
                if time.monotonic() >= deadline and not task.done():
                    raise Refused("timeout", f"no answer in {seconds:g} s: {advice}")
            return task.result()
        finally:
            task.cancel()

    async def _describe(self, workflow_id: str) -> WorkflowExecutionDescription | None:
        try:
            handle = self.connection.client.get_workflow_handle(workflow_id)
            return await self.read(handle.describe(), needs_worker=False)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return None

    def _is_ours(self, workflow: WorkflowExecutionDescription) -> bool:
        """The name alone is not enough: on another queue it is another deployment's, or a user's own workflow."""
        return (workflow.workflow_type, workflow.task_queue) == (workflows.Conversation.__name__, self.task_queue)

    def _began(self, workflow: WorkflowExecutionDescription | None) -> bool:
        return workflow is not None and self._is_ours(workflow) and workflow.status != WorkflowExecutionStatus.FAILED

    async def _turn_in_earlier_runs(self, conversation: ConversationClient, message_id: str) -> TurnResult:
        recent = await self.read(conversation.transcript(last=limits.REMEMBERED_MESSAGE_IDS), needs_worker=False)
        for turn in reversed(recent.turns):
            if turn.message_id == message_id:
                return turn
        raise Refused("not_found", f'conversation "{conversation.id}" has no recent message "{message_id}"')
