"""`@action`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict, TypeVar, Unpack, overload

from turnstep.schemas.bindings import OutputField, Terms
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


class ActionOptions(TypedDict, total=False):
    description: str
    examples: list[str]
    requires: list[str]
    confirm: bool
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
    """
    terms = Terms.model_validate(options)

    def mark(function: Function) -> Function:
        setattr(function, _MARK, terms)
        return function

    return mark if function is None else mark(function)


def declared_terms(candidate: object) -> Terms | None:
    """What `@action` was given, or None for anything that is not an action."""
    terms = getattr(candidate, _MARK, None) if callable(candidate) else None
    return terms if isinstance(terms, Terms) else None
