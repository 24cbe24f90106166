"""All that a turn needs from outside, and all that it tells. The conversation supplies it, and a test from memory."""

from dataclasses import dataclass
from typing import Literal, Protocol

from turnstep.schemas.background import Launch
from turnstep.schemas.calls import Call, Outcome, Plan
from turnstep.schemas.consent import Approver, Confirmation
from turnstep.schemas.conversation import ToolUse
from turnstep.schemas.selection import Selection, SelectionRequest
from turnstep.schemas.trace import TraceEntry


class TurnFailed(Exception):
    """The turn cannot go on. The user gets the agent's error message, and the operator this one."""


class NoValidAnswer(TurnFailed):
    """The model answered, and so was paid, but no repair made the answer valid."""


class Superseded(Exception):
    """The user moved on, or never answered, while the turn waited for a confirmation."""


@dataclass(frozen=True)
class Verdict:
    """How a question stopped waiting."""

    outcome: Literal["approved", "declined", "lapsed", "withdrawn"]
    by: Approver | None = None
    actor: str | None = None
    cause: str | None = None
    ends_turn: bool = False
    """Nobody waits for the rest of the turn."""


@dataclass(frozen=True)
class Reply:
    text: str
    fixed: bool = False
    """It is an error or escalation message or a question, which is delivered whatever came before it."""


@dataclass(frozen=True)
class Doing:
    """The step under way, for someone who waits."""

    text: str


Output = TraceEntry | ToolUse | Reply | Doing | Exception
"""An exception is what ended the turn. Any but `TurnFailed` is a bug of ours."""


class Effects(Protocol):
    async def select(self, request: SelectionRequest, label: str, *, to_user: bool) -> Selection:
        """With `to_user`, a reply would reach the user just as the model writes it."""

    async def prepare(self, call: Call, label: str) -> Outcome:
        """The binding's plan and rules as they are now, with the call's inputs settled; or why it could not run."""

    async def act(self, call: Call, label: str, *, known: Plan | None, planned: Plan | None) -> Outcome: ...

    def launch(self, launch: Launch, label: str) -> None:
        """Start a call that the turn does not wait for."""

    async def confirm(self, question: Confirmation) -> Verdict: ...

    def revised(self) -> bool:
        """False only while replaying what the first release did. Ask where the current rules would do otherwise."""

    def emit(self, output: Output) -> None:
        """Tell the outside. Raises `TurnFailed` for a reply that does not fit."""

    def new_key(self) -> str: ...

    def now(self) -> float: ...
