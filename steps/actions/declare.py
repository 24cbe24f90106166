"""`@action`, and the ways in which an attempt at an action can fail."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial, update_wrapper
from typing import Any, TypedDict, TypeVar, Unpack, overload

from turnstep.schemas.bindings import YEAR, OutputField, Terms
from turnstep.schemas.consent import Approver
from turnstep.schemas.events import Failure, FailureKind
from turnstep.schemas.frozen import Json

Function = TypeVar("Function", bound=Callable[..., Any])

_MARK = "__turnstep_action__"


@dataclass(frozen=True)
class ActionContext:
    """The call in progress. An action gets it by having a parameter of this type, which the model never sees."""

    idempotency_key: str
    """The same for every attempt at this call, and for no other call."""
    attempt: int = 1
    conversation_id: str | None = None
    values: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The context that the host gave the conversation, such as a tenant."""


class ActionOptions(TypedDict, total=False):
    description: str
    examples: list[str]
    requires: list[str]
    confirm: bool | str
    check: str
    question: str
    approver: Approver
    read_only: bool
    untrusted: bool
    guarded: bool | list[str]
    background: bool
    timeout: float
    start_timeout: float
    attempts: int
    repeatable: bool
    outputs: Mapping[str, str | Json | OutputField]


@overload
def action(function: Function, /) -> Function: ...
@overload
def action(**options: Unpack[ActionOptions]) -> Callable[[Function], Function]: ...
def action(
    function: Function | None = None, /, **options: Unpack[ActionOptions]
) -> Function | Callable[[Function], Function]:
    """Make a typed function, sync or async, an action. It stays an ordinary function.

    Its signature gives the schema, and its docstring the descriptions. The options are those of any binding.
    A partial, a bound method or an object with `__call__` does as well as a function.
    """
    terms = Terms.model_validate(options)

    def mark(function: Function) -> Function:
        try:
            setattr(function.__func__ if isinstance(function, staticmethod | classmethod) else function, _MARK, terms)
        except (AttributeError, TypeError, ValueError):  # A bound method or a frozen object takes no attribute.
            stand_in: Any = partial(function)
            if inspect.ismethod(function):
                update_wrapper(stand_in, function, updated=())
            return mark(stand_in)
        return function

    return mark if function is None else mark(function)


def declared_terms(candidate: object) -> Terms | None:
    """What `@action` was given, or None for anything that is not an action."""
    terms = getattr(candidate, _MARK, None) if callable(candidate) else None
    return terms if isinstance(terms, Terms) else None


def layers(function: Any) -> Iterator[Any]:
    """A callable, and in turn each that it hands its call to."""
    yield function
    if isinstance(function, partial):
        yield from layers(function.func)
    elif inspect.ismethod(function):
        yield from layers(function.__func__)
    elif hasattr(function, "__wrapped__"):
        yield from layers(function.__wrapped__)
    elif not (inspect.isroutine(function) or inspect.isclass(function)):
        yield from layers(function.__call__)


def name_of(function: Callable[..., Any]) -> str:
    named = next(layer for layer in layers(function) if hasattr(layer, "__name__") or not isinstance(layer, partial))
    return getattr(named, "__name__", type(named).__name__)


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
        message = str(message).encode(errors="replace").decode()  # a server's JSON can hold half a character
        # An action whose outcome is unknown is withheld, so nothing but a person can help.
        self.failure = Failure(
            kind="escalate" if outcome_unknown else kind, message=message, outcome_unknown=outcome_unknown
        )
        self.retry_after = None if retry_after is None else min(YEAR, retry_after)


class NotRetried(ActionFailed):
    """A failure after which no attempt follows, whatever its kind."""


class Unanswered(Exception):
    """Raise this when the request may have arrived, and nothing says what came of it. `cause` is only logged."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class UnusableResult(Exception):
    """The action ran, and what it returned cannot be passed on. The text is for the model, so it quotes no value."""


class Outdated(Exception):
    """An attempt assumed a plan, rules or inputs that are no longer its binding's."""
