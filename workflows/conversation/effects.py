"""A turn's effects, as Temporal activities and child workflows."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from temporalio import exceptions, workflow
from temporalio.exceptions import ActivityError, ApplicationError, FailureError, RetryState

from turnstep.schemas import limits
from turnstep.schemas.background import Launch
from turnstep.schemas.bundle import Bundle
from turnstep.schemas.calls import Call, Outcome, Plan
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.conversation import Memory
from turnstep.schemas.drafts import Slot
from turnstep.schemas.frozen import size_of
from turnstep.schemas.selection import UNKNOWN_DIGEST, Selection, SelectionRequest
from turnstep.workflows import attempts, room
from turnstep.workflows.conversation.background import Jobs
from turnstep.workflows.conversation.report import Report
from turnstep.workflows.conversation.slots import drafting
from turnstep.workflows.conversation.stopping import Stopper
from turnstep.workflows.revision import revised
from turnstep.workflows.select import select_tool
from turnstep.workflows.turn.effects import NoValidAnswer, Output, TurnFailed, Verdict


@dataclass
class DurableEffects:
    bundle: Bundle
    memory: Memory
    ask: Callable[[Confirmation], Awaitable[Verdict]]
    report: Callable[[], Report]
    """A turn that waits for a confirmation goes on in a new report."""
    digests_sent: set[str]
    """The digests of the lists of tools that this run has sent whole."""
    outbox: room.Outbox
    jobs: Jobs
    stopper: Stopper
    _bytes_before: int = field(default_factory=room.history_bytes)

    async def select(self, request: SelectionRequest, label: str, *, to_user: bool) -> Selection:
        self._need_room()
        if used := self.report().actions:
            label += f" after {used[-1].name}"
        slot = Slot(self.memory.turns, len(self.report().replies), self.report().message_id)
        try:
            with drafting(slot if to_user else None):
                selection = await self._select(request, label)
        except FailureError as error:  # A local activity's time-out or cancellation comes unwrapped.
            self._end_if_stopped()
            cause = attempts.cause_of(error)
            answered = isinstance(cause, ApplicationError) and cause.type == "InvalidSelection"
            failed = NoValidAnswer if answered else TurnFailed
            raise failed(_why_no_selection(error, self.bundle.settings.max_wait_seconds)) from None
        self._end_if_stopped()
        return selection

    async def prepare(self, call: Call, label: str) -> Outcome:
        self._need_room()
        await self.outbox.send(_bytes_of(call := self._ours(call)))
        return await attempts.prepare(call, summary=self._summary(label))

    async def act(self, call: Call, label: str, *, known: Plan | None, planned: Plan | None) -> Outcome:
        self._need_room()
        await self.outbox.send(2 * _bytes_of(call := self._ours(call)))  # Its plan may hold its inputs too.
        outcome = await attempts.perform(call, summary=self._summary(label), known=known, planned=planned)
        self.outbox.count(size_of(outcome))  # A local activity may have read it.
        return outcome

    def launch(self, launch: Launch, label: str) -> None:
        self.jobs.launch(launch.model_copy(update={"call": self._ours(launch.call)}), self._summary(label))

    async def confirm(self, question: Confirmation) -> Verdict:
        before = room.history_bytes()
        verdict = await self.ask(question)
        meanwhile = room.history_bytes() - before
        if question.approver == "staff" or (meanwhile > limits.MIB and revised()):
            self._bytes_before += meanwhile  # Other requests do not count against this turn.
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
        request = request.model_copy(update={"conversation_id": workflow.info().workflow_id})
        if (digest := request.actions_digest) in self.digests_sent:
            without_tools = request.options.model_copy(update={"custom_actions": []})
            try:
                return await self._step(request.model_copy(update={"options": without_tools}), label)
            except (ActivityError, ApplicationError) as error:
                cause = attempts.cause_of(error)
                if not (isinstance(cause, ApplicationError) and cause.type == UNKNOWN_DIGEST):
                    raise
                self.digests_sent.clear()  # A new worker lacks the other lists too.
        selection = await self._step(request, label)
        if digest:
            self.digests_sent.add(digest)
        return selection

    async def _step(self, request: SelectionRequest, label: str) -> Selection:
        queue, lean = self.bundle.selection_task_queue, self.bundle.settings.lean
        # History gets a regular activity's input from the workflow task, and a local activity's result.
        await (self.outbox.wait_for_room(limits.PAYLOAD_BYTES) if lean else self.outbox.send(_bytes_of(request)))
        wait = self.bundle.settings.max_wait_seconds
        selection = await select_tool(request, queue, summary=self._summary(label), local=lean, max_wait_seconds=wait)
        self.outbox.count(size_of(selection) if lean else 0)
        return selection

    def _ours(self, call: Call) -> Call:
        return call.model_copy(update={"conversation_id": workflow.info().workflow_id, "context": self.memory.context})

    def _summary(self, label: str) -> str:
        return f"Turn {self.memory.turns} · {label}".encode()[:150].decode(errors="ignore")

    def _end_if_stopped(self) -> None:
        """The SDK turns a task's cancellation into its activity's failure."""
        if self.stopper.by:
            raise asyncio.CancelledError

    def _need_room(self) -> None:
        if room.history_bytes() - self._bytes_before > limits.TURN_HISTORY_BYTES:
            raise TurnFailed(f"the turn passed its limit of {limits.TURN_HISTORY_BYTES} bytes of history")
        if room.is_spent():
            raise TurnFailed("this run's history is full; the next message begins a new run")


def _why_no_selection(error: FailureError, max_wait_seconds: float | None) -> str:
    cause = attempts.cause_of(error)
    # Temporal gives up early if the next retry would come too late.
    gave_up = isinstance(error, ActivityError) and error.retry_state == RetryState.TIMEOUT
    if not (max_wait_seconds and (gave_up or isinstance(cause, exceptions.TimeoutError))):
        return str(cause)
    last = cause.cause if isinstance(cause, exceptions.TimeoutError) else cause
    return f"the selection passed its limit of {max_wait_seconds:g} s (max_wait_seconds)" + (
        f": {last}" if last else ""
    )


def _bytes_of(request: Call | SelectionRequest) -> int:
    """One that is too large, or cannot be written at all, is refused before it is sent."""
    try:
        return min(size_of(request), limits.PAYLOAD_BYTES)
    except ValueError:
        return 0
