"""The parameters that a model is shown for a tool: its own inputs, and the open inputs of the runs chained to it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from turnstep.schemas.agent import Action, Input, Variable
from turnstep.schemas.calls import Contract
from turnstep.schemas.frozen import Json
from turnstep.schemas.names import readable
from turnstep.schemas.statements import Statement, walk
from turnstep.schemas.value_types import TIME, schema_of

_DEFINITIONS = ("$defs", "definitions")
_KIND = ("type", "format")
_NOTES = ("description", "title", "examples")


class Chain(NamedTuple):
    """Where the model's values for one tool go."""

    names: Mapping[str, Mapping[str, str]] = {}
    """By chained action, the parameter that holds each of its open inputs."""
    added: Sequence[str] = ()
    """The parameters that are for those alone."""

    def split(self, picked: Json) -> dict[str, Json]:
        return {
            action: {name: picked[parameter] for name, parameter in names.items() if parameter in picked}
            for action, names in self.names.items()
        }


def declared_schema(action: Action) -> Json | None:
    """All of an action's inputs as the script types them, to check a call whoever supplied its values."""
    if action.inputs is None:
        return None
    properties = {item.name: schema_of(item.type) for item in action.inputs}
    return _object(properties, [item.name for item in action.inputs if item.required])


def model_schema(action: Action, theirs: Json, bound: Collection[str], asked: Collection[str]) -> Json:
    """The inputs that are left to the model, under the script's types and the binding's own constraints."""
    known, needed = theirs.get("properties", {}), theirs.get("required", [])
    if action.inputs is None:
        properties = {name: schema for name, schema in known.items() if name not in bound}
        return theirs | _object(properties, [name for name in needed if name not in bound])
    inputs = [item for item in action.inputs if item.name not in bound and _is_left_to_model(item, asked)]
    schema = _object(
        {item.name: _property(item, known.get(item.name)) for item in inputs},
        [item.name for item in inputs if item.default is None and (item.required or item.name in needed)],
    )
    return schema | {key: theirs[key] for key in _DEFINITIONS if key in theirs}


def variables_schema(variables: list[Variable]) -> Json:
    return _object({variable.name: _property(variable, None) for variable in variables}, [])


def with_chained(
    own: Json, callbacks: list[Statement], actions: Mapping[str, Action], contract: Callable[[Action], Contract]
) -> tuple[Json, Chain]:
    """Inputs of one name are one parameter if one value can suit them all. Otherwise the later takes its action's name.

    A run under an `if` counts like any other, since the model is not asked again once the branch is known.
    """
    wanted = dict.fromkeys((run.action, name) for run in walk(callbacks) if run.kind == "run" for name in run.asked)
    if not wanted:
        return own, Chain()
    schema, properties, required = dict(own), dict(own["properties"]), list(own["required"])
    names: dict[str, dict[str, str]] = {action: {} for action, _ in wanted}
    for action, parameters in names.items():
        asked = [name for each, name in wanted if each == action]
        theirs = model_schema(actions[action], contract(actions[action]).parameters or {}, (), asked)
        theirs = _take_definitions(schema, theirs, action)
        for name in asked:
            parameter, needs = name, _without_default(theirs["properties"].get(name))
            if name in properties and (both := _shared(_without_default(properties[name]), needs)) is not None:
                properties[name] = both
            else:
                if name in properties:
                    parameter = _unused(f"{action}_{name}", [*properties, *(each for _, each in wanted)])
                description = f"{needs.get('description') or readable(name)} (for {action})"
                properties[parameter] = needs | {"description": description}
            parameters[name] = parameter
            required += [parameter] * (name in theirs["required"] and parameter not in required)
    added = [name for name in properties if name not in own["properties"]]
    return schema | _object(properties, required), Chain(names, added)


def _without_default(schema: object) -> Json:
    """The step would fill it in for every action that shares the parameter. Each binding applies its own."""
    return {key: value for key, value in schema.items() if key != "default"} if isinstance(schema, dict) else {}


def _shared(first: Json, second: Json) -> Json | None:
    """A schema with the constraints of both, if they are of one type and no keyword differs."""
    compared = {*_KIND, *(first.keys() & second.keys())}.difference(_NOTES)
    return second | first if all(first.get(key) == second.get(key) for key in compared) else None


def _take_definitions(schema: Json, theirs: Json, action: str) -> Json:
    """Add another schema's definitions to `schema`. Return that other, with its references to them as they now are."""
    for key in (key for key in _DEFINITIONS if key in theirs):
        ours = schema.get(key, {})
        if any(ours.get(name, definition) != definition for name, definition in theirs[key].items()):
            prefix = f"{action}_"
            while any(name.startswith(prefix) for name in ours):
                prefix += "_"
            theirs = _with_references(theirs, f"#/{key}/", prefix)
            theirs[key] = {prefix + name: definition for name, definition in theirs[key].items()}
        schema[key] = ours | theirs[key]
    return theirs


def _with_references(schema: Any, place: str, prefix: str) -> Any:
    if isinstance(schema, list):
        return [_with_references(item, place, prefix) for item in schema]
    if not isinstance(schema, dict):
        return schema
    inner = {key: _with_references(value, place, prefix) for key, value in schema.items()}
    if isinstance(reference := inner.get("$ref"), str):
        inner["$ref"] = reference.replace(place, place + prefix, 1)
    return inner


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _is_left_to_model(item: Input, asked: Collection[str]) -> bool:
    return item.name in asked or (item.default is None and item.required is not False)


def _property(item: Input | Variable, theirs: object) -> Json:
    ours = schema_of(item.type)
    schema = ours | (theirs if isinstance(theirs, dict) else {})
    if ours.get("type") == "integer":  # narrower than a binding's "number"
        schema["type"] = "integer"
    if item.default is not None:  # the script's default wins, and is applied when the call is made
        schema.pop("default", None)
    description = item.description or schema.get("description") or readable(item.name)
    if isinstance(item, Variable) and item.type in ("time", "list[time]"):  # JSON Schema's own format needs a zone.
        schema.get("items", schema)["pattern"], description = f"^{TIME}$", f"{description} (written like 14:30)"
    return schema | {"description": description}


def _object(properties: Json, required: list[str]) -> Json:
    return {"type": "object", "properties": properties, "required": required}
