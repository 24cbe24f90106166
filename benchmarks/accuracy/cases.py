"""Function-calling cases, one JSON object a line, and how an answer to one is marked.

A case has an `id`, a `category`, chat `messages`, `tools` (each with a `name`, a `description` and JSON Schema
`parameters`) and `expected`. That is null where no tool fits, and otherwise the tool's `name` with a list of accepted
values for each of its `parameters`, in which "" accepts leaving the parameter out.
"""

import json
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Call = tuple[str, Json]
IGNORED_IN_TEXT = str.maketrans("", "", " ,./-_*^")


def read_lines(file: Path) -> list[Json]:
    return [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]


def instructions(case: Json) -> str:
    given = [message["content"] for message in case["messages"] if message["role"] == "system"]
    return "\n".join(given) or "You are a helpful assistant."


def mark(case: Json, call: Call | None) -> str:
    expected = case["expected"]
    if call is None or expected is None:
        return "right" if call is expected else "wrong action"
    name, parameters = call
    if name != expected["name"]:
        return "wrong action"
    [schema] = (tool["parameters"].get("properties", {}) for tool in case["tools"] if tool["name"] == name)
    for key, accepted in expected["parameters"].items():
        value = parameters.get(key, "")
        is_default = "default" in schema.get(key, {}) and value == schema[key]["default"]
        if not (is_default and "" in accepted) and not any(_agrees(value, each) for each in accepted):
            return "wrong values"
    return "right"


def _agrees(value: Any, accepted: Any) -> bool:
    match value, accepted:
        case str(), str():
            return value.translate(IGNORED_IN_TEXT).lower() == accepted.translate(IGNORED_IN_TEXT).lower()
        case list(), list():
            return len(value) == len(accepted) and all(map(_agrees, value, accepted))
        case dict(), dict():
            return all(any(_agrees(value.get(key, ""), each) for each in accepted[key]) for key in accepted)
    return bool(value == accepted)
