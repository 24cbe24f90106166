"""A tool: something that one topic lets the model do."""

from typing import Annotated, Literal

from pydantic import Field

from turnstep.schemas.expressions import Expression
from turnstep.schemas.frozen import Frozen
from turnstep.schemas.statements import Placed, Statement, Transition


class UseAction(Frozen):
    """Run one of the topic's actions."""

    kind: Literal["action"] = "action"
    action: str
    bound: dict[str, Expression] = {}
    """`with name=expression`: inputs that the model never sees."""
    asked: list[str] = []
    """`with name=...`: inputs that the model fills, even if they have a default."""


class SetVariables(Frozen):
    """Store what the model supplies for `asked`. Values from expressions are `Set`s in the tool's `then`."""

    kind: Literal["set_variables"] = "set_variables"
    asked: list[str] = []


class Delegate(Frozen):
    """Run another topic, or call a connected agent, and come back with its reply."""

    kind: Literal["delegate"] = "delegate"
    to: str
    bound: dict[str, Expression] = {}
    """For a connected agent, as in `UseAction`."""
    asked: list[str] = []


class Escalate(Frozen):
    """Hand the conversation to a person."""

    kind: Literal["escalate"] = "escalate"


class EndSession(Frozen):
    """End the conversation."""

    kind: Literal["end_session"] = "end_session"


class CancelCollect(Frozen):
    """Stop asking for the variables that the topic collects."""

    kind: Literal["cancel_collect"] = "cancel_collect"


class Gate(Frozen):
    """One `available when` line."""

    condition: Expression
    text: str
    """The condition as it was written, for the trace."""


class Tool(Placed):
    """An action, a move or a utility, under the name and description that the model sees."""

    name: str
    does: Annotated[
        UseAction | Transition | SetVariables | Delegate | Escalate | EndSession | CancelCollect,
        Field(discriminator="kind"),
    ]
    description: str | None = None
    """Unset, it is that of the action or topic behind the tool."""
    examples: list[str] = []
    gates: list[Gate] = []
    """The tool is offered only while all of them hold."""
    then: list[Statement] = []
    """Run in this order once the tool has succeeded. A transition here takes effect after the last of them."""
