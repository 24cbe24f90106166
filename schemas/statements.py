"""The statements of a procedure."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field

from turnstep.schemas.expressions import Expression, Template
from turnstep.schemas.frozen import Frozen, added


class Placed(Frozen):
    """Something that a script can declare."""

    at: tuple[int, int] | None = None
    """Its line and column there, counted from 1."""


class Instruct(Placed):
    """Add text to the prompt."""

    kind: Literal["instruct"] = "instruct"
    text: Template


class Set(Placed):
    kind: Literal["set"] = "set"
    variable: str
    value: Expression


class Run(Placed):
    """Call one of the topic's actions with no model involved, then run `then` over its outputs."""

    kind: Literal["run"] = "run"
    action: str
    bound: dict[str, Expression] = {}
    then: list[Statement] = []
    asked: list[str] = added([], format=2)
    """Among the callbacks of a tool that calls an action: inputs that the model fills along with the tool's own."""


class Branch(Frozen):
    condition: Expression
    body: list[Statement]


class If(Placed):
    """`if`, any number of `else if`, and `else`."""

    kind: Literal["if"] = "if"
    branches: list[Branch]
    otherwise: list[Statement] = []


class Transition(Placed):
    """Move to a topic, or to a connected agent, for good. It is also what a tool can do."""

    kind: Literal["transition"] = "transition"
    to: str
    replaces: bool = added(False, format=2)
    """Among a tool's callbacks, it wins over a transition that was reached before it. Otherwise that one stands."""


class Collect(Placed):
    """Ask for a variable until it has a value."""

    kind: Literal["collect"] = "collect"
    variable: str
    message: Template


Statement = Annotated[Instruct | Set | Run | If | Transition | Collect, Field(discriminator="kind")]


def walk(statements: list[Statement]) -> list[Statement]:
    """Every statement, nested ones included, in source order."""
    found: list[Statement] = []
    for statement in statements:
        found.append(statement)
        if statement.kind == "run":  # Telling a model's class takes ten times as long.
            found += walk(statement.then)
        elif statement.kind == "if":
            found += walk([*(inner for branch in statement.branches for inner in branch.body), *statement.otherwise])
    return found
