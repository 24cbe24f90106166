"""Read what a provider or its model wrote, which may be anything."""

import json
import re
from typing import Any

from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import Usage
from turnstep.steps.models.question import ToolCall, text_of

# Well inside what pydantic and Temporal's converters can serialise, with room for the events around it.
NESTING = 64

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def parsed(text: str) -> Any:
    """The value of JSON text, or None. A lone surrogate, which UTF-8 cannot hold, becomes U+FFFD."""
    try:
        value = json.loads(text, strict=False)
        return json.loads(_SURROGATE.sub("\ufffd", text_of(value))) if _SURROGATE_ESCAPE.search(text) else value
    except (ValueError, RecursionError):
        return None


def tool_call(name: str | None, arguments: Any) -> ToolCall:
    """Servers send arguments as JSON text, as an object, or as null or blank text for none."""
    if arguments is None or (isinstance(arguments, str) and arguments.strip() in ("", "null")):
        arguments = {}
    value = parsed(arguments) if isinstance(arguments, str) else arguments
    if isinstance(value, dict) and _is_plain(value, NESTING):
        return ToolCall(name=name or "", arguments=value)
    return ToolCall(name=name or "", arguments=arguments if isinstance(arguments, str) else text_of(arguments))


def usage(body: Json, input_key: str, output_key: str) -> Usage:
    match body.get("usage"):
        case dict(counts):
            spent = [count if isinstance(count := counts.get(key), int) else 0 for key in (input_key, output_key)]
            return Usage(input_tokens=spent[0], output_tokens=spent[1])
    return Usage()


def _is_plain(value: Any, depth: int) -> bool:
    """Whether it holds no NaN or Infinity, and is at most `depth` deep."""
    match value:
        case dict():
            return _is_plain(list(value.values()), depth)
        case list():
            return depth > 0 and all(_is_plain(item, depth - 1) for item in value)
        case float():
            return abs(value) < float("inf")
    return True
