"""Function-calling cases, one JSON object a line, and how an answer to one is marked.

A case has an `id`, a `category`, chat `messages`, `tools` (each with a `name`, a `description` and JSON Schema
`parameters`) and `expected`. That is null where no tool fits, and otherwise the tool's `name` with a list of accepted
values for each of its `parameters`, in which "" accepts leaving the parameter out.
"""

import argparse
import json
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Call = tuple[str, Json]
IGNORED_IN_TEXT = str.maketrans("", "", " ,./-_*^")


def cases_from_arguments(description: str | None) -> list[Json]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", type=Path, help="a JSON Lines file of cases")
    parser.add_argument("--every", type=int, default=1, help="take every Nth case")
    arguments = parser.parse_args()
    lines = arguments.cases.read_text(encoding="utf-8-sig").splitlines()
    return [json.loads(line) for line in lines if line.strip()][:: arguments.every]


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


async def score(cases: list[Json], answer: Callable[[Json], Awaitable[Call | None]]) -> None:
    """Print each case's mark and answer, then the totals. An answer of None is a reply."""
    marks: dict[str, Counter[str]] = defaultdict(Counter)
    started = time.monotonic()
    for case in cases:
        try:
            call = await answer(case)
            result, shown = mark(case, call), json.dumps(call)
        except Exception as error:
            result, shown = "failed", repr(error)
        marks[case["category"]][result] += 1
        print(case["id"], result, shown, sep="\t", flush=True)
    for category, counts in sorted(marks.items()):
        print(f"{category}: {dict(counts)}")
    right = sum(counts["right"] for counts in marks.values())
    print(f"{right} of {len(cases)} right, {(time.monotonic() - started) / len(cases):.1f} s a case")
