"""What a spec asks for."""

from dataclasses import dataclass, field
from typing import Any

from turnstep.app.specs.evaluations import Evaluation
from turnstep.app.specs.subject import Subject
from turnstep.schemas.calls import Outcome
from turnstep.schemas.events import Event, Failure
from turnstep.schemas.frozen import Json

Stubs = dict[str, Json | Failure | list[Outcome]]
"""What a tool or an action answers, by its name. A list is for one call after another."""


@dataclass(frozen=True)
class Exchange:
    """One message, and what its turn should do."""

    utterance: str
    topic: str | None = None
    status: str | None = None
    tools: list[list[str]] = field(default_factory=list)
    """One tool of each group must be called."""
    forbidden: list[str] = field(default_factory=list)
    parameters: dict[str, Json] = field(default_factory=dict)
    variables: Json = field(default_factory=dict)
    reply: Any = None
    outcome: str = ""
    stubs: Stubs = field(default_factory=dict)
    actions: dict[str, list[str]] = field(default_factory=dict)
    """The names above that stand for an action, whoever calls it, each with the tools that do."""
    evaluations: list[Evaluation] = field(default_factory=list)


@dataclass(frozen=True)
class Case:
    """One conversation."""

    name: str
    exchanges: list[Exchange]
    variables: Json = field(default_factory=dict)
    history: list[Event] = field(default_factory=list)
    topic: str | None = None
    """Where that history left off."""
    unevaluated: list[str] = field(default_factory=list)
    """What cannot be checked or set here."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why, for each of those."""
    faults: list[str] = field(default_factory=list)
    """With any, the case is an error, and is not played."""
    line: int | None = None


def example_cases(subject: Subject) -> tuple[list[Case], list[str]]:
    """A case for each example, and the examples that were left out because their tools need a state to be offered."""
    tools: dict[str, list[str]] = {}
    for tool in subject.tools:
        for example in tool.definition.examples:
            known = tools.setdefault(example, [])
            if not (tool.gates or tool.definition.requires or tool.name in known):
                known.append(tool.name)
    cases = [Case(f"Example: {text}", [Exchange(text, tools=[names])]) for text, names in tools.items() if names]
    return cases, [text for text, names in tools.items() if not names]
