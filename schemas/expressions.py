"""Expressions and templates, as a typed tree.

A run of operators of one precedence is one node, so a long sum or condition is wide and never deep.
"""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field

from turnstep.schemas.frozen import Frozen


class Constant(Frozen):
    """A JSON value."""

    kind: Literal["constant"] = "constant"
    value: Any = None


class Reference(Frozen):
    """`@variables.name`, or a name in another namespace. With no name, the whole namespace."""

    kind: Literal["reference"] = "reference"
    namespace: Literal["variables", "outputs", "system_variables", "inputs"]
    name: str | None = None

    def _format_of_values(self) -> int:
        return 2 if self.namespace == "inputs" else 1


class Lookup(Frozen):
    """`container.key` or `container[key]`."""

    kind: Literal["lookup"] = "lookup"
    container: Expression
    key: Expression


class Unary(Frozen):
    kind: Literal["unary"] = "unary"
    operator: Literal["not", "+", "-"]
    operand: Expression


class Arithmetic(Frozen):
    """Operands with an operator between each pair, worked from the left."""

    kind: Literal["arithmetic"] = "arithmetic"
    operands: list[Expression]
    operators: list[Literal["+", "-", "*", "/"]]


class Comparison(Frozen):
    """A chain that holds when each neighbouring pair does."""

    kind: Literal["comparison"] = "comparison"
    operands: list[Expression]
    operators: list[Literal["==", "!=", "<", "<=", ">", ">=", "is", "is not"]]


class Logical(Frozen):
    kind: Literal["logical"] = "logical"
    operator: Literal["and", "or"]
    operands: list[Expression]


class Conditional(Frozen):
    """`then if condition else otherwise`."""

    kind: Literal["conditional"] = "conditional"
    condition: Expression
    then: Expression
    otherwise: Expression


class Spread(Frozen):
    """`*operand`, among arguments or a list's items."""

    kind: Literal["spread"] = "spread"
    operand: Expression


class Builtin(Frozen):
    """A call of a built-in function. `x.length` is `len(x)`."""

    kind: Literal["builtin"] = "builtin"
    function: Literal["len", "min", "max"]
    arguments: list[Item]


class ListOf(Frozen):
    kind: Literal["list"] = "list"
    items: list[Item]


class DictOf(Frozen):
    kind: Literal["dict"] = "dict"
    entries: dict[str, Expression]


_Value = Constant | Reference | Lookup | Unary | Arithmetic | Comparison | Logical | Conditional | Builtin
Expression = Annotated[_Value | ListOf | DictOf, Field(discriminator="kind")]
Item = Annotated[_Value | ListOf | DictOf | Spread, Field(discriminator="kind")]

Template = str | list[str | Expression]
"""Plain text, or pieces of text and the expressions between them."""


def references(root: object) -> list[Reference]:
    """What an expression or a template reads, or all of those inside any model."""
    found, pending = [], [root]
    while pending:
        item = pending.pop()
        if item is None or isinstance(item, str | tuple | int):
            continue
        if isinstance(item, list):
            pending += item
        elif isinstance(item, dict):
            pending += item.values()
        elif type(item) is Reference:
            found.append(item)
        elif isinstance(item, Frozen):
            pending += vars(item).values()
    return found
