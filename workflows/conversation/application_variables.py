"""Variables from an application that was written for Agentforce, which may write only what an org would let it."""

import re
from contextlib import suppress
from typing import Any

from pydantic_core import from_json
from temporalio import workflow

from turnstep.schemas.agent import CONTEXT, Variable, named_in_context
from turnstep.schemas.conversation import FROM_APPLICATION
from turnstep.schemas.frozen import Json
from turnstep.schemas.names import suggestion
from turnstep.schemas.value_types import SCALARS, item_type
from turnstep.workflows.turn.program import Program
from turnstep.workflows.turn.variables import InvalidVariables

_LANGUAGE = "EndUserLanguage"
_CURRENCY_CODE = re.compile(r"^[A-Z]{3} ")


def resolved(program: Program, values: Json, current: Json | None) -> Json:
    """The values by the variables' own names. There are no `current` ones at the start."""
    if not isinstance(sent := values.get(FROM_APPLICATION), dict):
        return values
    found = {name: value for name, value in values.items() if name != FROM_APPLICATION}
    for name, given in sent.items():
        for variable in _meant(program, name):
            value = _as_declared(given, variable.type)
            if current is None or _may_change(variable):
                found[variable.name] = value
            elif value != current.get(variable.name):  # Many clients send the same ones with every message.
                raise InvalidVariables(f'variable "{name}" is fixed for the session; start another to change it')
    return found


def _meant(program: Program, name: str) -> list[Variable]:
    settable = {each.name: each for each in program.variables.values() if each.mode == "linked" or each.external}
    if name in settable:
        return [settable[name]]
    if not name.startswith(CONTEXT):
        raise InvalidVariables(
            f'no variable "{name}" that an application may set{suggestion(name, settable)}; '
            'it must be linked, or have `visibility: "External"`'
        )
    if not (meant := named_in_context(list(settable.values()), name)):  # An org has these, whatever a script declares.
        workflow.logger.info("The script has no variable for %r, so it is skipped", name)
    if len({each.source for each in meant}) > 1:
        choices = " or ".join(f'"{CONTEXT}{each.name}"' for each in meant)
        raise InvalidVariables(f'"{name}" is a field of several records; write {choices}')
    return meant


def _may_change(variable: Variable) -> bool:
    return variable.mode == "mutable" or bool(variable.mode == "linked" and named_in_context([variable], _LANGUAGE))


def _as_declared(value: Any, type_name: str) -> Any:
    """That API writes money as text, like "USD 10.40", and clients often write numbers and flags as text too."""
    if isinstance(value, list) and (item := item_type(type_name)):
        return [_as_declared(each, item) for each in value]
    if isinstance(value, str) and SCALARS.get(type_name, {}).get("type") in ("number", "integer", "boolean"):
        with suppress(ValueError):
            if isinstance(read := from_json(_CURRENCY_CODE.sub("", value).lower(), allow_inf_nan=False), int | float):
                return read
    return value
