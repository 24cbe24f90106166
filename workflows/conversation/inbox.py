"""The one queue through which a conversation changes."""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from typing import Any, Literal

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from turnstep.schemas import limits
from turnstep.schemas.background import Job
from turnstep.schemas.conversation import Answer, Message
from turnstep.schemas.frozen import Json, size_of
from turnstep.workflows.conversation.pacing import UPDATES_IN_FLIGHT
from turnstep.workflows.room import Outbox
from turnstep.workflows.turn.expressions import clip

Refusal = Literal["Invalid", "Conflict", "Ended", "Busy", "AlreadyAnswered"]


def refusal(kind: Refusal, message: str, *details: str) -> ApplicationError:
    """Fails one update, and leaves the conversation as it was."""
    return ApplicationError(clip(message, limits.FAILURE_CHARACTERS), *details, type=kind, non_retryable=kind != "Busy")


@dataclass(frozen=True)
class ReplyAsPerson:
    text: str
    actor: str | None = None


@dataclass(frozen=True)
class Announce:
    text: str
    actor: str | None = None


@dataclass(frozen=True)
class Supply:
    values: Json


@dataclass(frozen=True)
class HandBack: ...


@dataclass(frozen=True)
class Upgrade: ...


@dataclass(frozen=True)
class Stop:
    actor: str | None


@dataclass(frozen=True)
class TakeOver:
    actor: str | None


Urgent = Stop | TakeOver
"""These go to the head of the queue, and end whatever turn is under way."""
Command = Message | Answer | ReplyAsPerson | Announce | Supply | HandBack | Upgrade | Urgent | Job


@dataclass(frozen=True)
class Request:
    """An accepted update, whose sender waits for `result`; or else the job that the agent takes a turn for."""

    id: str
    command: Command
    task: int
    """The length of the history when it arrived, which is the same for all of one workflow task."""
    result: asyncio.Future[Any] = field(default_factory=asyncio.Future)


class Inbox:
    def __init__(self, answered: list[tuple[str, list[str]]], outbox: Outbox) -> None:
        # Update ids are de-duplicated within one run only, so recent ones cross continue-as-new.
        self._earlier = {message_id: run_id for run_id, ids in answered for message_id in ids}
        self._accepted: list[str] = []
        self._outbox = outbox
        self.waiting: deque[Request] = deque()
        self._unanswered = 0
        self.draining = False
        self.closed = False

    def admit(self, *, urgent: bool = False) -> None:
        """Refuse the current update, if it must not join the queue. A refusal here leaves nothing in history."""
        message_id = update_id()
        if len(message_id.encode()) > limits.MESSAGE_ID_BYTES:
            raise refusal("Invalid", f"a message id may take {limits.MESSAGE_ID_BYTES} bytes at most")
        if run_id := self._earlier.get(message_id):
            raise refusal("AlreadyAnswered", f"this message was answered in run {run_id}", run_id)
        if self.closed:
            raise refusal("Ended", "the conversation has ended")
        if self.draining and not urgent:
            raise refusal("Busy", "the conversation is continuing as new; send this again under the same id")
        if self._unanswered >= UPDATES_IN_FLIGHT and not urgent:
            raise refusal("Busy", "the conversation's queue is full; send this again under the same id")

    async def submit(self, command: Command) -> Any:
        request = Request(update_id(), command, workflow.info().get_current_history_length())
        self._accepted.append(request.id)
        urgent = sum(isinstance(each.command, Urgent) for each in self.waiting)
        self.waiting.insert(urgent if isinstance(command, Urgent) else len(self.waiting), request)
        self._unanswered += 1
        try:
            result = await request.result
        finally:
            self._unanswered -= 1
        await self._outbox.send(size_of(result))
        return result

    @property
    def urgent(self) -> Urgent | None:
        return self.waiting[0].command if self.waiting and isinstance(self.waiting[0].command, Urgent) else None

    def close(self, error: ApplicationError) -> None:
        self.closed = True
        while self.waiting:
            self.waiting.popleft().result.set_exception(error)

    @property
    def accepted(self) -> int:
        return len(self._accepted)

    def answered(self) -> list[tuple[str, list[str]]]:
        """The newest ids, for the next run."""
        runs: dict[str, list[str]] = {}
        everything = self._earlier | dict.fromkeys(self._accepted, workflow.info().run_id)
        newest = list(everything)[-limits.REMEMBERED_MESSAGE_IDS :]
        while size_of(newest) > limits.REMEMBERED_BYTES:  # JSON takes up to six bytes for one of an id's
            del newest[: len(newest) // 10]
        for message_id in newest:
            runs.setdefault(everything[message_id], []).append(message_id)
        return list(runs.items())


def update_id() -> str:
    update = workflow.current_update_info()
    assert update, "only update handlers reach the inbox"
    return update.id
