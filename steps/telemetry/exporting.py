"""Providers from the standard `OTEL_*` variables, for a process that has none of its own."""

import os
from importlib.metadata import entry_points
from typing import Any, Literal

from opentelemetry import metrics, trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from turnstep.steps.config.references import ConfigError

Signal = Literal["TRACES", "METRICS"]
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


def start_exporting() -> None:
    """A signal that has a provider already is left alone. The SDK flushes ours when the process exits."""
    if _variable("OTEL_SDK_DISABLED").lower() == "true":
        return
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider) and (exporters := _exporters("TRACES")):
        provider = TracerProvider(resource=_resource())
        for exporter in exporters:
            provider.add_span_processor(BatchSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
    if not _has_meter_provider() and (exporters := _exporters("METRICS")):
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader

        readers = [
            each if isinstance(each, MetricReader) else PeriodicExportingMetricReader(each) for each in exporters
        ]
        metrics.set_meter_provider(MeterProvider(readers, _resource()))


def _has_meter_provider() -> bool:
    """The API's stand-in has no public type. It is the one provider of the API's own besides the no-op."""
    kind = type(metrics.get_meter_provider())
    return kind is metrics.NoOpMeterProvider or not kind.__module__.startswith(metrics.__name__)


def _exporters(signal: Signal) -> list[Any]:
    has_endpoint = _variable(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT") or _variable("OTEL_EXPORTER_OTLP_ENDPOINT")
    names = _variable(f"OTEL_{signal}_EXPORTER") or ("otlp" if has_endpoint else "none")
    return [_exporter(signal, name) for name in map(str.strip, names.lower().split(",")) if name not in ("none", "")]


def _exporter(signal: Signal, name: str) -> Any:
    found = entry_points(
        group=f"opentelemetry_{signal.lower()}_exporter", name=_otlp(signal) if name == "otlp" else name
    )
    if not found:
        raise ConfigError(
            f'OTEL_{signal}_EXPORTER: no exporter "{name}" is installed; turnstep[otlp] has otlp and prometheus'
        )
    try:
        return next(iter(found)).load()()
    except (OSError, ValueError) as error:
        raise ConfigError(f'OTEL_{signal}_EXPORTER: "{name}" cannot start: {error}') from None


def _otlp(signal: Signal) -> str:
    for variable in (f"OTEL_EXPORTER_OTLP_{signal}_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"):
        if protocol := _variable(variable):
            if protocol not in _OTLP:
                raise ConfigError(f"{variable}: use {' or '.join(_OTLP)}")
            return _OTLP[protocol]
    return _OTLP["http/protobuf"]


def _resource() -> Resource:
    resource = Resource.create()
    unnamed = str(resource.attributes[SERVICE_NAME]).startswith("unknown_service")
    return resource.merge(Resource({SERVICE_NAME: "turnstep"})) if unnamed else resource


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
