"""Agent Script's types: their JSON Schema, and which values a variable of each may take."""

import math
import re
import sys
from calendar import monthrange
from typing import Any

from pydantic_core import to_json

from turnstep.schemas.frozen import Json, unreadable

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
# Patterns, since what `fromisoformat` takes grows with each Python, and a replay must get the same answer.
TIME = r"([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?([Zz]|[+-]([01][0-9]|2[0-3])(:?[0-5][0-9])?)?"
_DATE = r"(?P<year>(?!0000)[0-9]{4})-(?P<month>0[1-9]|1[0-2])-(?P<day>0[1-9]|[12][0-9]|3[01])"
_SPELLINGS = {"date": _DATE, "datetime": f"{_DATE}[Tt ]{TIME}", "time": TIME, "integer": r"[+-]?[0-9]+"}
_ALIASES = {"id": "string", "currency": "number", "long": "integer", "timestamp": "datetime"}
_WORDS = {
    "string": "text",
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "date": "a date of the calendar, written like 2026-03-31",
    "datetime": "a date and time, written like 2026-03-31T14:30:00Z",
    "time": "a time of day, written like 14:30",
}
_SHOWN_BYTES = 80
_SAMPLES: dict[str, Any] = {
    "number": 1,
    "currency": 1,
    "integer": 1,
    "long": 1,
    "boolean": True,
    "date": "2030-01-01",
    "datetime": "2030-01-01T12:00:00Z",
    "timestamp": "2030-01-01T12:00:00Z",
    "time": "12:00:00",
    "object": {"simulated": True},
}


def item_type(name: str) -> str | None:
    """The `T` of `list[T]`, or None for any other type."""
    return name[5:-1] if name.startswith("list[") and name.endswith("]") else None


def schema_of(name: str) -> Json:
    item = item_type(name)
    return {"type": "array", "items": schema_of(item)} if item else dict(SCALARS[name])


def sample_of(name: str, declared: str) -> Any:
    item = item_type(declared)
    return [sample_of(name, item)] if item else _SAMPLES.get(declared, f"simulated {name}")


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


def why_not_json(name: str, value: Any) -> str | None:
    """Why no variable could take this value, whatever its type."""
    if not (reason := unreadable(value)):
        return None
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, float) and not math.isfinite(item):
            got = "NaN" if math.isnan(item) else "an infinite one, or one past 1.8e308"
            return f'variable "{name}" can take only a finite number, and got {got}'
    return f'variable "{name}" {reason}'


def why_not_type(name: str, value: Any, declared: str, *, by_script: bool = False) -> str | None:
    """Why a variable cannot take a value. None fits every type, and "" is an empty date or time.

    Scripts are loosely typed: what one writes is checked only if the type is a date, a time or a whole number, and
    then a date passes for a datetime, a datetime for a date, and digits for a whole number.
    """
    item = item_type(declared)
    kind = _ALIASES.get(item or declared, item or declared)
    if value is None or (by_script and kind not in _SPELLINGS):
        return None
    wanted = _WORDS.get(kind, "any value")
    takes = f'variable "{name}" is {"an" if declared[0] in "aeiou" else "a"} {declared}, so it takes '
    takes += f"a list in which each item is {wanted}" if item else wanted
    if item and not isinstance(value, list):
        return f"{takes}, and got {_shown(value)}"
    for number, each in enumerate(value if item else [value], 1):
        if not (_is(kind, each) or (by_script and _passes_for(kind, each))):
            return f"{takes}, and got {_shown(each)}" + (f" as item {number}" if item else "")
    return None


def _is(kind: str, value: Any) -> bool:
    if not fits(value, schema_of(kind)):
        return False
    match kind, value:
        case "number", int() | float():
            return abs(value) <= sys.float_info.max
        case "integer", float():
            return value.is_integer()
        case "date" | "datetime" | "time", str():
            return not value or _spells(kind, value)
    return True


def _passes_for(kind: str, value: Any) -> bool:
    others = {"date": "datetime", "datetime": "date", "integer": "integer"}
    return isinstance(value, str) and (not value or (kind in others and _spells(others[kind], value)))


def _spells(kind: str, text: str) -> bool:
    if not (found := re.fullmatch(_SPELLINGS[kind], text)):
        return False
    return "day" not in found.groupdict() or int(found["day"]) <= monthrange(int(found["year"]), int(found["month"]))[1]


def _shown(value: Any) -> str:
    data = to_json(value)
    text = data[:_SHOWN_BYTES].decode(errors="ignore") + "…" * (len(data) > _SHOWN_BYTES)
    return f"the text {text}" if isinstance(value, str) else text
