"""`customEvaluations`: a comparison with a value that a JSONPath picks from what Salesforce calls `generatedData`."""

import json
import operator
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

import jsonpath

from turnstep.app.specs.calls import Called
from turnstep.app.specs.nodes import Node, way_out
from turnstep.app.specs.platform_names import action_name
from turnstep.schemas.frozen import Json

_OPERATORS: dict[str, dict[str, Callable[[Any, Any], bool]]] = {
    "string_comparison": {
        "equals": operator.eq,
        "contains": operator.contains,
        "startswith": str.startswith,
        "endswith": str.endswith,
    },
    "numeric_comparison": {
        "equals": operator.eq,
        "greater_than": operator.gt,
        "greater_than_or_equal": operator.ge,
        "less_than": operator.lt,
        "less_than_or_equal": operator.le,
    },
}
# One of Salesforce's runners also takes references to its own steps, in braces.
_REFERENCES = {
    "sm.response": "$.generatedData.outcome",
    "gs.response.planner_response.lastExecution.": "$.generatedData.",
    "gs.response.planner_response.sessionContext.stateVariables.": "$.variables.",
}
_KNOWN_PATH = re.compile(
    r"\$\.(generatedData\.(outcome|generatedResponse|topic|actionsSequence|invokedActions)\b|variables\.)"
)
_NAMED_ACTION = re.compile(r"""(function\.name\s*==\s*['"])(\w+)""")


class Unevaluable(Exception):
    """The message is the reason."""


@dataclass(frozen=True)
class Evaluation:
    name: str
    kind: str
    operator: str
    actual: str
    """A JSONPath."""
    expected: str
    expected_is_path: bool = False

    def reads(self, key: str) -> bool:
        return any(re.search(rf"\b{key}\b", path) for path in [self.actual, self.expected * self.expected_is_path])

    def picks(self, calls: list[Called]) -> list[Called]:
        """Those that its paths can reach."""
        names = {found[2] for found in _NAMED_ACTION.finditer(f"{self.actual} {self.expected}")}
        return [call for call in calls if not names or names & {call.tool, call.action}]

    def compare(self, data: Json) -> tuple[bool, list[Any]]:
        """Whether any value at the path is as expected, and those values."""
        found = jsonpath.findall(self.actual, data)
        wanted = jsonpath.findall(self.expected, data) if self.expected_is_path else [self.expected]
        return any(self._holds(_text(one), _text(other)) for one in found for other in wanted), found

    def _holds(self, actual: str, expected: str) -> bool:
        compare = _OPERATORS[self.kind][self.operator]
        if self.kind == "string_comparison":
            return compare(actual, expected)
        try:
            return compare(Decimal(actual), Decimal(expected))
        except InvalidOperation:
            return False


def read_evaluation(node: Node, name: str, actions: Collection[str]) -> Evaluation:
    """Raises `Unevaluable`. Its form is Salesforce's to judge, so nothing in it is a fault of the spec."""
    kind = _plain(node["name"])
    given = {_plain(each["name"]): each for each in node["parameters"].items()}
    if kind not in _OPERATORS:
        raise Unevaluable(f'the kind of evaluation "{kind}" is unknown here{way_out(kind, _OPERATORS)}')
    if missing := [key for key in ("operator", "actual", "expected") if key not in given]:
        raise Unevaluable(f"the evaluation lacks the parameter {' and '.join(missing)}")
    how, actual, expected = (_plain(given[key]["value"]) for key in ("operator", "actual", "expected"))
    if how not in _OPERATORS[kind]:
        raise Unevaluable(f'{kind} has no operator "{how}"{way_out(how, _OPERATORS[kind])}')
    is_path = _plain(given["expected"]["isReference"]).lower() == "true"
    if not (expected or how == "equals"):
        raise Unevaluable("the evaluation's expected value is empty")
    return Evaluation(
        name, kind, how, _path(actual, actions), _path(expected, actions) if is_path else expected, is_path
    )


def _path(text: str, actions: Collection[str]) -> str:
    path = text.removeprefix("{").removesuffix("}")
    path = next((ours + path.removeprefix(its) for its, ours in _REFERENCES.items() if path.startswith(its)), path)
    if not _KNOWN_PATH.match(path):
        raise Unevaluable(f'only Salesforce has a value at "{text}"')
    path = _NAMED_ACTION.sub(lambda found: found[1] + action_name(found[2], actions), path)
    try:
        jsonpath.compile(path)
    except (jsonpath.JSONPathError, re.error, RecursionError, ValueError, OverflowError):
        raise Unevaluable(f'"{text}" cannot be read as a JSONPath') from None
    return path


def _plain(node: Node) -> str:
    return node.value if isinstance(node.value, str) else ""


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
