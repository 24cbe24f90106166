"""Getting a request to a conversation, through outages, full queues and changes of run."""

import asyncio
import random
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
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

from turnstep.schemas.conversation import ConversationStart, Standing, TurnResult
from turnstep.schemas.frozen import Json, size_of
from turnstep.workflows.conversation import pacing, repeats
from turnstep.workflows.conversation.envelope import sealing
from turnstep.workflows.conversation.errors import KINDS, ConversationError, refuse_unsendable
from turnstep.workflows.conversation.workflow import Conversation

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
# The second is Temporal's own, for an update that a worker left out of its task, as one that is stopping can.
_PASSING = ("Busy", "UnprocessedUpdate")
_URGENT = ("stop", "take_over")
_FIRST_QUERY_TIMEOUT = timedelta(seconds=5)
# About a minute in all. While Temporal is down, the SDK's own retries add up to 10 s to each.
_PAUSE_SECONDS = (0.5, 1, 2, 4, 8, 8, 8, 8, 8, 8)


class Delivery:
    def __init__(self, client: Client, conversation_id: str, task_queue: str, start: ConversationStart | None) -> None:
        self.id, self._client, self._task_queue, self._start = conversation_id, sealing(client), task_queue, start
        self._handle = self._client.get_workflow_handle_for(Conversation.run, conversation_id)
        self._reuse = WorkflowIDReusePolicy.REJECT_DUPLICATE
        self._bases: dict[tuple[str | None, str], Json] = {}
        self.seen_until = datetime.min.replace(tzinfo=UTC)
        """A message is later than any question that this client has returned, even if our clock lags Temporal's."""

    async def end(self, args: list[Any]) -> None:
        try:
            await self._handle.signal("end", args=args)
            await self._handle.result()
        except WorkflowFailureError:
            pass
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            await self._status()

    async def query(self, query: Callable[[Conversation], Result]) -> Result:
        """Temporal hands a query out only once, and a worker that is stopping may take it and never answer."""
        with self.must_exist():
            try:
                return self._seen(await self._handle.query(query, rpc_timeout=_FIRST_QUERY_TIMEOUT))
            except RPCError as error:
                if error.status not in _INTERRUPTIONS:
                    raise
            return self._seen(await self._handle.query(query))

    async def update(
        self, name: str, args: list[Any], result_type: type[Result], update_id: str | None = None, wait: bool = True
    ) -> Result:
        refuse_unsendable(args, self._start)
        place = pacing.place_in_flight(self._client.namespace, self.id, size_of(args))
        async with nullcontext() if name in _URGENT else place:
            return await self.persist(name, args, result_type, update_id or str(uuid.uuid4()), wait)

    async def persist(
        self, name: str, args: list[Any], result_type: type[Result], update_id: str, wait: bool
    ) -> Result:
        """Send an update, and again under the same id whenever it is interrupted."""
        options = {"args": args, "id": update_id, "result_type": None if result_type is TurnResult else result_type}
        pauses = deque(_PAUSE_SECONDS)
        while True:
            try:
                result: Result = await self._deliver(name, options, wait)
                return self._seen(result)
            except (RPCError, WorkflowUpdateRPCTimeoutOrCancelledError) as error:
                # The SDK wraps the caller's own cancellation, which would break Ctrl-C and asyncio.timeout.
                cause = error if isinstance(error, RPCError) else error.__cause__ or error
                if not (pauses and isinstance(cause, RPCError) and cause.status in _INTERRUPTIONS):
                    raise cause from None
            await asyncio.sleep(pauses.popleft() * random.uniform(0.8, 1.2))

    async def _deliver(self, name: str, options: Json, wait: bool) -> Any:
        """Offer an update until it is accepted, whatever run the conversation is in by then."""
        pauses = pacing.pauses()
        while True:
            try:
                result = await self._attempt(name, options, wait)
            except WorkflowUpdateFailedError as error:
                refusal = (
                    error.cause if isinstance(error.cause, ApplicationError) else ApplicationError(str(error.cause))
                )
                if refusal.type == "AlreadyAnswered":
                    return await self._earlier_result(refusal.details[0], options["id"], options["result_type"])
                if refusal.type not in _PASSING:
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
        if wait or not await self._is_accepted(update):
            return await self._whole(await update.result(), update.workflow_run_id)
        return None

    async def _whole(self, stored: Any, run_id: str | None) -> Any:
        """A turn comes as plain JSON, since it may be told as its differences from an earlier one."""
        if not isinstance(stored, dict):
            return stored
        if stored.get("base"):
            self._keep(stored, run_id)
        if (like := stored.get("like")) is None:
            return repeats.restored(stored, None)
        if not (base := self._bases.get((run_id, like))):
            base = await self._client.get_workflow_handle(self.id, run_id=run_id).get_update_handle(like).result()
            self._keep(base, run_id)
        return repeats.restored(stored, base)

    def _keep(self, base: Json, run_id: str | None) -> None:
        self._bases = dict([*self._bases.items(), ((run_id, base["message_id"]), base)][-repeats.BASES_KEPT :])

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

    async def _earlier_result(self, run_id: str, update_id: Any, result_type: type | None) -> Any:
        run = self._client.get_workflow_handle(self.id, run_id=run_id)
        try:
            return await self._whole(await run.get_update_handle(update_id, result_type=result_type).result(), run_id)
        except WorkflowUpdateFailedError as error:
            raise ConversationError("conflict", str(error.cause)) from None
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            raise ConversationError("conflict", "this message was answered, but its result has expired") from None

    async def _status(self) -> WorkflowExecutionStatus | None:
        with self.must_exist():
            return (await self._handle.describe()).status

    @contextmanager
    def must_exist(self) -> Iterator[None]:
        try:
            yield
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise ConversationError("not_found", f'there is no conversation "{self.id}"') from None
            raise

    def _seen(self, result: Result) -> Result:
        shown = result.state if isinstance(result, Standing) else result
        if (question := getattr(shown, "confirmation", None)) and question.asked_at:
            after = datetime.fromisoformat(question.asked_at) + timedelta(microseconds=1)
            self.seen_until = max(self.seen_until, after)
        return result
