"""Stopping the running turn, for a request that cannot wait for it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from temporalio import workflow

from turnstep.schemas.events import AgentMessage
from turnstep.workflows.conversation.inbox import Inbox, Urgent
from turnstep.workflows.turn.invoke import interrupt
from turnstep.workflows.turn.state import Turn

# Or the next turn's model would take up the message that was left unanswered.
STOPPED = "(This answer was stopped before it was finished.)"


class Stopper:
    """The turn runs in the dispatcher's own task, since one more task would change the order of a run's commands."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self.turn: Turn | None = None
        self._task: asyncio.Task[None] | None = None
        self._asking = False
        self.by: Urgent | None = None
        """What has stopped the running turn."""

    @contextmanager
    def running(self, turn: Turn) -> Iterator[None]:
        self.turn, self._task = turn, asyncio.current_task()
        try:
            yield
        except asyncio.CancelledError:
            if not (self.by and self._task and self._task.uncancel() == 0):
                raise
            turn.memory.history.append(AgentMessage(text=STOPPED))
        finally:
            self.turn = None

    @contextmanager
    def asking(self) -> Iterator[None]:
        """A turn that waits for an answer is not cancelled: the request withdraws its question."""
        self._asking = True
        try:
            yield
        finally:
            self._asking = False

    async def watch(self) -> None:
        """A condition is tested only once the turn has taken in all that came with the request, such as a result."""
        while True:
            await workflow.wait_condition(self._is_due)
            if self._is_due() and self.turn and self._task:
                self.by = self._inbox.urgent
                interrupt(self.turn)
                self._task.cancel()

    def _is_due(self) -> bool:
        return bool(self.turn and self._inbox.urgent and not (self.by or self._asking))
