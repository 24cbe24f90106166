"""The account of the running turn, kept small enough to be its result."""

from typing import Any

from pydantic_core import to_json

from turnstep.schemas import limits
from turnstep.schemas.conversation import ToolUse
from turnstep.schemas.frozen import Json, size_of
from turnstep.schemas.trace import TraceEntry

VALUE_BYTES = 2000
INSTRUCTIONS_BYTES = 16_000
# With the variables and the user's message, these leave a turn's result under the payload limit.
TRACE_BYTES = 256 * limits.KIB
REPLIES_BYTES = 256 * limits.KIB


class Report:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.replies: list[str] = []
        self.actions: list[ToolUse] = []
        self.trace: list[TraceEntry] = []
        self.error: str | None = None
        self.doing = ""
        self._trace_bytes = 0

    def note(self, entry: TraceEntry) -> None:
        self._trace_bytes += size_of(entry)
        if self._trace_bytes <= TRACE_BYTES:
            self.trace.append(entry)

    def used(self, name: str, topic: str, parameters: Json) -> None:
        self.actions.append(ToolUse(name=name, topic=topic, parameters=clip_each(parameters)))


def clip(value: Any, limit: int = VALUE_BYTES) -> Any:
    """The value itself if it is short, or else the start of its text."""
    data = value.encode() if isinstance(value, str) else to_json(value)
    return value if len(data) <= limit else f"{data[:limit].decode(errors='ignore')}… ({len(data)} bytes in all)"


def clip_each(values: Json) -> Json:
    if size_of(values) <= VALUE_BYTES:
        return values
    return {name: clip(value, VALUE_BYTES // len(values)) for name, value in values.items()}
