"""All that a turn needs from outside. The conversation supplies it from Temporal, and a test from memory."""

from typing import Protocol

from turnstep.schemas.calls import Call, Outcome
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import Selection, SelectionRequest


class TurnFailed(Exception):
    """The turn cannot go on. The user gets the agent's error message, and the operator this one."""


class Superseded(Exception):
    """The user moved on, or never answered, while the turn waited for a confirmation."""


class Effects(Protocol):
    async def select(self, request: SelectionRequest, label: str) -> Selection: ...

    async def act(self, call: Call, label: str) -> Outcome: ...

    async def confirm(self, name: str, parameters: Json) -> bool:
        """Wait for the user's yes or no, or raise `Superseded`."""

    def new_key(self) -> str: ...

    def now(self) -> float: ...
