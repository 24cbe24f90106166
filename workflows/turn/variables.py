"""A conversation's variables: their first values, and who may write what."""

from typing import Any

from turnstep.schemas import limits
from turnstep.schemas.conversation import Memory
from turnstep.schemas.frozen import Json, size_of, unreadable
from turnstep.schemas.names import suggestion
from turnstep.schemas.value_types import fits, schema_of
from turnstep.workflows.turn.expressions import Scope
from turnstep.workflows.turn.program import Program


class InvalidVariables(Exception):
    """Values that the variables cannot take."""


def adopt(program: Program, current: Json) -> Json:
    """The program's variables, each with its current value if that still fits, or else its default."""
    return {
        name: current[name] if name in current and fits(current[name], schema_of(variable.type)) else variable.default
        for name, variable in program.variables.items()
    }


def why_not_values(values: Json) -> str | None:
    """What would be wrong with these values in any agent."""
    if not isinstance(values, dict):
        return "the variables must be an object, with a value for each name"
    for name, value in values.items():
        if reason := unreadable(value):
            return f'variable "{name}" {reason}'
    if (size := size_of(values)) > limits.VARIABLES_BYTES:
        return f"the variables take {size} bytes; the limit is {limits.VARIABLES_BYTES}"
    return None


def supply(program: Program, memory: Memory, values: Json) -> None:
    """Take values from the host: all of them, or none. They are trusted, and may be for linked variables."""
    for name, value in values.items():
        if name not in program.variables:
            known = program.variables
            raise InvalidVariables(f'no variable "{name}" in agent "{program.agent.name}"{suggestion(name, known)}')
        if not fits(value, schema_of(declared := program.variables[name].type)):
            raise InvalidVariables(f'variable "{name}" is a {declared}, and cannot take a {type(value).__name__}')
    write(memory, values)
    if provenance := memory.provenance:
        others = [name for name in provenance.untrusted_variables if name not in values]
        memory.provenance = provenance.model_copy(update={"untrusted_variables": others})


def write(memory: Memory, values: Json) -> None:
    variables = memory.variables | values
    if (size := size_of(variables)) > limits.VARIABLES_BYTES:
        raise InvalidVariables(
            f"with {', '.join(values)}, the variables would take {size} bytes, over the limit of "
            f"{limits.VARIABLES_BYTES}"
        )
    memory.variables = variables


def scope(memory: Memory, outputs: Any = None) -> Scope:
    """What an expression can read."""
    system = {
        "user_input": memory.user_input,
        "current_modality": "text",
        "last_reply": {"interrupted": False, "interrupted_heard_text": None},
    }
    return {"variables": memory.variables, "outputs": outputs, "system_variables": system}
