"""A failed action is data: it says what to do next."""

from typing import Literal

from turnstep.schemas.frozen import Record

FailureKind = Literal["ask_user", "retry_later", "escalate"]


class Failure(Record):
    """Why an action failed, in words fit for the model."""

    kind: FailureKind
    message: str
    outcome_unknown: bool = False
    """The action may have taken effect, so it must not be repeated."""
