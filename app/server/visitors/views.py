"""All that a visitor may see. Each field is copied by name, so one that is added elsewhere stays private."""

import logging
import uuid
from typing import Self

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException

from turnstep.app.server import bodies
from turnstep.app.server.problems import Kind, Refused, problem_of
from turnstep.schemas import consent, conversation, limits
from turnstep.schemas.conversation import Status, TurnResult

logger = logging.getLogger(__name__)

# Temporal answers a repeated update id with the first one's result, whoever sent either. So a visitor's ids are kept
# apart from all others: no choice of key can read a staff request's result, or take the id that one will need.
ID_PREFIX = "visitor:"
KEY_BYTES = limits.MESSAGE_ID_BYTES - len(ID_PREFIX)
_UNAVAILABLE: tuple[Kind, str] = ("unavailable", "the conversation cannot be reached just now; try again")
_INTERNAL: tuple[Kind, str] = ("internal", "the server failed")
_TOLD: dict[Kind, tuple[Kind, str]] = {
    "not_found": ("not_found", "there is no such conversation, message or turn"),
    "conflict": ("conflict", "the conversation cannot take this now"),
    "ended": ("ended", "the conversation has ended"),
    "invalid": ("invalid", "the conversation cannot take this; the server's log has the cause"),
    "no_worker": _UNAVAILABLE,
    "unavailable": _UNAVAILABLE,
    "timeout": ("timeout", "no answer in time; a message may still be answered, so repeat it under the same id"),
}


def update_id(key: str | None) -> str:
    return ID_PREFIX + (key or str(uuid.uuid4()))


def key_of(message_id: str) -> str | None:
    return message_id.removeprefix(ID_PREFIX) if message_id.startswith(ID_PREFIX) else None


class View(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Question(View):
    """What the customer is asked to confirm."""

    id: str
    question: str
    expires_at: str

    @classmethod
    def of(cls, asked: consent.Confirmation | None) -> Self | None:
        """A question for staff is not the customer's to read or answer."""
        if not asked or asked.approver != "user":
            return None
        return cls(id=asked.id, question=asked.question, expires_at=asked.expires_at)


class Conversation(View):
    """Where the conversation stands."""

    id: str
    welcome: str
    status: Status
    turns: int
    confirmation: Question | None
    """If there is none while the status is `confirming`, the conversation waits for staff."""

    @classmethod
    def of(cls, state: bodies.Conversation) -> Self:
        question = Question.of(state.confirmation)
        return cls(id=state.id, welcome=state.welcome, status=state.status, turns=state.turns, confirmation=question)


class Attachment(View):
    url: str
    media_type: str


class Progress(View):
    """The turn that is running."""

    number: int
    message_id: str | None
    """The visitor's key, if a visitor's message began the turn."""
    message: str | None
    attachments: list[Attachment]

    @classmethod
    def of(cls, turn: conversation.Progress | TurnResult) -> "Progress":
        return Progress(
            number=turn.number,
            message_id=key_of(turn.message_id),
            message=turn.message,
            attachments=[Attachment(url=each.url, media_type=each.media_type) for each in turn.attachments],
        )


class Turn(Progress):
    """A finished turn."""

    replies: list[str]
    by_person: bool
    failed: bool
    status: Status
    confirmation: Question | None
    started_at: str

    @classmethod
    def finished(cls, turn: TurnResult) -> Self:
        return cls(
            **dict(Progress.of(turn)),
            replies=turn.replies,
            by_person=turn.by_person,
            failed=turn.error is not None,
            status=turn.status,
            confirmation=Question.of(turn.confirmation),
            started_at=turn.started_at,
        )


class Transcript(View):
    """Finished turns, oldest first."""

    turns: list[Turn]
    expired: int


def refusal(error: Exception) -> Refused:
    """An error's own words can quote a variable, a queue or Temporal. Only those about the request itself are kept."""
    problem = problem_of(error)
    match error:
        case Refused(public=True):
            return error
        case HTTPException(status_code=404 | 405):
            return Refused("forbidden", "a visitor's token does not reach this route", public=True)
        case RequestValidationError() | HTTPException():
            return Refused(problem.kind, problem.message, public=True)
    if problem.kind not in ("not_found", "ended", "conflict"):
        logger.warning("A visitor's request failed (%s): %s", problem.kind, problem.message)
    return Refused(*_TOLD.get(problem.kind, _INTERNAL), public=True)
