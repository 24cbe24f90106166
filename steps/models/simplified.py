"""The part of a JSON Schema that every grammar compiler accepts. Answers are still checked against the whole."""

from functools import lru_cache
from typing import Any

from turnstep.schemas.frozen import Json
from turnstep.steps.parameters import Schema

# Inlining can multiply a schema's size at each level, so deeper references are left open.
REFERENCE_DEPTH = 4


@lru_cache(maxsize=2048)
def simplified(schema: Schema) -> Json:
    """Types, properties, items, choices and literals, with no `$ref`, pattern, format or bound."""
    root = {"type": "object", **_simplified(schema.source, schema, ())}
    if not schema.names and not schema.source.get("additionalProperties"):
        return {**root, "properties": {}, "additionalProperties": False}
    return root


def _simplified(part: Any, schema: Schema, followed: tuple[str, ...]) -> Json:
    if not isinstance(part, dict):
        return {}
    simple = {keyword: part[keyword] for keyword in ("type", "enum", "required") if keyword in part}
    if "const" in part:
        simple["enum"] = [part["const"]]
    if isinstance(part.get("items"), dict) and "prefixItems" not in part:
        simple["items"] = _simplified(part["items"], schema, followed)
    if part.get("properties"):
        simple["properties"] = {name: _simplified(each, schema, followed) for name, each in part["properties"].items()}
        simple["additionalProperties"] = bool(part.get("additionalProperties") or part.get("patternProperties"))
    for each in part.get("allOf", ()):
        simple = _merged(simple, _simplified(each, schema, followed))
    if (reference := part.get("$ref")) and reference not in followed and len(followed) < REFERENCE_DEPTH:
        simple = _merged(simple, _simplified(schema.resolve(reference), schema, (*followed, reference)))
    if branches := part.get("anyOf") or part.get("oneOf"):
        # A grammar compiler ignores the keywords beside `anyOf`, so each branch carries them.
        return {"anyOf": [_merged(simple, _simplified(branch, schema, followed)) for branch in branches]}
    return simple


def _merged(first: Json, second: Json) -> Json:
    merged = first | second
    if "properties" in merged:
        merged["properties"] = second.get("properties", {}) | first.get("properties", {})
    if "required" in merged:
        merged["required"] = list(dict.fromkeys([*first.get("required", ()), *second.get("required", ())]))
    return merged
