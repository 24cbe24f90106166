"""The JSON Schema of `turnstep.toml`, with which an editor completes and checks the file.

A key's description is the docstring under its field. Pydantic can read those itself, but it would do so in every
process that imports a model, and would put them into the step's own schemas too.
"""

import ast
import inspect
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import core_schema

from turnstep.app.check.findings import RULES
from turnstep.schemas import bindings
from turnstep.schemas.config import Config
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import ModelOptions

_REFERENCE = "#/definitions/{model}"
_KINDS: dict[str, type[BaseModel]] = {
    model.model_fields["kind"].default: model
    for model in bindings.Binding.__subclasses__()
    if model.__module__ == bindings.__name__
}
_STEP_OPTIONS = {
    "model_name": "The model to ask: a table of `[models]`, or any name at the default provider.",
    "temperature": "The model's temperature. It is sent only when set.",
    "max_tokens": "The most tokens in one answer of the model. It is sent only when set.",
    "reasoning_effort": "How much a reasoning model thinks, such as `low`. It is sent only when set.",
    "cache_variants": "How many answers the cache keeps for one request. 0 turns the cache off.",
    "max_history_events": "How many of the newest events the model sees.",
    "router_min_score": "The score that the embedding router needs to pick an action without the model.",
    "router_min_margin": "By how much the embedding router's best score must lead every other.",
}


def config_schema() -> Json:
    """In draft 7, which every editor reads. Rules that span several keys are left to `turnstep check`."""
    models: list[type[BaseModel]] = [*_KINDS.values(), Config]
    _, schema = models_json_schema(
        [(model, "validation") for model in models],
        ref_template=_REFERENCE,
        schema_generator=_ForToml,
    )
    tables = schema["$defs"]
    root: Json = tables.pop("Config")
    del root["properties"]["file"]
    root["properties"]["bindings"]["additionalProperties"] = _by_kind(tables)
    tables["AgentSettings"]["properties"]["examples_file"] = {
        "type": "string",
        "description": "A file of examples by topic, such as `turnstep test --save-examples` writes.",
    }
    tables["CheckSettings"]["properties"]["disable"]["items"]["enum"] = list(RULES)
    method = tables["HttpBinding"]["properties"]["method"]
    methods = method.pop("enum")
    method["anyOf"] = [{"enum": methods}, {"pattern": f"^({'|'.join(methods).lower()})$"}]
    heading = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "turnstep.toml"}
    return root | heading | {"definitions": tables}


def _by_kind(tables: Json) -> Json:
    """Any other kind may be another package's, so it has the common keys and whatever else it likes."""
    ours = {kind: _reference(model) for kind, model in _KINDS.items()}
    for model in _KINDS.values():
        table = tables[model.__name__]
        table["properties"]["kind"]["description"] = table["description"]
    tables["Binding"] |= {"additionalProperties": True, "description": "A binding of a kind that another package adds."}
    rules: list[Json] = [
        {"if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]}, "then": reference}
        for kind, reference in ours.items()
    ]
    rules.append({"if": {"properties": {"kind": {"enum": list(ours)}}}, "else": _reference(bindings.Binding)})
    return {
        "description": "What runs for this name.",
        "type": "object",
        "required": ["kind"],
        "allOf": rules,
        # Taplo completes from `anyOf`, and not from `then`. This one never fails, since its error would name no key.
        "anyOf": [*ours.values(), {}],
    }


def _reference(model: type[BaseModel]) -> Json:
    return {"$ref": _REFERENCE.format(model=model.__name__)}


class _ForToml(GenerateJsonSchema):
    def nullable_schema(self, schema: core_schema.NullableSchema) -> Json:
        """TOML has no null: such a key is left out."""
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Json:
        if schema.get("default") is None:
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> Json:
        table = super().model_schema(schema)
        for owner in reversed(schema["cls"].__mro__):
            for key, text in _descriptions(owner).items():
                table["properties"][key] = table["properties"][key] | {"description": text}
        return table


@cache
def _descriptions(model: type) -> dict[str, str]:
    if model is BaseModel or not issubclass(model, BaseModel):
        return {}
    found = {}
    [definition] = ast.parse(inspect.getsource(model)).body
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(value=ast.Constant(value=str(text))):
                found[key] = " ".join(text.split())
    return found | (_STEP_OPTIONS if model is ModelOptions else {})
