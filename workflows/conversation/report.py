"""What a turn has emitted, kept small enough to be its result."""

from typing import TypeGuard, TypeVar

from turnstep.schemas import limits
from turnstep.schemas.conversation import ToolUse, TurnResult
from turnstep.schemas.frozen import Record, size_of
from turnstep.schemas.trace import Crashed, Ran, TraceEntry
from turnstep.workflows.turn.effects import Doing, Output, Reply, TurnFailed
from turnstep.workflows.turn.expressions import clip

R = TypeVar("R", bound=Record)

VALUE_BYTES = 2000
INSTRUCTIONS_BYTES = 16_000
TRACE_BYTES = 256 * limits.KIB
REPLIES_BYTES = 256 * limits.KIB


class Report:
    def __init__(self, message_id: str = "") -> None:
        self.message_id = message_id
        self.replies: list[str] = []
        self.actions: list[ToolUse] = []
        self.trace: list[TraceEntry] = []
        self.untraced = 0
        self.error: str | None = None
        self.doing = ""
        self._trace_bytes = 0

    def add(self, output: Output) -> None:
        match output:
            case Reply(text, fixed):
                if not fixed and size_of([*self.replies, text]) > REPLIES_BYTES:
                    raise TurnFailed(f"the turn passed its limit of {REPLIES_BYTES} (reply size)")
                self.replies.append(text)
            case Doing(text):
                self.doing = text
            case ToolUse():
                self.actions.append(_clipped(output))
            case TurnFailed():
                self.error = clip(str(output), VALUE_BYTES)
            case Exception():
                self.error = clip(f"{type(output).__name__}: {output}", VALUE_BYTES)
                self.trace.append(Crashed(error=type(output).__name__))
            case _:
                entry = _clipped(output)
                self._trace_bytes += 0 if has_consent(entry) else size_of(entry)
                if self._trace_bytes <= TRACE_BYTES or has_consent(entry):
                    self.trace.append(entry)
                else:
                    self.untraced += 1


def fitted(result: TurnResult) -> TurnResult:
    """Each part has its limit, but at their largest they do not fit one payload. The details then give way."""
    if size_of(result) <= limits.PAYLOAD_BYTES:
        return result
    consents = list(filter(has_consent, result.trace))
    actions = [ToolUse(name=use.name, topic=use.topic) for use in result.actions]
    untraced = result.untraced + len(result.trace) - len(consents)
    return result.model_copy(update={"actions": actions, "trace": consents, "untraced": untraced})


def has_consent(entry: TraceEntry) -> TypeGuard[Ran]:
    return isinstance(entry, Ran) and entry.consent is not None


def _clipped(record: R) -> R:
    limit = {"instructions": INSTRUCTIONS_BYTES, "outputs": VALUE_BYTES, "before": VALUE_BYTES, "after": VALUE_BYTES}
    values = {name: clip(value, limit[name]) for name, value in record if name in limit}
    if size_of(parameters := getattr(record, "parameters", {})) > VALUE_BYTES:
        each = {name: clip(value, VALUE_BYTES // len(parameters)) for name, value in parameters.items()}
        values["parameters"] = each if size_of(list(each)) <= VALUE_BYTES else {"…": clip(parameters, VALUE_BYTES)}
    if more_calls := getattr(record, "more_calls", []):
        values["more_calls"] = list(map(_clipped, more_calls))
    return record.model_copy(update=values)
