"""Calls that are written as plain JSON or Python, with no markup to tell them from a reply."""

import ast
import json
import re
from collections.abc import Container
from typing import Any

from turnstep.steps.models.api import parsed, tool_call
from turnstep.steps.models.model import ToolCall

# No more are looked for in one text, which bounds the work that it can cause.
MOST_CALLS = 128

_NAME_KEYS = ("name", "tool", "tool_name", "function", "action", "recipient_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "action_input", "tool_input")
_WRAPPER_KEYS = ("function", "function_call", "functionCall", "tool_call", "tool_calls", "tool_uses")
_IDLE_KEYS = {"type", "id", "index", "call_id", "tool_call_id", "role", "content", "thought"}
KEYS = (*_NAME_KEYS, *_ARGUMENT_KEYS, *_WRAPPER_KEYS, *sorted(_IDLE_KEYS))
BEGUN = re.compile(
    rf'"(?:{"|".join(_NAME_KEYS)})"\s{{0,9}}:\s{{0,9}}"([\w.-]{{1,100}})"\s{{0,9}},\s{{0,40}}"(?:{"|".join(_ARGUMENT_KEYS)})"'
)
_START = re.compile(r'\{\s{0,40}"|\[\s{0,40}\{')
_BETWEEN = re.compile(r"(?:[\s,;]|```(?:json|tool_call|tool_code)?)*")
_DECODER = json.JSONDecoder(strict=False)


def plain_calls(text: str, tools: Container[str]) -> list[ToolCall]:
    """Calls of `tools` that begin or end a text. Between two pieces of prose, a call is an example."""
    python = text.strip().removeprefix("```tool_code").removesuffix("```")
    if (calls := python_calls(python)) and any(call.name in tools for call in calls):
        return calls
    at, first = 0, skipped(text, 0)
    for _ in range(MOST_CALLS):
        if not (start := _START.search(text, at)):
            break
        values, at = values_at(text, start.start())
        calls = calls_in_value(values)
        if text.startswith(("{", "["), at) and (begun := BEGUN.search(text, at, at + 300)):
            calls, at = [*calls, ToolCall(name=begun[1], arguments=text[begun.end() :].lstrip(": "))], len(text)
        if any(call.name in tools for call in calls) and (start.start() == first or at == len(text)):
            return calls
        at = max(at, start.start() + 1)
    return []


def values_at(text: str, at: int) -> tuple[list[Any], int]:
    """The JSON objects and lists that follow one another from here, fenced or not, and where they end."""
    values, at = list[Any](), skipped(text, at)
    while text.startswith(("{", "["), at):
        try:
            end = _DECODER.raw_decode(text, at)[1]
        except (ValueError, RecursionError):
            break
        values.append(parsed(text[at:end]))
        at = skipped(text, end)
    return values, at


def calls_in_value(value: Any, *, marked: bool = False, depth: int = 6) -> list[ToolCall]:
    """Unless something has `marked` it as a call, an object with any other key is data."""
    if isinstance(value, list) and depth:
        return [call for each in value for call in calls_in_value(each, marked=marked, depth=depth - 1)]
    if not isinstance(value, dict) or not depth:
        return []
    if inner := next((value[key] for key in _WRAPPER_KEYS if isinstance(value.get(key), dict | list)), None):
        return calls_in_value(inner, marked=marked, depth=depth - 1)
    name = next((key for key in _NAME_KEYS if isinstance(value.get(key), str)), None)
    arguments = next((key for key in _ARGUMENT_KEYS if key in value), "")
    others = value.keys() - {name, arguments} - _IDLE_KEYS
    if name is None or not (marked or (not others and (arguments or name != "name"))):
        return []
    return [tool_call(value[name], value[arguments] if arguments else {key: value[key] for key in sorted(others)})]


def python_calls(text: str) -> list[ToolCall]:
    """Llama's `[track(code="P1")]`, and Gemini's `print(default_api.track(code="P1"))`. Nothing is evaluated."""
    if len(text) > 20_000 or not re.match(r"\[?\s{0,9}[\w.]{1,100}\(", text := text.strip()):
        return []
    try:
        nodes = [each.value for each in ast.parse(text).body if isinstance(each, ast.Expr)]
        return [_python_call(each) for node in nodes for each in (node.elts if isinstance(node, ast.List) else [node])]
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return []


def _python_call(node: ast.expr) -> ToolCall:
    match node:
        case ast.Call(func=ast.Name(id="print"), args=[inner]):
            return _python_call(inner)
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            try:
                arguments = json.dumps({each.arg: ast.literal_eval(each.value) for each in node.keywords})
            except (ValueError, TypeError):
                arguments = None
            return tool_call(name, ast.unparse(node) if node.args or arguments is None else arguments)
    raise ValueError("not a call")


def skipped(text: str, at: int) -> int:
    gap = _BETWEEN.match(text, at)
    return gap.end() if gap else at
