"""The value of an expression, and the text of a template: Python's rules, over JSON values only."""

import json
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, assert_never

from pydantic_core import to_json

from turnstep.schemas import expressions as tree
from turnstep.schemas import limits
from turnstep.workflows.turn.mistakes import in_plain_words

Scope = Mapping[str, Any]
"""The value of each namespace."""


class EvaluationError(Exception):
    """An expression has no value, as when it takes a member of `None`."""


def evaluate(expression: tree.Expression, scope: Scope) -> Any:
    try:
        return _value(expression, scope)
    except (TypeError, ValueError, ArithmeticError, IndexError) as error:
        raise EvaluationError(in_plain_words(error)) from None


def render(template: tree.Template, scope: Scope, shown: Callable[[Any], str] | None = None) -> str:
    """Values are inserted once, and never read as templates."""
    if isinstance(template, str):
        return template
    text = ""
    for piece in template:
        text += piece if isinstance(piece, str) else (shown or show)(evaluate(piece, scope))
        _limit_length(len(text))
    return text


def show(value: Any) -> str:
    """A value as a template prints it."""
    value = without_point_zero(value)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)


def clip(value: Any, limit: int) -> Any:
    """The value itself if it is short, or else the start of its text."""
    data = value.encode() if isinstance(value, str) else to_json(value)
    return value if len(data) <= limit else f"{data[:limit].decode(errors='ignore')}… ({len(data)} bytes in all)"


def _value(node: tree.Expression, scope: Scope) -> Any:
    match node:
        case tree.Constant():
            return node.value
        case tree.Reference(name=None):
            return scope.get(node.namespace)
        case tree.Reference():
            namespace = scope.get(node.namespace)
            return namespace.get(node.name) if isinstance(namespace, dict) else None
        case tree.Lookup():
            return _member(_value(node.container, scope), _value(node.key, scope))
        case tree.Unary():
            return _UNARY[node.operator](_value(node.operand, scope))
        case tree.Arithmetic():
            result = _value(node.operands[0], scope)
            for sign, operand in zip(node.operators, node.operands[1:], strict=True):
                result = _bounded(_ARITHMETIC[sign](result, _value(operand, scope)))
            return result
        case tree.Comparison():
            left = _value(node.operands[0], scope)
            for relation, operand in zip(node.operators, node.operands[1:], strict=True):
                right = _value(operand, scope)
                if not _COMPARISONS[relation](left, right):
                    return False
                left = right
            return True
        case tree.Logical():
            for operand in node.operands:
                result = _value(operand, scope)
                if bool(result) == (node.operator == "or"):
                    break
            return result
        case tree.Conditional():
            return _value(node.then if _value(node.condition, scope) else node.otherwise, scope)
        case tree.Builtin():
            return _BUILTINS[node.function](*_items(node.arguments, scope))
        case tree.ListOf():
            return _items(node.items, scope)
        case tree.DictOf():
            return {key: _value(entry, scope) for key, entry in node.entries.items()}
        case _:
            assert_never(node)


def _items(nodes: Iterable[tree.Item], scope: Scope) -> list[Any]:
    items: list[Any] = []
    for node in nodes:
        items += _value(node.operand, scope) if isinstance(node, tree.Spread) else [_value(node, scope)]
        _limit_length(len(items))
    return items


def _member(container: Any, key: Any) -> Any:
    if isinstance(container, dict):
        return container.get(key)
    if isinstance(container, list | str) and not isinstance(key, str):
        return container[without_point_zero(key)]
    raise TypeError(f"{show(container)[:80]} has no member {key!r}")


def _is(left: Any, right: Any) -> bool:
    by_identity = any(side is None or isinstance(side, bool) for side in (left, right))
    return left is right if by_identity else bool(left == right)


def _multiply(left: Any, right: Any) -> Any:
    for sequence, times in ((left, right), (right, left)):
        if isinstance(sequence, str | list) and isinstance(times := without_point_zero(times), int):
            _limit_length(len(show(sequence)) * times)
            return sequence * times
    return left * right


def _bounded(value: Any) -> Any:
    """A number stays what a double can hold, and text what a payload can."""
    if isinstance(value, str | list):
        _limit_length(len(value))
    elif not math.isfinite(value):
        raise OverflowError("the number is too large")
    return value


def _limit_length(length: int) -> None:
    if length > limits.PAYLOAD_BYTES:
        raise EvaluationError(f"a value would pass the payload limit of {limits.PAYLOAD_BYTES} bytes")


def without_point_zero(value: Any) -> Any:
    match value:
        case float() if value.is_integer() and abs(value) < 1e16:
            return int(value)
        case list():
            return [without_point_zero(item) for item in value]
        case dict():
            return {key: without_point_zero(item) for key, item in value.items()}
    return value


_Functions = dict[str, Callable[..., Any]]
_UNARY: _Functions = {"not": operator.not_, "+": operator.pos, "-": operator.neg}
_ARITHMETIC: _Functions = {"+": operator.add, "-": operator.sub, "*": _multiply, "/": operator.truediv}
_BUILTINS: _Functions = {"len": len, "min": min, "max": max}
_COMPARISONS: _Functions = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "is": _is,
    "is not": lambda left, right: not _is(left, right),
}
