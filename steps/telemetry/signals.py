"""The names that several spans share, and every instrument. The conventions are not stable yet, so we spell them."""

import time
from dataclasses import dataclass

from opentelemetry import metrics, trace

SCOPE = "turnstep"

OPERATION = "gen_ai.operation.name"
CONVERSATION = "gen_ai.conversation.id"
AGENT = "gen_ai.agent.name"
PROVIDER = "gen_ai.provider.name"
MODEL = "gen_ai.request.model"
TOOL = "gen_ai.tool.name"
TOOL_CALL = "gen_ai.tool.call.id"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
INPUT = "gen_ai.input.messages"
OUTPUT = "gen_ai.output.messages"
ERROR = "error.type"
ANSWERED_BY = "turnstep.answered_by"
BINDING_KIND = "turnstep.binding.kind"

Labels = dict[str, str | int | bool]

tracer = trace.get_tracer(SCOPE)
_meter = metrics.get_meter(SCOPE)


def _seconds(name: str, description: str) -> metrics.Histogram:
    buckets = [0.01 * 2**power for power in range(14)]
    return _meter.create_histogram(name, "s", description, explicit_bucket_boundaries_advisory=buckets)


@dataclass(frozen=True)
class Stage:
    """One kind of work that is timed, and whose failures are counted."""

    name: str
    duration: metrics.Histogram

    def record(self, span: trace.Span, labels: Labels, began_ns: int, failure: str | None) -> None:
        """A failure is recorded by its kind alone, since its message may quote a user or a model."""
        if failure:
            labels = labels | {ERROR: failure}
            span.set_attribute(ERROR, failure)
            span.set_status(trace.StatusCode.ERROR)
            _failures.add(1, {"turnstep.stage": self.name, ERROR: failure})
        self.duration.record(max(0, time.time_ns() - began_ns) / 1e9, labels)


TURN = Stage("turn", _seconds("gen_ai.invoke_agent.duration", "From a message's acceptance to its result"))
SELECTION = Stage("selection", _seconds("turnstep.selection.duration", "One selection, with its repairs"))
MODEL_CALL = Stage("model_call", _seconds("gen_ai.client.operation.duration", "One call of the model"))
ACTION = Stage("action", _seconds("gen_ai.execute_tool.duration", "One attempt at an action"))

tokens = _meter.create_histogram(
    "gen_ai.client.token.usage",
    "{token}",
    "Tokens of one call of the model",
    explicit_bucket_boundaries_advisory=[4**power for power in range(14)],
)
cached_tokens = _meter.create_counter(
    "turnstep.cached_tokens", "{token}", "Input tokens that the provider's prompt cache served"
)
selections = _meter.create_counter("turnstep.selections", "{selection}", "Selections, by the action selected")
cache_hits = _meter.create_counter("turnstep.cache.hits", "{selection}", "Selections that called no model")
repairs = _meter.create_counter("turnstep.repairs", "{repair}", "Invalid answers that a repair mended")
fallbacks = _meter.create_counter("turnstep.fallbacks", "{selection}", "Selections that a fall-back answered")
cost = _meter.create_counter("turnstep.cost", "1", "What selections cost, by the prices of named models")
_failures = _meter.create_counter("turnstep.failures", "{failure}", "Failures, by stage and kind")
