"""How a connected agent gets the user's message: as one more input, added when a conversation records its agent.

The input has a default, as a script could have written it. So no model fills it, the rules for consent see it like any
other, a worker of any release sends it, and a conversation that was recorded without it goes on without.
"""

from collections.abc import Callable
from typing import Any

from turnstep.schemas.agent import Agent, ConnectedAgent, Delegate, Input
from turnstep.schemas.calls import Contract
from turnstep.schemas.expressions import Reference
from turnstep.schemas.frozen import Json

USER_MESSAGE = "user_message"
ESCALATED = "escalated"


def with_user_message(agent: Agent, contract: Callable[[str], Contract | None]) -> Agent:
    """A binding with no schema takes any input. One with a schema gets the message only if it names that input."""
    connected = []
    for each in agent.connected:
        schema = found.parameters if (found := contract(each.target)) else None
        takes_it = schema is None or _takes_text(schema.get("properties", {}).get(USER_MESSAGE))
        if takes_it and all(item.name != USER_MESSAGE for item in each.inputs or []):
            message = Input(name=USER_MESSAGE, default=Reference(namespace="system_variables", name="user_input"))
            connected.append(each.model_copy(update={"inputs": [*_other_inputs(each, agent, schema), message]}))
        else:
            connected.append(each)
    return agent.model_copy(update={"connected": connected})


def _takes_text(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return schema is True
    if alternatives := schema.get("anyOf") or schema.get("oneOf"):
        return any(map(_takes_text, alternatives))
    return "string" in schema.get("type", "string") and not schema.keys() & {"enum", "const", "$ref"}


def _other_inputs(connected: ConnectedAgent, agent: Agent, schema: Json | None) -> list[Input]:
    """Where Python leaves them to the binding, they are spelt out with a type that adds nothing to the binding's."""
    if connected.inputs is not None:
        return connected.inputs
    uses = [tool.does for topic in agent.topics for tool in topic.tools or []]
    bound = [name for use in uses if isinstance(use, Delegate) and use.to == connected.name for name in use.bound]
    offered = (schema or {}).get("properties", {})
    return [
        Input(name=name, type="object", required=None if name in offered else False)
        for name in dict.fromkeys([*offered, *bound])
        if name != USER_MESSAGE
    ]
