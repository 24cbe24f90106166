"""A span's context as a Temporal header. Headers pass no codec, so they hold its ids and never baggage."""

import json
from collections.abc import Mapping

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from temporalio.api.common.v1 import Payload

# The tracing interceptors of all Temporal's SDKs read and write this one.
STANDARD = "_tracer-data"
# Those interceptors overwrite it with the trace that started the workflow. A turn's own steps follow this one instead.
OF_TURN = "turnstep-trace"

Headers = Mapping[str, Payload]

_propagator = TraceContextTextMapPropagator()


def header_of(span: trace.Span) -> Payload | None:
    if not span.get_span_context().is_valid:
        return None
    carrier: dict[str, str] = {}
    _propagator.inject(carrier, trace.set_span_in_context(span))
    return Payload(metadata={"encoding": b"json/plain"}, data=json.dumps(carrier).encode())


def context_of(header: Payload | None) -> Context:
    """A header that cannot be read is as none: tracing never fails a turn."""
    try:
        return _propagator.extract(json.loads(header.data)) if header else Context()
    except (AttributeError, TypeError, ValueError):
        return Context()


def adding(headers: Headers, key: str, header: Payload | None) -> Headers:
    """A header that another interceptor has set is kept."""
    return {key: header, **headers} if header else headers
