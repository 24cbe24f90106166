"""A turn's effects, as Temporal activities and child workflows."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from turnstep.schemas import limits
from turnstep.schemas.bundle import Bundle
from turnstep.schemas.calls import Call, Outcome
from turnstep.schemas.conversation import Memory
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import UNKNOWN_DIGEST, Selection, SelectionRequest, digest_of
from turnstep.workflows.act import perform
from turnstep.workflows.select import select_tool
from turnstep.workflows.turn.effects import TurnFailed

# Temporal terminates a run at 50 MiB or 51,200 events. Past these, what is left is for answering the queue.
RUN_BYTES = 32 * limits.MIB
RUN_EVENTS = 40_000


def _history_bytes() -> int:
    return workflow.info().get_current_history_size()


@dataclass
class DurableEffects:
    bundle: Bundle
    memory: Memory
    ask_user: Callable[[str, Json], Awaitable[bool]]
    offers_sent: set[str]
    """The digests of the lists of tools that this run has sent whole."""
    _bytes_before: int = field(default_factory=_history_bytes)

    async def select(self, request: SelectionRequest, label: str) -> Selection:
        self._need_room()
        try:
            return await self._select(request, label)
        except (ActivityError, ApplicationError) as error:
            raise TurnFailed(str(error.cause if isinstance(error, ActivityError) else error)) from None

    async def act(self, call: Call, label: str) -> Outcome:
        self._need_room()
        call = call.model_copy(update={"conversation_id": workflow.info().workflow_id})
        contract = self.bundle.contracts.get(call.target)
        return await perform(call, summary=self._summary(label), known=contract.plan if contract else None)

    async def confirm(self, name: str, parameters: Json) -> bool:
        return await self.ask_user(name, parameters)

    def new_key(self) -> str:
        return str(workflow.uuid4())

    def now(self) -> float:
        return workflow.time()

    async def _select(self, request: SelectionRequest, label: str) -> Selection:
        """Tools are most of a request, so history holds each list once a run, and again if a worker lacks it."""
        digest = digest_of(tools) if (tools := request.options.custom_actions) else None
        request = request.model_copy(update={"conversation_id": workflow.info().workflow_id, "actions_digest": digest})
        if digest in self.offers_sent:
            without_tools = request.options.model_copy(update={"custom_actions": []})
            try:
                return await self._step(request.model_copy(update={"options": without_tools}), label)
            except (ActivityError, ApplicationError) as error:
                cause = error.cause if isinstance(error, ActivityError) else error
                if not (isinstance(cause, ApplicationError) and cause.type == UNKNOWN_DIGEST):
                    raise
                self.offers_sent.clear()  # A new worker lacks the other lists too.
        selection = await self._step(request, label)
        if digest:
            self.offers_sent.add(digest)
        return selection

    async def _step(self, request: SelectionRequest, label: str) -> Selection:
        queue, lean = self.bundle.selection_task_queue, self.bundle.settings.lean
        return await select_tool(request, queue, summary=self._summary(label), local=lean)

    def _summary(self, label: str) -> str:
        return f"Turn {self.memory.turns} · {label}".encode()[:150].decode(errors="ignore")

    def _need_room(self) -> None:
        if _history_bytes() - self._bytes_before > limits.TURN_HISTORY_BYTES:
            raise TurnFailed(f"the turn passed its limit of {limits.TURN_HISTORY_BYTES} bytes of history")
        if _history_bytes() > RUN_BYTES or workflow.info().get_current_history_length() > RUN_EVENTS:
            raise TurnFailed("this run's history is full; the next message begins a new run")
