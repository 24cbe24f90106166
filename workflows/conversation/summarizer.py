"""Keeping a conversation's history short and its summary current, beside its turns. No reply waits for it."""

import asyncio
from collections.abc import Callable

from temporalio import workflow
from temporalio.exceptions import FailureError, is_cancelled_exception

from turnstep.schemas import limits
from turnstep.schemas.conversation import Memory, Summary
from turnstep.schemas.events import Event
from turnstep.schemas.frozen import size_of
from turnstep.schemas.trace import Summarized
from turnstep.workflows import attempts, room
from turnstep.workflows.select import select_tool
from turnstep.workflows.turn import budget, summary
from turnstep.workflows.turn.program import Program

NEWS_KEPT = 5
SMALLEST_BATCH_CHARACTERS = 1000


class Summarizer:
    """A call that is running when the run ends is abandoned, and the next run makes it again."""

    def __init__(self, memory: Memory, program: Callable[[], Program], outbox: room.Outbox) -> None:
        self._memory, self._program, self._outbox = memory, program, outbox
        self._characters = summary.BATCH_CHARACTERS
        self._running: asyncio.Task[None] | None = None

    def trim(self, max_bytes: int = limits.WINDOW_BYTES) -> None:
        if lost := summary.trim(self._program(), self._memory, max_bytes):
            self._note(Summarized(events=lost, error="they were dropped for want of room before they were summarized"))

    def catch_up(self) -> None:
        """Call this between turns. After a failure, it is also what tries again."""
        if self._program().settings.summarize and (self._running is None or self._running.done()):
            self._running = asyncio.create_task(self._catch_up())

    def stop(self) -> None:
        if self._running:
            self._running.cancel()

    def news(self) -> list[Summarized]:
        """What has happened since this was last asked."""
        if not (kept := self._memory.summary):
            return []
        self._memory.summary = kept.model_copy(update={"unreported": []})
        return kept.unreported

    async def _catch_up(self) -> None:
        while not budget.is_spent(self._program().settings, self._memory) and not room.is_spent():
            if not (batch := summary.due(self._program(), self._memory, self._characters)):
                return
            try:
                await self._fold(batch)
            except FailureError as error:
                cause = str(attempts.cause_of(error))
                if "overflows the context" in cause and self._characters > SMALLEST_BATCH_CHARACTERS:
                    self._characters //= 2
                    continue
                if not is_cancelled_exception(error):
                    self._note(Summarized(events=len(batch), error=cause[: limits.FAILURE_CHARACTERS]))
                return

    async def _fold(self, batch: list[Event]) -> None:
        """A regular activity even for a lean agent, since a local one would hold up the next message."""
        program, memory = self._program(), self._memory
        request = summary.request(program, memory, batch, self._characters)
        request = request.model_copy(update={"conversation_id": workflow.info().workflow_id})
        await self._outbox.send(size_of(request))
        written = await select_tool(
            request, program.bundle.selection_task_queue, summary=f"Summarize {len(batch)} events"
        )
        summary.extend(memory, batch, written.text)
        budget.spend_in_conversation(program.settings, memory, budget.spent_on(request, written))
        text = written.text[: limits.SUMMARY_CHARACTERS]
        self._note(Summarized(events=len(batch), summary=text, answered_by=written.answered_by, usage=written.usage))

    def _note(self, entry: Summarized) -> None:
        kept = self._memory.summary or Summary()
        self._memory.summary = kept.model_copy(update={"unreported": [*kept.unreported, entry][-NEWS_KEPT:]})
