"""Tools that a model is offered together, and cannot tell apart."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from turnstep.agentscript.diagnostics import Position, quote
from turnstep.app.check.findings import Finding
from turnstep.app.check.wording import terms
from turnstep.schemas.agent import Gate
from turnstep.schemas.expressions import Comparison, Constant, Expression, Logical, Reference, Unary
from turnstep.schemas.limits import ACTIONS_OFFERED

_ALIKE = 0.75
_COMPARED = 2000
"""How many characters of a description count. Many tools can inherit one long description."""


@dataclass(frozen=True)
class ShownTool:
    name: str
    description: str
    at: Position | None = None
    gates: Sequence[Gate] = ()
    topic: str | None = None
    """Where it leads, if that is all it does."""
    examples: Sequence[str] = ()


Compare = Callable[[Sequence[ShownTool], str], Iterator[Finding]]
"""Rules about tools that are offered together, given with the words for where that is."""


def check(shown: Sequence[ShownTool], where: str) -> Iterator[Finding]:
    """One finding for each tool that reads like an earlier one."""
    seen: list[tuple[ShownTool, frozenset[str]]] = []
    for tool in shown:
        ours = terms(tool.description[:_COMPARED])
        # No more than this are ever offered at once, and the bound keeps the check linear.
        for other, theirs in seen[-ACTIONS_OFFERED:]:
            if overlap(ours, theirs) >= _ALIKE and are_rivals(tool, other):
                kind = "topics" if tool.topic and other.topic else "tools"
                pair = both(other, tool)
                message = f"{where}, {pair} read too much alike for a model to choose; say when each one applies"
                yield Finding(tool.at, f"similar-{kind}", message)
                break
        seen.append((tool, ours))


def are_rivals(first: ShownTool, second: ShownTool) -> bool:
    """Whether a model may have to choose between them, and it matters which it takes."""
    return not (first.topic and first.topic == second.topic) and not _exclusive(first, second)


def both(*tools: ShownTool) -> str:
    return " and ".join(f"{quote(one.name)} ({quote(one.description, 120)})" for one in tools)


def overlap(ours: frozenset[str], theirs: frozenset[str]) -> float:
    """The share of their terms that two texts have in common."""
    shared = len(ours & theirs)
    return shared and shared / (len(ours) + len(theirs) - shared)


def _exclusive(first: ShownTool, second: ShownTool) -> bool:
    """Whether their gates plainly cannot hold together, so that the model never sees both."""
    ours, theirs = ([fact for gate in one.gates for fact in _facts(gate.condition)][:16] for one in (first, second))
    return any(
        subject == other_subject and (equal != other_equal if value == other_value else equal and other_equal)
        for subject, equal, value in ours
        for other_subject, other_equal, other_value in theirs
    )


def _facts(condition: Expression) -> Iterator[tuple[Reference, bool, object]]:
    """What a condition requires, as: this reference does, or does not, equal this value."""
    match condition:
        case Logical(operator="and"):
            for operand in condition.operands:
                yield from _facts(operand)
        case Reference():
            yield condition, True, True
        case Unary(operator="not", operand=Reference() as subject):
            yield subject, False, True
        case Comparison(operands=[Reference() as subject, Constant(value=value)], operators=[operator]):
            if operator in ("==", "is", "!=", "is not"):
                yield subject, operator in ("==", "is"), value
