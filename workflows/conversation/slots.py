"""Telling the step which reply of which turn its text would be, in a header that a replay does not compare."""

# ruff: noqa: A002 - the SDK names this argument `input`

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pydantic_core import to_json
from temporalio import worker, workflow
from temporalio.api.common.v1 import Payload

from turnstep.schemas.drafts import HEADER, Slot

_slot: ContextVar[Slot | None] = ContextVar("slot", default=None)


@contextmanager
def drafting(slot: Slot | None) -> Iterator[None]:
    """For the selections that the block starts."""
    _slot.set(slot)
    try:
        yield
    finally:
        _slot.set(None)  # Not `reset`: an evicted workflow is unwound in another context.


class NamingSlots(worker.Interceptor):
    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return _Inbound


class _Inbound(worker.WorkflowInboundInterceptor):
    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        super().init(_Outbound(outbound))


class _Outbound(worker.WorkflowOutboundInterceptor):
    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        _name_slot(input)
        return super().start_activity(input)

    def start_local_activity(self, input: worker.StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
        _name_slot(input)
        return super().start_local_activity(input)


def _name_slot(step: worker.StartActivityInput | worker.StartLocalActivityInput) -> None:
    if slot := _slot.get():
        step.headers = {**step.headers, HEADER: Payload(data=to_json(slot))}
