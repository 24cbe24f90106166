"""What the registry needs from each kind of binding."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

from turnstep.schemas.bindings import Terms
from turnstep.schemas.calls import Attempt, Callee, Plan
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import Selection, SelectionRequest
from turnstep.steps.config.references import Place, Variables

Select = Callable[[SelectionRequest], Awaitable[Selection]]


class Runner:
    """A binding, made ready to run. Building one needs no secret and no connection."""

    kind = "unconnected"
    callee: Callee | None = None
    """Set where the workflow makes the call itself, so that `run` is never used."""

    def __init__(self, terms: Terms, place: Place) -> None:
        self.terms = terms
        self.place = place

    @cached_property
    def plan(self) -> Plan:
        """What is the same for every call."""
        terms = self.terms
        return Plan(
            kind=self.kind,
            attempts=terms.attempts or 1,
            timeout=terms.timeout,
            start_timeout=terms.start_timeout,
            repeatable=bool(terms.repeatable),
            callee=self.callee,
        )

    def prepare(self, variables: Variables) -> None:
        """Read the environment. Raises `ConfigError`."""

    def check(self, parameters: Json) -> None:
        """Refuse, with `ActionFailed`, inputs that the schema lets through and the binding cannot take."""

    async def run(self, attempt: Attempt) -> Any:
        """Make one attempt, and return its raw payload."""
        raise LookupError(f"{self.place.key} became a binding of kind {self.kind} while a call was in progress")

    async def close(self) -> None:
        """Let go of any connection. The runner may be used again."""
