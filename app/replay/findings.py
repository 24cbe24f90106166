"""What a replay finds."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from turnstep.schemas.selection import Selection, SelectionRequest

Kind = Literal["difference", "wording", "pick"]


class Finding(NamedTuple):
    kind: Kind
    """`wording` is a change in what the model is shown, and `pick` is what a model then did otherwise."""
    turn: int
    cause: str
    """It holds nothing of one conversation, so that findings can be grouped by it."""
    detail: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.cause, self.detail]))


class Doubt(NamedTuple):
    """A selection that would now be put to the model in other words, or with other tools."""

    turn: int
    topic: str
    request: SelectionRequest
    recorded: Selection


@dataclass
class Replayed:
    """One conversation."""

    id: str
    turns: list[int] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    error: str | None = None

    @property
    def differing_turns(self) -> set[int]:
        return {each.turn for each in self.findings if each.kind != "wording"}
