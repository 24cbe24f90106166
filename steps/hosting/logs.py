"""A worker's log: one JSON object a line, on stderr."""

import json
import logging
from datetime import UTC, datetime

from opentelemetry import trace
from temporalio import activity, workflow
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

from turnstep.schemas.frozen import Json
from turnstep.steps.config.settings import Settings
from turnstep.steps.telemetry.observers import conversation_id

# Below warnings, these log each request: its URL, which may hold a secret or a parameter, or its whole body.
_TALKATIVE = ("httpx", "httpx2", "httpcore", "httpcore2", "openai", "mcp")


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(JsonFormatter() if settings.log_format == "json" else text)
    logging.basicConfig(level=settings.log_level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _TALKATIVE:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))
    activity.logger.activity_info_on_message = workflow.logger.workflow_info_on_message = settings.log_format == "text"


def forward_core_logs() -> None:
    """Temporal's Rust core would otherwise print lines of its own form."""
    forwarded = LoggingConfig(LoggingConfig.default.filter, LogForwardingConfig(logging.getLogger("temporalio")))
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=forwarded)), error_if_already_set=False)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_whereabouts(),
        }
        if (span := trace.get_current_span().get_span_context()).is_valid:
            line |= {"trace_id": f"{span.trace_id:032x}", "span_id": f"{span.span_id:016x}"}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def _whereabouts() -> Json:
    """A conversation's id is its workflow's, unless a user's own workflow has given another."""
    if activity.in_activity():
        info = activity.info()
        where = {"activity": info.activity_type, "attempt": info.attempt}
        return {"conversation_id": conversation_id.get() or info.workflow_id, "run_id": info.workflow_run_id, **where}
    if workflow.in_workflow():
        return {"conversation_id": workflow.info().workflow_id, "run_id": workflow.info().run_id}
    return {}
