"""The spans of activities: a selection, each of its model calls, and an attempt at an action."""

import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from opentelemetry.trace import Span, SpanKind

from turnstep.schemas.calls import Attempt, Outcome
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import Selection, SelectionRequest
from turnstep.steps.actions.declare import ActionFailed, Unanswered, UnusableResult
from turnstep.steps.models.api import given, text_of
from turnstep.steps.models.faults import ProviderError
from turnstep.steps.models.model import ModelError, ModelResponse
from turnstep.steps.telemetry import content, signals
from turnstep.steps.telemetry.signals import Labels, Stage

# Each activity runs in a context of its own, so this is never reset: the SDK's log line about a failure has it too.
conversation_id: ContextVar[str | None] = ContextVar("conversation_id", default=None)


async def observe_selection(request: SelectionRequest, selecting: Awaitable[Selection]) -> Selection:
    conversation_id.set(request.conversation_id or conversation_id.get())
    labels: Labels = {}
    with _observed(signals.SELECTION, "select_tool", labels) as span:
        selection = await selecting
        model: Labels = {signals.MODEL: selection.model_name}
        model |= {signals.ANSWERED_BY: selection.answered_by} if selection.answered_by else {}
        labels |= {**model, "turnstep.cached": selection.cached}
        labels |= {"turnstep.decided_by": selection.routing.decided_by} if selection.routing else {}
        pick = {"turnstep.module.id": selection.module_id, "turnstep.action.id": selection.action_id}
        span.set_attributes({**labels, **pick, "turnstep.repairs": selection.repairs})
    if selection.passed_over:
        signals.fallbacks.add(1, model)
    if selection.usage.cost is not None:
        signals.cost.add(selection.usage.cost, model)
    signals.selections.add(1, model | pick)
    signals.cache_hits.add(int(selection.cached), model)
    signals.repairs.add(0 if selection.cached else selection.repairs, model)
    return selection


@contextmanager
def model_call(provider: Labels, body: Json) -> Iterator[Callable[[ModelResponse, Json], ModelResponse]]:
    """Around one call of the model. The block passes the response, and the body that it came in, through this."""
    labels: Labels = {signals.OPERATION: "chat", signals.MODEL: body["model"], **provider}

    def record(answer: ModelResponse, response: Json) -> ModelResponse:
        for kind, count in (("input", answer.usage.input_tokens), ("output", answer.usage.output_tokens)):
            if count:  # Some servers report no usage, which is not a call of no tokens.
                span.set_attribute(f"gen_ai.usage.{kind}_tokens", count)
                signals.tokens.record(count, labels | {"gen_ai.token.type": kind})
        if cached := answer.usage.cached_tokens:
            span.set_attribute("gen_ai.usage.cache_read.input_tokens", cached)
            signals.cached_tokens.add(cached, labels)
        if span.is_recording():
            reasons = [answer.finish_reason] if answer.finish_reason else None
            _describe(span, "response", id=response.get("id"), model=response.get("model"), finish_reasons=reasons)
        if content.is_wanted(span):
            span.set_attribute(signals.OUTPUT, content.answered(answer))
        return answer

    with _observed(signals.MODEL_CALL, f"chat {body['model']}", labels, SpanKind.CLIENT) as span:
        cap = body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens")
        _describe(span, "request", temperature=body.get("temperature"), max_tokens=cap)
        if content.is_wanted(span):
            span.set_attribute(signals.INPUT, content.asked(body))
            span.set_attribute("gen_ai.tool.definitions", text_of(body.get("tools", [])))
        yield record


async def observe_attempt(kind: str, attempt: Attempt, attempting: Awaitable[Outcome]) -> Outcome:
    call = attempt.call
    conversation_id.set(call.conversation_id)
    labels: Labels = {signals.OPERATION: "execute_tool", signals.TOOL: call.action_id, signals.BINDING_KIND: kind}
    with _observed(signals.ACTION, f"execute_tool {call.action_id}", labels) as span:
        span.set_attributes({signals.TOOL_CALL: call.key, "turnstep.attempt": attempt.number})
        if wanted := content.is_wanted(span):
            span.set_attribute(signals.TOOL_ARGUMENTS, text_of(call.parameters))
        outcome = await attempting
        if wanted:
            span.set_attribute("gen_ai.tool.call.result", text_of(outcome.result))
        return outcome


@contextmanager
def _observed(stage: Stage, name: str, labels: Labels, kind: SpanKind = SpanKind.INTERNAL) -> Iterator[Span]:
    began, failure = time.time_ns(), None
    attributes = labels | given(**{signals.CONVERSATION: conversation_id.get()})
    with signals.tracer.start_as_current_span(
        name, kind=kind, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as span:
        try:
            yield span
        except BaseException as error:
            failure = _kind_of(error)
            raise
        finally:
            stage.record(span, labels, began, failure)


def _describe(span: Span, side: str, **fields: object) -> None:
    span.set_attributes({f"gen_ai.{side}.{name}": value for name, value in given(**fields).items()})


def _kind_of(error: BaseException) -> str:
    match error:
        case ProviderError():
            return error.fault.name.lower()
        case ModelError():
            return error.kind
        case ActionFailed():
            return error.failure.kind
        case Unanswered() | TimeoutError():
            return "no_answer"
        case UnusableResult():
            return "unusable_result"
    return type(error).__name__
