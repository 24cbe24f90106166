"""Consent as data: a binding's rules, the question that they lead to, and the record of its answer."""

import hashlib
from typing import Any, Literal

from pydantic import field_serializer
from pydantic_core import to_jsonable_python

from turnstep.schemas.expressions import Expression, Template
from turnstep.schemas.frozen import Json, Record, added

Approver = Literal["user", "staff"]


class Rules(Record):
    """The keys of a binding that decide whether a call may run, parsed and with their names resolved."""

    confirm: bool | Expression = False
    check: str | None = None
    check_takes: list[str] | None = None
    """The inputs that the check declares, if it takes no others."""
    check_settles: list[str] = []
    """Those that it declares just as the action does. It gets them as they were given, to validate them only once."""
    question: Template | None = None
    approver: Approver = "user"
    untrusted: bool = False
    guarded: bool | list[str] = False
    background: bool = False

    @field_serializer("confirm", "question")
    def _whole(self, tree: Any) -> Any:
        """A node's `kind` is a default, which a compact payload would leave out."""
        return to_jsonable_python(tree)

    @property
    def come_first(self) -> bool:
        """Something must be decided before a call runs."""
        return bool(self.confirm or self.check or self.guarded or self.background)

    @property
    def are_new(self) -> bool:
        """A worker of the first release would not apply them: it knows only `confirm = true`."""
        return self not in (Rules(), Rules(confirm=True))

    @property
    def digest(self) -> str:
        """Empty if there are no rules."""
        stated = self.model_dump_json(exclude_defaults=True) if self != Rules() else ""
        return stated and hashlib.sha256(stated.encode()).hexdigest()[:16]


class Confirmation(Record):
    """One call that waits for a yes or no."""

    id: str
    name: str
    parameters: Json
    """All that will be sent, bound inputs included. Show a customer the `question` instead."""
    expires_at: str
    question: str = added("")
    approver: Approver = added("user")
    asked_at: str = added("")


class Consent(Record):
    """What was asked about a call, and what came of it."""

    id: str
    question: str
    """As it was shown."""
    parameters: Json
    approver: Approver = "user"
    reason: str
    """Why the call needed a yes."""
    asked_at: str
    outcome: Literal["approved", "declined", "lapsed", "withdrawn"] = "withdrawn"
    by: Approver | None = None
    """Who answered, if anyone did."""
    actor: str | None = None
    at: str = ""
    """When it was answered, or else when it stopped waiting."""
    cause: str | None = None
    """Why it was withdrawn, which can also follow a yes."""


class Provenance(Record):
    """What a conversation knows of where its text came from. It outlasts the window."""

    exposed: bool = False
    """Untrusted text has arrived, so whatever the model writes may be a stranger's."""
    said: str = ""
    """The user's latest messages, one a line."""
    found: str = ""
    """The latest values of trusted results, one a line, less their echoes."""
    planted: list[str] = []
    """Unvouched values that were given to writes. A trusted service may hand them back."""
    too_much_planted: bool = False
    """They no longer fit, so no new result vouches for anything."""
    untrusted_variables: list[str] = []
