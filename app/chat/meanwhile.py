"""What a conversation does by itself: its background actions, and the agent's own turns when they end."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from turnstep.schemas.background import workflow_id_of
from turnstep.schemas.conversation import ConversationState, TurnResult
from turnstep.schemas.trace import Ran
from turnstep.workflows import ConversationClient

POLL_SECONDS = 0.3


class Meanwhile:
    """Hands each turn that no line asked for to `show`, once and in order."""

    def __init__(
        self,
        conversation: ConversationClient,
        client: Client,
        state: ConversationState,
        show: Callable[[TurnResult], None],
    ) -> None:
        self._conversation, self._client, self._show = conversation, client, show
        self._seen, self._expected = state.turns, bool(state.background)
        self._screen = asyncio.Lock()

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        watcher = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            watcher.cancel()

    @asynccontextmanager
    async def paused(self) -> AsyncIterator[None]:
        async with self._screen:
            yield

    async def before(self, turn: TurnResult) -> None:
        """Catch up with what came before a turn that the caller shows itself."""
        await self._show_up_to(turn.number - 1)
        self._seen = max(self._seen, turn.number)
        self._expected |= any(isinstance(entry, Ran) and entry.background for entry in turn.trace)

    async def catch_up(self) -> ConversationState:
        state = await self._conversation.state()
        await self._show_up_to(state.turns)
        self._expected = bool(state.background) or self._seen < state.turns
        return state

    async def finish(self, tell: Callable[[str], None]) -> None:
        """The chat's worker is the only one on its task queue, so whatever it left running would stand still."""
        told = False
        while await self._is_busy():
            if not told:
                tell("Waiting for what runs in the background. Ctrl-C leaves it until you resume.")
            told = True
            await asyncio.sleep(POLL_SECONDS)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if self._expected:
                async with self._screen:
                    with suppress(RPCError):  # The next line reports it, if it lasts.
                        await self.catch_up()

    async def _show_up_to(self, number: int) -> None:
        if number > self._seen:
            for turn in (await self._conversation.transcript(last=number - self._seen, before=number + 1)).turns:
                if turn.number > self._seen:
                    self._seen = turn.number
                    self._show(turn)

    async def _is_busy(self) -> bool:
        """Behind a question, or after the end, the agent takes no turn. Only the actions are waited for then."""
        state = await self.catch_up() if self._expected else None
        if state and self._expected and state.status in ("open", "escalated"):
            return True
        run = await self._client.get_workflow_handle(self._conversation.id).describe()
        children = {child.workflow_id for child in run.raw_description.pending_children}  # `on_waiting` among them
        if children and run.status == WorkflowExecutionStatus.RUNNING:
            return True
        children |= {workflow_id_of(job.name, job.id) for job in (state.background if state else [])}
        return any([await self._is_running(child) for child in children])

    async def _is_running(self, workflow_id: str) -> bool:
        try:
            return (await self._client.get_workflow_handle(workflow_id).describe()).close_time is None
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
