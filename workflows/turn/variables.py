"""A conversation's variables: their first values, and who may write what."""

from collections.abc import Callable
from typing import Any

from turnstep.schemas import limits
from turnstep.schemas.agent import Variable
from turnstep.schemas.conversation import Memory
from turnstep.schemas.frozen import Json, size_of
from turnstep.schemas.names import suggestion
from turnstep.schemas.value_types import fits, schema_of, why_not_json, why_not_type
from turnstep.workflows.turn.expressions import Scope, without_point_zero
from turnstep.workflows.turn.program import Program

Revised = Callable[[], bool]
_WHOLE = ("integer", "long", "list[integer]", "list[long]")


class InvalidVariables(Exception):
    """Values that the variables cannot take."""


def adopt(program: Program, current: Json, before: Program | None = None, revised: Revised = lambda: True) -> Json:
    """The program's variables, each with the value that it had under the program `before`, or else its default.

    A value of another kind than a variable's new type, such as text for a number, gives way to the default. One that
    only looks right, such as "soon" for a date, is refused, so that someone can correct it first.
    """
    adopted = {}
    for name, variable in program.variables.items():
        value, earlier = current.get(name), before.variables.get(name) if before else None
        if name not in current:
            value = _default(variable, revised)
        elif earlier and earlier.type == variable.type:
            value = value if fits(value, schema_of(variable.type)) or revised() else variable.default
        elif not fits(value, schema_of(variable.type)):
            value = _default(variable, revised)
        elif (reason := why_not_type(name, value, variable.type, by_script=True)) and revised():
            raise InvalidVariables(f"in the new script, {reason}; correct or clear it, then upgrade")
        adopted[name] = value
    return adopted


def why_not_default(variable: Variable) -> str | None:
    return why_not_type(variable.name, variable.default, variable.type, by_script=True)


def _default(variable: Variable, revised: Revised) -> Any:
    return None if why_not_default(variable) and revised() else variable.default


def why_not_values(values: Json) -> str | None:
    """What would be wrong with these values in any agent."""
    if not isinstance(values, dict):
        return "the variables must be an object, with a value for each name"
    for name, value in values.items():
        if reason := why_not_json(name, value):
            return reason
    if (size := size_of(values)) > limits.VARIABLES_BYTES:
        return f"the variables take {size} bytes; the limit is {limits.VARIABLES_BYTES}"
    return None


def supply(program: Program, memory: Memory, values: Json, revised: Revised) -> None:
    """Take values from the host: all of them, or none. They are trusted, and may be for linked variables.

    A wrong date that an earlier release stored may be sent back unchanged, with the values that are new.
    """
    for name, value in values.items():
        if name not in program.variables:
            known = program.variables
            raise InvalidVariables(f'no variable "{name}" in agent "{program.agent.name}"{suggestion(name, known)}')
        reason = why_not_type(name, value, declared := program.variables[name].type)
        if reason and (not fits(value, schema_of(declared)) or (value != memory.variables.get(name) and revised())):
            raise InvalidVariables(reason)
    write(program, memory, values)
    if provenance := memory.provenance:
        others = [name for name in provenance.untrusted_variables if name not in values]
        memory.provenance = provenance.model_copy(update={"untrusted_variables": others})


def why_not_assigned(program: Program, name: str, value: Any, *, by_script: bool) -> str | None:
    return why_not_json(name, value) or why_not_type(name, value, _type_of(program, name), by_script=by_script)


def write(program: Program, memory: Memory, values: Json) -> None:
    whole = {name: without_point_zero(value) for name, value in values.items() if _type_of(program, name) in _WHOLE}
    variables = memory.variables | values | whole
    if (size := size_of(variables)) > limits.VARIABLES_BYTES:
        raise InvalidVariables(
            f"with {', '.join(values)}, the variables would take {size} bytes, over the limit of "
            f"{limits.VARIABLES_BYTES}"
        )
    memory.variables = variables


def _type_of(program: Program, name: str) -> str:
    return program.variables[name].type if name in program.variables else "object"


def scope(memory: Memory, outputs: Any = None) -> Scope:
    """What an expression can read."""
    system = {
        "user_input": memory.user_input,
        "current_modality": "text",
        "last_reply": {"interrupted": False, "interrupted_heard_text": None},
    }
    return {"variables": memory.variables, "outputs": outputs, "system_variables": system}
