"""A script as it is written, before any name in it means anything. `grammar.py` builds these."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from turnstep.agentscript.diagnostics import Position


@dataclass(slots=True)
class Node:
    at: Position


# Expressions


@dataclass(slots=True)
class Scalar(Node):
    value: str | int | float | bool | None


@dataclass(slots=True)
class Date(Node):
    text: str


@dataclass(slots=True)
class Word(Node):
    """A bare name, such as a type."""

    text: str


@dataclass(slots=True)
class Namespace(Node):
    """`@name`."""

    name: str


@dataclass(slots=True)
class Slot(Node):
    """`...`, a value left to the model."""


@dataclass(slots=True)
class Invalid(Node):
    """What stands for a value whose error is already reported, so that one mistake gives one error."""


@dataclass(slots=True)
class Member(Node):
    container: Value
    name: str
    name_at: Position


@dataclass(slots=True)
class Index(Node):
    container: Value
    key: Value


@dataclass(slots=True)
class Call(Node):
    function: Value
    arguments: list[Value]


@dataclass(slots=True)
class Prefix(Node):
    operator: str
    operand: Value


@dataclass(slots=True)
class Infix(Node):
    """A run of operators of one precedence."""

    operators: list[str]
    operands: list[Value]


@dataclass(slots=True)
class Choice(Node):
    then: Value
    condition: Value
    otherwise: Value


@dataclass(slots=True)
class Items(Node):
    items: list[Value]


@dataclass(slots=True)
class Pairs(Node):
    pairs: list[tuple[Word, Value]]


class TextLine(NamedTuple):
    at: Position
    text: str


@dataclass(slots=True)
class Text(Node):
    """A `|` template, with its indentation removed and its `{! }` not yet read."""

    lines: list[TextLine]

    def __str__(self) -> str:
        return "\n".join(line.text for line in self.lines)


_Atom = Scalar | Date | Word | Namespace | Slot | Invalid | Text
Value = _Atom | Member | Index | Call | Prefix | Infix | Choice | Items | Pairs


def parts(value: Value) -> list[Value]:
    """The expressions directly inside this one."""
    match value:
        case Member(container=only) | Prefix(operand=only):
            return [only]
        case Infix(operands=several) | Items(items=several):
            return several
        case Index():
            return [value.container, value.key]
        case Call():
            return [value.function, *value.arguments]
        case Choice():
            return [value.then, value.condition, value.otherwise]
        case Pairs():
            return [inner for _, inner in value.pairs]
        case _:
            return []


# Lines


@dataclass(slots=True)
class Entry(Node):
    """`key name: modifier value = default`. Its inline `to` and `with` clauses come first in its body."""

    key: str
    quoted: bool = False
    name: str | None = None
    modifier: str | None = None
    value: Value | None = None
    default: Value | None = None
    body: list[Line] = field(default_factory=list)


@dataclass(slots=True)
class Bare(Node):
    """A template or an expression, alone on its line."""

    value: Value


@dataclass(slots=True)
class Bullet(Node):
    body: list[Line]


@dataclass(slots=True)
class With(Node):
    name: str
    value: Value


@dataclass(slots=True)
class To(Node):
    target: Value


@dataclass(slots=True)
class AvailableWhen(Node):
    condition: Value
    text: str


@dataclass(slots=True)
class Assignment(Node):
    target: Value
    value: Value


@dataclass(slots=True)
class Command(Node):
    verb: Literal["run", "collect", "transition"]
    target: Value
    body: list[Line] = field(default_factory=list)


@dataclass(slots=True)
class Arm(Node):
    """One of `if`, `else if` and `else`."""

    continues: bool
    condition: Value | None
    body: list[Line] = field(default_factory=list)


Line = Entry | Bare | Bullet | With | To | AvailableWhen | Assignment | Command | Arm
