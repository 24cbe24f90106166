"""Carrying a caller's trace through Temporal: from the client to the workflow, and from there to what it starts."""

# ruff: noqa: A002 - the SDK names these arguments `input` and `next`

import itertools
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol, cast

from opentelemetry import context, trace
from temporalio import client, worker, workflow
from temporalio.api.common.v1 import Payload

from turnstep.schemas.background import RECORD_TURN, WORKFLOW
from turnstep.schemas.bundle import LOAD_AGENT
from turnstep.schemas.calls import ATTEMPT, PLAN, PREPARE, READ_RESULT
from turnstep.schemas.conversation import ConversationState, Progress, TurnResult
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import STEP
from turnstep.steps.telemetry.headers import OF_TURN, STANDARD, Headers, adding, context_of, header_of
from turnstep.steps.telemetry.turns import CalleeSpan, TurnSpan


class ConversationQueries(Protocol):
    """What is asked of the `Conversation` workflow, which this package may not import."""

    def state(self) -> ConversationState: ...
    def progress(self) -> Progress | None: ...


class ClientTracing(client.Interceptor):
    def intercept_client(self, next: client.OutboundInterceptor) -> client.OutboundInterceptor:
        return _Caller(next)


class WorkerTracing(worker.Interceptor):
    def __init__(self, conversation: type[ConversationQueries]) -> None:
        self._conversation = conversation

    def intercept_activity(self, next: worker.ActivityInboundInterceptor) -> worker.ActivityInboundInterceptor:
        return _Activity(next)

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return cast(type[_Inbound], partial(_Inbound, self._conversation))


class _Caller(client.OutboundInterceptor):
    async def start_workflow(self, input: client.StartWorkflowInput) -> client.WorkflowHandle[Any, Any]:
        input.headers = _with_current_span(input.headers)
        return await super().start_workflow(input)

    async def start_workflow_update(self, input: client.StartWorkflowUpdateInput) -> client.WorkflowUpdateHandle[Any]:
        input.headers = _with_current_span(input.headers)
        return await super().start_workflow_update(input)

    async def start_update_with_start_workflow(
        self, input: client.StartWorkflowUpdateWithStartInput
    ) -> client.WorkflowUpdateHandle[Any]:
        for part in (input.start_workflow_input, input.update_workflow_input):
            part.headers = _with_current_span(part.headers)
        return await super().start_update_with_start_workflow(input)


def _with_current_span(headers: Headers) -> Headers:
    return adding(headers, STANDARD, header_of(trace.get_current_span()))


class _Activity(worker.ActivityInboundInterceptor):
    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        header = input.headers.get(OF_TURN)
        if not header and not trace.get_current_span().get_span_context().is_valid:
            header = input.headers.get(STANDARD)
        if header:
            # The context is this activity's alone. Left attached, it also marks the SDK's log line about a failure.
            context.attach(context_of(header))
        return await super().execute_activity(input)


_updater: ContextVar[Payload | None] = ContextVar("updater", default=None)


class _Inbound(worker.WorkflowInboundInterceptor):
    def __init__(self, conversation: type[ConversationQueries], next: worker.WorkflowInboundInterceptor) -> None:
        super().__init__(next)
        self._conversation = conversation
        self._turns: dict[str, TurnSpan] = {}

    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        super().init(_Outbound(outbound, self))

    async def handle_update_handler(self, input: worker.HandleUpdateInput) -> Any:
        caller = input.headers.get(STANDARD)
        if not isinstance(conversation := workflow.instance(), self._conversation):
            _updater.set(caller)
            return await super().handle_update_handler(input)
        self._turns[input.id] = span = TurnSpan(input.id, conversation.state().agent, caller)
        try:
            result = await super().handle_update_handler(input)
        finally:
            self._turns.pop(input.id, None)
        if isinstance(result, TurnResult) and not (result.by_person or result.origin):
            span.end(result)
        return result

    def running_turn(self) -> TurnSpan | None:
        """A handler only queues its message for another task, so the conversation is asked whose turn it is."""
        progress = workflow.instance().progress() if self._turns else None
        return self._turns.get(progress.message_id) if progress else None


class _Outbound(worker.WorkflowOutboundInterceptor):
    def __init__(self, next: worker.WorkflowOutboundInterceptor, inbound: _Inbound) -> None:
        super().__init__(next)
        self._inbound = inbound
        self._planned: Json = {}
        self._prepared: Json = {}  # Its check, if it has one, comes between this and its callee.
        self._callees = itertools.count()

    def start_local_activity(self, input: worker.StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
        if input.activity == PLAN:  # A turn makes one call at a time, so any callee that follows is this call's.
            self._planned = input.args[0]
        elif input.activity == READ_RESULT:
            self._planned = {}
        elif input.activity == STEP:
            input.headers = self._for_step(input.headers)
        return super().start_local_activity(input)

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        if input.activity == PREPARE:
            self._prepared = input.args[0]
        if input.activity in (PREPARE, ATTEMPT):
            self._planned = {}
        if input.activity in (LOAD_AGENT, PREPARE, RECORD_TURN):
            return super().start_activity(input)
        if input.activity in (STEP, ATTEMPT):
            input.headers = self._for_step(input.headers)
            return super().start_activity(input)
        span = self._callee("activity")
        input.headers = adding(input.headers, STANDARD, span.header() if span else _callers_header())
        handle = super().start_activity(input)
        if span:
            handle.add_done_callback(span.end)
        return handle

    async def start_child_workflow(
        self, input: worker.StartChildWorkflowInput
    ) -> workflow.ChildWorkflowHandle[Any, Any]:
        if input.workflow == WORKFLOW:  # Its attempts have spans of their own, under the turn that started it.
            turn = self._inbound.running_turn()
            input.headers = adding(input.headers, STANDARD, turn.header() if turn else None)
            return await super().start_child_workflow(input)
        span = self._callee("workflow")
        input.headers = adding(input.headers, STANDARD, span.header() if span else _callers_header())
        handle = await super().start_child_workflow(input)
        if span:
            handle.add_done_callback(span.end)
        return handle

    def _for_step(self, headers: Headers) -> Headers:
        if turn := self._inbound.running_turn():
            return adding(headers, OF_TURN, turn.header())
        return adding(headers, STANDARD, _callers_header())

    def _callee(self, kind: str) -> CalleeSpan | None:
        turn, call = self._inbound.running_turn(), self._planned or self._prepared
        return CalleeSpan(next(self._callees), kind, call, turn.header()) if turn and call else None


def _callers_header() -> Payload | None:
    """In a user's workflow: that of whoever sent the running update, or else started the workflow."""
    return _updater.get() or workflow.info().headers.get(STANDARD)
