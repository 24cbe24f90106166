"""A turn's effects, as Temporal activities and child workflows, and the report of what it emits."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeGuard, TypeVar

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError, FailureError

from turnstep.schemas import limits
from turnstep.schemas.bundle import Bundle
from turnstep.schemas.calls import Call, Outcome, Plan
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.conversation import Memory, ToolUse
from turnstep.schemas.frozen import Record, size_of
from turnstep.schemas.selection import UNKNOWN_DIGEST, Selection, SelectionRequest, digest_of
from turnstep.schemas.trace import Crashed, Ran, TraceEntry
from turnstep.workflows import attempts
from turnstep.workflows.revision import revised
from turnstep.workflows.select import select_tool
from turnstep.workflows.turn.effects import Doing, Output, Reply, TurnFailed, Verdict
from turnstep.workflows.turn.expressions import clip

# Temporal terminates a run at 50 MiB or 51,200 events. Past these, what is left is for answering the queue.
RUN_BYTES = 32 * limits.MIB
RUN_EVENTS = 40_000
R = TypeVar("R", bound=Record)

VALUE_BYTES = 2000
INSTRUCTIONS_BYTES = 16_000
# With the variables and the user's message, these leave a turn's result under the payload limit.
TRACE_BYTES = 256 * limits.KIB
REPLIES_BYTES = 256 * limits.KIB


def _history_bytes() -> int:
    return workflow.info().get_current_history_size()


@dataclass
class DurableEffects:
    bundle: Bundle
    memory: Memory
    ask: Callable[[Confirmation], Awaitable[Verdict]]
    report: Callable[[], "Report"]
    """A turn that waits for a confirmation goes on in a new report."""
    digests_sent: set[str]
    """The digests of the lists of tools that this run has sent whole."""
    _bytes_before: int = field(default_factory=_history_bytes)

    async def select(self, request: SelectionRequest, label: str) -> Selection:
        self._need_room()
        if used := self.report().actions:
            label += f" after {used[-1].name}"
        try:
            return await self._select(request, label)
        except FailureError as error:  # A local activity's time-out or cancellation comes unwrapped.
            raise TurnFailed(str(error.cause if isinstance(error, ActivityError) else error)) from None

    async def prepare(self, call: Call, label: str) -> Outcome:
        self._need_room()
        return await attempts.prepare(self._ours(call), summary=self._summary(label))

    async def act(self, call: Call, label: str, *, known: Plan | None, planned: Plan | None) -> Outcome:
        self._need_room()
        return await attempts.perform(self._ours(call), summary=self._summary(label), known=known, planned=planned)

    async def confirm(self, question: Confirmation) -> Verdict:
        before = _history_bytes()
        verdict = await self.ask(question)
        if question.approver == "staff":  # The customer's messages meanwhile do not count against this turn.
            self._bytes_before += _history_bytes() - before
        return verdict

    def revised(self) -> bool:
        return revised()

    def emit(self, output: Output) -> None:
        if isinstance(output, Exception) and not isinstance(output, TurnFailed):
            workflow.logger.error("Turn %d failed by a bug in turnstep", self.memory.turns, exc_info=output)
        self.report().add(output)

    def new_key(self) -> str:
        return str(workflow.uuid4())

    def now(self) -> float:
        return workflow.time()

    async def _select(self, request: SelectionRequest, label: str) -> Selection:
        """Tools are most of a request, so history holds each list once a run, and again if a worker lacks it."""
        digest = digest_of(tools) if (tools := request.options.custom_actions) else None
        request = request.model_copy(update={"conversation_id": workflow.info().workflow_id, "actions_digest": digest})
        if digest in self.digests_sent:
            without_tools = request.options.model_copy(update={"custom_actions": []})
            try:
                return await self._step(request.model_copy(update={"options": without_tools}), label)
            except (ActivityError, ApplicationError) as error:
                cause = error.cause if isinstance(error, ActivityError) else error
                if not (isinstance(cause, ApplicationError) and cause.type == UNKNOWN_DIGEST):
                    raise
                self.digests_sent.clear()  # A new worker lacks the other lists too.
        selection = await self._step(request, label)
        if digest:
            self.digests_sent.add(digest)
        return selection

    async def _step(self, request: SelectionRequest, label: str) -> Selection:
        queue, lean = self.bundle.selection_task_queue, self.bundle.settings.lean
        return await select_tool(request, queue, summary=self._summary(label), local=lean)

    def _ours(self, call: Call) -> Call:
        return call.model_copy(update={"conversation_id": workflow.info().workflow_id})

    def _summary(self, label: str) -> str:
        return f"Turn {self.memory.turns} · {label}".encode()[:150].decode(errors="ignore")

    def _need_room(self) -> None:
        if _history_bytes() - self._bytes_before > limits.TURN_HISTORY_BYTES:
            raise TurnFailed(f"the turn passed its limit of {limits.TURN_HISTORY_BYTES} bytes of history")
        if _history_bytes() > RUN_BYTES or workflow.info().get_current_history_length() > RUN_EVENTS:
            raise TurnFailed("this run's history is full; the next message begins a new run")


class Report:
    """What a turn has emitted, kept small enough to be its result."""

    def __init__(self) -> None:
        self.replies: list[str] = []
        self.actions: list[ToolUse] = []
        self.trace: list[TraceEntry] = []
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


def has_consent(entry: TraceEntry) -> TypeGuard[Ran]:
    return isinstance(entry, Ran) and entry.consent is not None


def _clipped(record: R) -> R:
    limit = {"instructions": INSTRUCTIONS_BYTES, "outputs": VALUE_BYTES, "before": VALUE_BYTES, "after": VALUE_BYTES}
    values = {name: clip(value, limit[name]) for name, value in record if name in limit}
    if size_of(parameters := getattr(record, "parameters", {})) > VALUE_BYTES:
        values["parameters"] = {name: clip(value, VALUE_BYTES // len(parameters)) for name, value in parameters.items()}
    return record.model_copy(update=values)
