"""What the OpenAI-compatible APIs share: how a body is written, and how to read one, which may be anything."""

import json
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import Usage
from turnstep.steps.json_schema.portable import portable
from turnstep.steps.models.model import Model, ModelRequest, ModelResponse, ModelTool, ToolCall

if TYPE_CHECKING:
    from turnstep.steps.models.transport import Transport

# Well inside what pydantic and Temporal's converters can serialise, with room for the events around it.
NESTING = 64

_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

Reader = Callable[[Json], ModelResponse]
"""Reads a response's body. It may raise whatever a body of the wrong shape leads to."""


class ApiModel(Model):
    def __init__(self, transport: "Transport") -> None:
        self.provider, self.transport = transport.provider, transport

    @abstractmethod
    def write(self, request: ModelRequest) -> Json: ...

    def body(self, request: ModelRequest) -> Json:
        """Written once, though the prompt needs it and then the call does."""
        if self not in request._bodies:
            request._bodies[self] = _Body(self.write(request))
        return request._bodies[self]

    @property
    def api(self) -> str:
        return self.provider.api

    def prompt(self, request: ModelRequest) -> str:
        return text_of(self.provider.amended(self.body(request)))

    def cache_scope(self) -> Sequence[Any]:
        provider = self.provider
        return [provider.url, self.api, provider.min_fit, *([provider.headers] if provider.headers else [])]

    async def aclose(self) -> None:
        await self.transport.aclose()


class _Body(Json):
    """One that is never changed, and so keeps its text."""

    @cached_property
    def text(self) -> str:
        return _encode(self)


def as_function(tool: ModelTool) -> Json:
    """The definition that both APIs with native tools take."""
    description = tool.description
    if tool.examples:
        description += "\n\nUse it for messages such as:" + "".join(f"\n- {each}" for each in tool.examples)
    return {"name": tool.name, "description": description, "parameters": portable(tool._schema)}


def text_of(value: Any) -> str:
    """The JSON text of a value, with every script left readable."""
    return value.text if isinstance(value, _Body) else _encode(value)


def call_id(position: int) -> str:
    """Nine letters and digits meet every provider's rule, and equal histories get equal ids."""
    return f"call{position:05}"


def given(**settings: Any) -> Json:
    """Those of `settings` that are set."""
    return {name: value for name, value in settings.items() if value is not None}


def parsed(text: str) -> Any:
    """The value of JSON text, or None. A lone surrogate, which UTF-8 cannot hold, becomes U+FFFD."""
    try:
        value = json.loads(text, strict=False)
        return json.loads(_SURROGATE.sub("\ufffd", text_of(value))) if _SURROGATE_ESCAPE.search(text) else value
    except (ValueError, RecursionError):
        return None


def tool_call(name: str | None, arguments: Any) -> ToolCall:
    """Servers send arguments as JSON text, as an object, or as null or blank text for none."""
    # gpt-oss leaks its namespace and its channel into a name.
    name = name and name.partition("<|")[0].strip().removeprefix("functions.")
    if arguments is None or (isinstance(arguments, str) and arguments.strip() in ("", "null")):
        arguments = {}
    value = parsed(arguments) if isinstance(arguments, str) else arguments
    if isinstance(value, dict) and _is_plain(value, NESTING):
        return ToolCall(name=name or "", arguments=value)
    return ToolCall(name=name or "", arguments=arguments if isinstance(arguments, str) else text_of(arguments))


def cut_call(name: str | None, arguments: Any) -> ToolCall:
    """A call in which the answer was cut off. Here, blank arguments are ones that had not begun."""
    is_whole = isinstance(parsed(arguments), dict) if isinstance(arguments, str) else bool(arguments)
    return tool_call(name, arguments) if is_whole else ToolCall(name=name or "", arguments=str(arguments or ""))


def usage_in(body: Json, input_key: str, output_key: str) -> Usage:
    match body.get("usage"):
        case dict(counts):
            spent = [count if isinstance(count := counts.get(key), int) else 0 for key in (input_key, output_key)]
            cached = max(0, min(_cached_in(counts, input_key), spent[0]))
            return Usage(input_tokens=spent[0], output_tokens=spent[1], cached_tokens=cached)
    return Usage()


def _cached_in(counts: Json, input_key: str) -> int:
    """DeepSeek and Kimi have keys of their own."""
    match counts.get(f"{input_key}_details"), counts:
        case ({"cached_tokens": int(n)}, _) | (_, {"prompt_cache_hit_tokens": int(n)} | {"cached_tokens": int(n)}):
            return n
    return 0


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
