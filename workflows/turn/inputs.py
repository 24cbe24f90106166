"""Where each input of an action gets its value, and the schemas that follow from that."""

from collections.abc import Collection, Iterable

from turnstep.schemas.agent import Action, Input, Variable
from turnstep.schemas.calls import Contract
from turnstep.schemas.frozen import Json
from turnstep.schemas.names import readable
from turnstep.schemas.value_types import schema_of


def model_schema(action: Action, contract: Contract | None, bound: Collection[str], asked: Collection[str]) -> Json:
    """The inputs that are left to the model, under the script's types and the binding's own constraints."""
    theirs = (contract and contract.parameters) or {}
    known, needed = theirs.get("properties", {}), theirs.get("required", [])
    if action.inputs is None:
        properties = {name: schema for name, schema in known.items() if name not in bound}
        return theirs | _object(properties, [name for name in needed if name not in bound])
    inputs = [item for item in action.inputs if item.name not in bound and _is_left_to_model(item, asked)]
    schema = _object(
        {item.name: _property(item, known.get(item.name)) for item in inputs},
        [item.name for item in inputs if item.default is None and (item.required or item.name in needed)],
    )
    return schema | {key: theirs[key] for key in ("$defs", "definitions") if key in theirs}


def declared_schema(action: Action) -> Json | None:
    """All of an action's inputs as the script types them, to check a call whoever supplied its values."""
    if action.inputs is None:
        return None
    properties = {item.name: schema_of(item.type) for item in action.inputs}
    return _object(properties, [item.name for item in action.inputs if item.required])


def variables_schema(variables: Iterable[Variable]) -> Json:
    """Variables that the model may supply, all optional."""
    return _object({variable.name: _property(variable, None) for variable in variables}, [])


def _is_left_to_model(item: Input, asked: Collection[str]) -> bool:
    return item.name in asked or (item.default is None and item.required is not False)


def _property(item: Input | Variable, theirs: object) -> Json:
    ours = schema_of(item.type)
    schema = ours | (theirs if isinstance(theirs, dict) else {})
    if ours.get("type") == "integer":  # narrower than a binding's "number"
        schema["type"] = "integer"
    if item.default is not None:  # the script's default wins, and is applied when the call is made
        schema.pop("default", None)
    return schema | {"description": item.description or schema.get("description") or readable(item.name)}


def _object(properties: Json, required: list[str]) -> Json:
    return {"type": "object", "properties": properties, "required": required}
