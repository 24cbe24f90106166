"""The ways in which one attempt at an action can fail."""

from turnstep.schemas.bindings import YEAR
from turnstep.schemas.events import Failure, FailureKind


class ActionFailed(Exception):
    """Raise this in an action to tell the model what to do next. Only `retry_later` is tried again.

    Args:
        kind: `ask_user`, `retry_later` or `escalate`.
        message: What the model is told.
        retry_after: The seconds to leave before another attempt.
        outcome_unknown: The action may have taken effect, so it is not offered again.
    """

    def __init__(
        self, kind: FailureKind, message: str, *, retry_after: float | None = None, outcome_unknown: bool = False
    ) -> None:
        super().__init__(message)
        message = message.encode(errors="replace").decode()  # a server's JSON can hold half a character
        # An action whose outcome is unknown is withheld, so nothing but a person can help.
        self.failure = Failure(
            kind="escalate" if outcome_unknown else kind, message=message, outcome_unknown=outcome_unknown
        )
        self.retry_after = None if retry_after is None else min(YEAR, retry_after)


class Unanswered(Exception):
    """The request may have arrived, and nothing says what came of it."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class UnusableResult(Exception):
    """The action ran, and what it returned cannot be passed on. The text is for the model, so it quotes no value."""


class Outdated(Exception):
    """An attempt assumed a plan that its binding no longer has."""
