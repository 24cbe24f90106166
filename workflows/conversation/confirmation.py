"""Every rule of a confirmation: what the user is asked, what counts as an answer, and how long it waits."""

import contextlib
from datetime import timedelta

from temporalio import workflow

from turnstep.schemas import limits
from turnstep.schemas.conversation import Answer, Confirmation
from turnstep.schemas.frozen import Json, size_of
from turnstep.schemas.names import readable
from turnstep.workflows.conversation.inbox import Inbox, Request, Send
from turnstep.workflows.turn.effects import Superseded, TurnFailed
from turnstep.workflows.turn.expressions import clip, show

# Temporal takes 2,000 updates in a run, and a run cannot continue as new while it waits for a confirmation.
UPDATES_PER_RUN = 1900


class PendingConfirmation:
    """One question, from when it is asked until it is answered, passed over or expired."""

    def __init__(self, name: str, parameters: Json, seconds: float, inbox: Inbox) -> None:
        if size_of(parameters) > limits.RESULT_BYTES:
            raise TurnFailed(f'the parameters of "{name}" are too large to confirm: over {limits.RESULT_BYTES} bytes')
        self._inbox, self._expiry = inbox, workflow.now() + timedelta(seconds=seconds)
        self._earlier = {request.id for request in inbox.waiting}
        self.call = Confirmation(
            id=str(workflow.uuid4()), name=name, parameters=parameters, expires_at=self._expiry.isoformat()
        )
        inbox.draining = False  # The answer must be let in, even if the run is full.

    def question(self) -> str:
        lines = [f"- {readable(name)}: {show(value)}" for name, value in self.call.parameters.items()]
        text = clip("\n".join([f"Please confirm: {readable(self.call.name)}", *lines]), limits.MESSAGE_CHARACTERS)
        return f"{text}\nAnswer yes or no."

    async def next(self, turn: int) -> Request:
        """The next request that is an answer or needs no model. Raises `Superseded` once none can come."""
        waiting = self._inbox.waiting
        if self._inbox.accepted >= UPDATES_PER_RUN or workflow.now() >= self._expiry:
            raise Superseded
        if not waiting:
            with contextlib.suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: bool(waiting),
                    timeout=self._expiry - workflow.now(),
                    timeout_summary=f"Turn {turn} · await confirmation of {self.call.name[:40]}",
                )
        if not waiting or (isinstance(waiting[0].command, Send) and self.verdict(waiting[0]) is None):
            raise Superseded  # Any other message is left in the queue, and takes a turn of its own.
        return waiting.popleft()

    def verdict(self, request: Request) -> bool | None:
        """Whether a request approves or declines the call. None if it is no answer to it."""
        match request.command:
            case _ if request.id in self._earlier:  # a "yes" that was sent before the question
                return None
            case Answer(confirmation_id=self.call.id, approved=approved):
                return approved
            case Send(text):
                return {"yes": True, "no": False}.get(text.strip().rstrip(".!").casefold())
        return None
