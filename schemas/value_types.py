"""Agent Script's types, as JSON Schema."""

from typing import Any

from turnstep.schemas.frozen import Json

SCALARS: dict[str, Json] = {
    "string": {"type": "string"},
    "id": {"type": "string"},
    "number": {"type": "number"},
    "currency": {"type": "number"},
    "integer": {"type": "integer"},
    "long": {"type": "integer"},
    "boolean": {"type": "boolean"},
    "date": {"type": "string", "format": "date"},
    "datetime": {"type": "string", "format": "date-time"},
    "timestamp": {"type": "string", "format": "date-time"},
    "time": {"type": "string"},
    "object": {},  # any JSON value
}


def item_type(name: str) -> str | None:
    """The `T` of `list[T]`, or None for any other type."""
    return name[5:-1] if name.startswith("list[") and name.endswith("]") else None


def schema_of(name: str) -> Json:
    item = item_type(name)
    return {"type": "array", "items": schema_of(item)} if item else dict(SCALARS[name])


def fits(value: Any, schema: Json) -> bool:
    """Whether a value is None or of the JSON type that `schema_of` gave."""
    match schema.get("type"):
        case _ if value is None:
            return True
        case "array":
            return isinstance(value, list) and all(fits(item, schema["items"]) for item in value)
        case "string":
            return isinstance(value, str)
        case "boolean":
            return isinstance(value, bool)
        case "number" | "integer":
            return isinstance(value, int | float) and not isinstance(value, bool)
    return True
