"""What a conversation remembers from turn to turn."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from turnstep.schemas.events import Event
from turnstep.schemas.frozen import Json
from turnstep.schemas.ledger import Ledger

Status = Literal["open", "confirming", "escalated", "ended"]


class Memory(BaseModel):
    """The one model that is not frozen: turns write to it."""

    model_config = ConfigDict(defer_build=True)

    status: Status = "open"
    topic: str | None = None
    turns: int = 0
    welcome: str = ""
    variables: Json = {}
    history: list[Event] = []
    user_input: str | None = None
    ledger: Ledger = Field(default_factory=Ledger)
    unanswered: dict[str, str] = {}
    """The idempotency keys of calls whose outcome is unknown, by a digest of target and parameters."""
    collecting: tuple[str, str] | None = None
    """The topic and variable of an unfinished `collect`."""
    failed_turns: int = 0
    """How many of the latest turns failed, in a row."""
