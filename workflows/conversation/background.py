"""Background actions. Each is a child workflow that outlives the run, and signals the conversation when it ends.

A job leaves the conversation's memory in the same step that takes its outcome up. So it is told of exactly once,
however often the outcome arrives.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import FailureError

from turnstep.schemas.background import ENDED, RECORD_TURN, WORKFLOW, Ended, Job, Launch, workflow_id_of
from turnstep.schemas.calls import Outcome, unknown_outcome
from turnstep.schemas.conversation import Memory, TurnResult
from turnstep.schemas.events import Failure
from turnstep.schemas.frozen import size_of
from turnstep.workflows import attempts
from turnstep.workflows.room import Outbox


@workflow.defn(name=WORKFLOW, sandboxed=False)
class BackgroundAction:
    @workflow.run
    async def run(self, launch: Launch) -> Outcome:
        call = launch.call
        try:
            outcome = await attempts.perform(call, summary=call.action_id, planned=launch.plan)
        except asyncio.CancelledError:
            outcome = Outcome(failure=unknown_outcome(call.action_id))
        if outcome.again:  # Whatever was agreed to is no longer what would run.
            changed = Failure(kind="retry_later", message=f"{call.action_id} did not run, since its binding changed.")
            outcome = Outcome(failure=outcome.failure or changed, attempts=outcome.attempts)
        if plan := outcome.plan:
            outcome = outcome.model_copy(update={"plan": plan.policy.model_copy(update={"rules": plan.rules})})
        with suppress(FailureError):  # The conversation has ended, and this workflow's result is the only record.
            conversation = workflow.get_external_workflow_handle(call.conversation_id or "")
            await conversation.signal(ENDED, Ended(id=launch.id, outcome=outcome))
        return outcome


class Jobs:
    """One run's side of them."""

    def __init__(self, memory: Memory, outbox: Outbox, hook_ended: Callable[[Job, Outcome], None]) -> None:
        self._memory, self._outbox, self._hook_ended = memory, outbox, hook_ended
        self.ended: dict[str, Outcome] = {}
        """By job id, until each has had its turn."""
        self.starting = 0
        """A run must not close before what it starts here is in its history."""
        self._tasks: list[asyncio.Task[None]] = []

    def launch(self, launch: Launch, summary: str) -> None:
        self.starting += 1
        self._tasks.append(asyncio.create_task(self._watch(launch, summary)))

    def note(self, ended: Ended) -> None:
        for job in self._memory.background:
            if job.id == ended.id and job.by == "hook":
                self._hook_ended(self._remove(job.id), ended.outcome)
            elif job.id == ended.id:
                self.ended.setdefault(job.id, ended.outcome)

    def take(self) -> tuple[Job, Outcome]:
        first = next(iter(self.ended))
        return self._remove(first), self.ended.pop(first)

    def record(self, turn: TurnResult) -> None:
        """No update returns the agent's own turn, so it enters history as an activity's input."""
        self.starting += 1
        self._tasks.append(asyncio.create_task(self._record(turn)))

    def _remove(self, job_id: str) -> Job:
        jobs = {job.id: job for job in self._memory.background}
        job = jobs.pop(job_id)
        self._memory.background = list(jobs.values())
        return job

    async def _watch(self, launch: Launch, summary: str) -> None:
        """A child that is terminated sends no signal. Only the run that started it can learn of that."""
        name = launch.call.action_id
        try:
            try:
                await self._outbox.send(size_of(launch))
                child = await workflow.start_child_workflow(
                    WORKFLOW,
                    launch,
                    id=workflow_id_of(name, launch.id),
                    parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                    static_summary=summary,
                )
            finally:
                self.starting -= 1
            await child
        except FailureError:
            self.note(Ended(id=launch.id, outcome=Outcome(failure=unknown_outcome(name))))

    async def _record(self, turn: TurnResult) -> None:
        await self._outbox.send(size_of(turn))
        self.starting -= 1
        with suppress(FailureError):
            await workflow.execute_activity(
                RECORD_TURN,
                turn,
                summary=f"Turn {turn.number} · result",
                schedule_to_close_timeout=attempts.STEP_TIMEOUT_IN_ALL,
                retry_policy=attempts.ONCE,
            )
