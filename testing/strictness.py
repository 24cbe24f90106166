"""Why the strictest provider would refuse a request, in any of the three APIs.

The rules are written out here, and share no code with what builds requests, so that each checks the other.
"""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from turnstep.schemas.frozen import Json

MOST_TOOLS = 128

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_PARAMETER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_CALL_ID = re.compile(r"[A-Za-z0-9]{9}")


def faults_in(request: Json) -> list[str]:
    try:
        tools = [tool.get("function", tool) for tool in request.get("tools") or ()]
        messages = _as_chat(request["input"]) if "input" in request else request["messages"]
        faults = [*_in_settings(request, tools), *_in_tools(tools), *_in_roles(messages), *_in_calls(messages, tools)]
        if "input" in request:
            faults += _in_items(request["input"])
        elif ("tool", "user") in pairwise(message["role"] for message in messages):
            faults.append("a user's message comes straight after a result")
        if constraint := request.get("response_format", {}).get("json_schema"):
            faults += _in_schema(constraint["schema"], constraint["schema"])
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        return [f"it is malformed ({error!r})"]
    return faults


def _as_chat(items: str | list[Json]) -> list[Json]:
    messages: list[Json] = []
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        kind, goes_on = item.get("type"), bool(messages) and messages[-1]["role"] == "assistant"
        if kind == "function_call":
            messages += [] if goes_on else [{"role": "assistant"}]
            messages[-1].setdefault("tool_calls", []).append({"id": item["call_id"], "function": item})
        elif kind == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
        elif kind != "reasoning" and not (kind == "message" and item["role"] == "assistant" and goes_on):
            messages.append(dict(item))
    return messages


def _in_items(items: str | list[Json]) -> Iterator[str]:
    if isinstance(items, str):
        return
    if len(ids := [item["id"] for item in items if "id" in item]) > len(set(ids)):
        yield "two items share an id"
    for item, following in pairwise([*items, {}]):
        if item.get("type") == "reasoning" and following.get("type") not in ("reasoning", "message", "function_call"):
            yield "a reasoning item lacks the item that followed it"


def _in_settings(request: Json, tools: list[Json]) -> Iterator[str]:
    if not tools and request.keys() & {"tools", "tool_choice", "parallel_tool_calls"}:
        yield "a setting for tools is sent with no tool"
    if not 0 <= (request.get("temperature") or 0) <= 2:
        yield "the temperature is not between 0 and 2"
    if "stream_options" in request and not request.get("stream"):
        yield "stream_options is sent without stream"
    if "n" in request:
        yield "n is sent"


def _in_tools(tools: list[Json]) -> Iterator[str]:
    if len(tools) > MOST_TOOLS:
        yield f"there are more than {MOST_TOOLS} tools"
    if len({tool["name"] for tool in tools}) < len(tools):
        yield "two tools share a name"
    for tool in tools:
        if not _TOOL_NAME.fullmatch(tool["name"]):
            yield f"the tool name {tool['name']!r} is not allowed"
        schema = tool.get("parameters", {"type": "object"})
        if schema.get("type") != "object" or schema.keys() & {"anyOf", "oneOf", "allOf", "not", "enum"}:
            yield f"the parameters of {tool['name']} are not one plain object"
        yield from _in_schema(schema, schema)


def _in_schema(part: Any, root: Json) -> Iterator[str]:
    if not isinstance(part, dict):
        return
    for name, each in part.get("properties", {}).items():
        if not _PARAMETER_NAME.fullmatch(name):
            yield f"the parameter name {name!r} is not allowed"
        if not isinstance(each, dict):
            yield f"the schema of {name!r} is not an object"
    if "prefixItems" in part or isinstance(part.get("items"), list):
        yield "a schema holds a tuple"
    elif "array" in part.get("type", ()) and not isinstance(part.get("items"), dict):
        yield "an array has no items"
    if (named := re.fullmatch(r"#/(\$defs|definitions)/(\w+)", part.get("$ref", ""))) and (
        named[2] not in root.get(named[1], ())
    ):
        yield f"{part['$ref']} is not in the schema"
    inner = [part.get("items"), part.get("additionalProperties")]
    inner += [each for keyword in ("anyOf", "oneOf", "allOf") for each in part.get(keyword, ())]
    inner += [each for keyword in ("properties", "$defs", "definitions") for each in part.get(keyword, {}).values()]
    for each in inner:
        yield from _in_schema(each, root)


def _in_roles(messages: list[Json]) -> Iterator[str]:
    roles = [message["role"] for message in messages]
    roles = roles[1:] if roles[:1] in (["system"], ["developer"]) else roles
    if roles[:1] != ["user"]:
        yield "the conversation does not begin with the user"
    if roles[-1:] == ["assistant"]:
        yield "the conversation ends with the assistant"
    if not {"user", "assistant", "tool"}.issuperset(roles):
        yield "a message after the first is not the user's, the assistant's or a tool's"
    if any(first == second != "tool" for first, second in pairwise(roles)):
        yield "the roles do not alternate"
    for message in messages:
        if not message.get("tool_calls") and _is_blank(message.get("content")):
            yield "a message is blank"


def _is_blank(content: str | list[Json] | None) -> bool:
    if isinstance(content, list):
        return not content or any(not part["text"].strip() for part in content if "text" in part)
    return not (content or "").strip()


def _in_calls(messages: list[Json], tools: list[Json]) -> Iterator[str]:
    unanswered, seen = set[str](), set[str]()
    for message in [*messages, {"role": "end"}]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in unanswered:
                yield "a result has no call before it"
            unanswered.discard(message["tool_call_id"])
            continue
        if unanswered:
            yield "a call has no result after it"
        calls = message.get("tool_calls") or []
        unanswered = {call["id"] for call in calls}
        if calls and not tools:
            yield "a past call is sent with no tool"
        if len(calls) > MOST_TOOLS:
            yield f"a message holds more than {MOST_TOOLS} calls"
        for call in calls:
            if not _CALL_ID.fullmatch(call["id"]) or call["id"] in seen:
                yield "a call's id is not nine letters or digits of its own"
            seen.add(call["id"])
            if not _TOOL_NAME.fullmatch(call["function"]["name"]):
                yield "a past call has a name that is not allowed"
            if not isinstance(json.loads(call["function"]["arguments"]), dict):
                yield "a past call's arguments are not a JSON object"
