"""The spans that only the workflow can make: a turn, and an action that it calls itself.

A workflow may be replayed at any point, on any worker. So a span is started only when live code first needs it, and
ended only by live code. Its ids come from the run, so the span that a dead worker began is the one that another ends.
"""

import asyncio
import copy
import hashlib
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import Tracer
from opentelemetry.sdk.trace.id_generator import IdGenerator
from temporalio import workflow
from temporalio.api.common.v1 import Payload

from turnstep.schemas.conversation import TurnResult
from turnstep.schemas.frozen import Json
from turnstep.schemas.trace import Crashed
from turnstep.steps.models.api import text_of
from turnstep.steps.telemetry import content, signals
from turnstep.steps.telemetry.headers import context_of, header_of
from turnstep.steps.telemetry.signals import Labels

logger = logging.getLogger("turnstep.turns")


class _FixedIds(IdGenerator):
    def __init__(self, seed: str) -> None:
        self._digest = hashlib.sha256(seed.encode()).digest()

    def generate_trace_id(self) -> int:
        return int.from_bytes(self._digest[:16])

    def generate_span_id(self) -> int:
        return int.from_bytes(self._digest[16:24])


class WorkflowSpan:
    """`key` tells it from the run's other spans."""

    def __init__(self, key: str, name: str, labels: Labels, parent: Payload | None) -> None:
        self._key, self._name, self._labels, self._parent = key, name, labels, parent
        self._began = workflow.time_ns() if workflow.unsafe.is_replaying() else time.time_ns()

    def header(self) -> Payload | None:
        """For what runs under this span. In a replay it is sent only to a local activity that had not finished."""
        return self._parent if workflow.unsafe.is_replaying() else header_of(self._span)

    @contextmanager
    def _ending(self) -> Iterator[trace.Span]:
        """A host's processor may export at once, and what its exporter does is no part of the workflow."""
        with (
            workflow.unsafe.sandbox_unrestricted(),
            workflow.unsafe.imports_passed_through(),
            trace.use_span(self._span, end_on_exit=True) as span,
        ):
            yield span

    @cached_property
    def _span(self) -> trace.Span:
        info, tracer = workflow.info(), trace.get_tracer(signals.SCOPE)
        if isinstance(tracer, Tracer):
            tracer = copy.copy(tracer)  # The provider may be the host's, and stays as it is.
            tracer.id_generator = _FixedIds(f"{info.run_id}/{self._key}")
        attributes = self._labels | {signals.CONVERSATION: info.workflow_id}
        return tracer.start_span(self._name, context_of(self._parent), attributes=attributes, start_time=self._began)


class TurnSpan(WorkflowSpan):
    """From a message's acceptance, so its wait in the conversation's queue is part of it."""

    def __init__(self, message_id: str, agent: str, caller: Payload | None) -> None:
        labels: Labels = {signals.OPERATION: "invoke_agent", signals.AGENT: agent}
        super().__init__(f"turn/{message_id}", f"invoke_agent {agent}", labels, caller)

    def end(self, turn: TurnResult) -> None:
        if workflow.unsafe.is_replaying():
            return
        with self._ending() as span:
            outcome: Labels = {"turnstep.status": turn.status, "turnstep.topic": turn.topic or ""}
            span.set_attributes(outcome | {"turnstep.turn": turn.number, "turnstep.message.id": turn.message_id})
            if content.is_wanted(span):
                span.set_attribute(signals.INPUT, content.said("user", *filter(None, [turn.message])))
                span.set_attribute(signals.OUTPUT, content.said("assistant", *turn.replies))
            failure = "InternalError" if any(isinstance(entry, Crashed) for entry in turn.trace) else "TurnFailed"
            signals.TURN.record(span, self._labels | outcome, self._began, failure if turn.error else None)
            if turn.error:
                logger.warning("Turn %d failed after %g s: %s", turn.number, turn.seconds, turn.error)
            else:
                logger.info("Turn %d took %g s, and left the conversation %s", turn.number, turn.seconds, turn.status)


class CalleeSpan(WorkflowSpan):
    """An attempt at an action that no activity of ours sees: a child workflow, or someone else's activity."""

    def __init__(self, number: int, kind: str, call: Json, turn: Payload | None) -> None:
        tool = call["action_id"]
        labels: Labels = {signals.OPERATION: "execute_tool", signals.TOOL: tool, signals.BINDING_KIND: kind}
        super().__init__(f"callee/{number}", f"execute_tool {tool}", labels, turn)
        self._call = call

    def end(self, attempt: asyncio.Future[Any]) -> None:
        if workflow.unsafe.is_replaying():
            return
        error = asyncio.CancelledError() if attempt.cancelled() else attempt.exception()
        with self._ending() as span:
            span.set_attribute(signals.TOOL_CALL, self._call["key"])
            if content.is_wanted(span):
                span.set_attribute(signals.TOOL_ARGUMENTS, text_of(self._call.get("parameters", {})))
            failure = type(error.__cause__ or error).__name__ if error else None
            signals.ACTION.record(span, self._labels, self._began, failure)
