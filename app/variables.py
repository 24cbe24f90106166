"""Variables given as text, on a command line or in a spec."""

import json
from typing import Any

from turnstep.app.running import CommandError
from turnstep.schemas.agent import Agent
from turnstep.schemas.names import suggestion
from turnstep.schemas.value_types import fits, schema_of


def from_text(agent: Agent, name: str, text: str) -> Any:
    """The value that `text` spells in the variable's declared type: itself for a string, and otherwise as JSON."""
    types = {variable.name: variable.type for variable in agent.variables}
    if name not in types:
        raise CommandError(f'no variable "{name}" in agent "{agent.name}"{suggestion(name, types)}')
    schema = schema_of(types[name])
    if schema.get("type") == "string":
        return text
    try:
        value = json.loads(text.lower() if schema.get("type") == "boolean" else text)
        json.dumps(value, allow_nan=False)
        if fits(value, schema):
            return value
    except (ValueError, RecursionError):
        pass
    raise CommandError(f'variable "{name}" is a {types[name]}, and "{text[:80]}" is not one; write it as JSON')
