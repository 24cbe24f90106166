"""An expression or a template that stands alone, as a binding's `confirm` and `question` do."""

from collections.abc import Callable
from typing import TypeVar

from turnstep.agentscript import grammar
from turnstep.agentscript import syntax as s
from turnstep.agentscript.cursor import Mistake, TooDeep
from turnstep.agentscript.diagnostics import Report
from turnstep.agentscript.scope import Scope
from turnstep.schemas.expressions import Expression, Template
from turnstep.schemas.limits import SCRIPT_NESTING

T = TypeVar("T")


def expression(text: str) -> Expression:
    """Raises `ValueError`, with the first mistake."""
    line = s.TextLine((1, 1), " ".join(text.splitlines()).strip())
    return _read(lambda scope: scope.expression(grammar.lone_expression(line)))


def template(text: str) -> Template:
    """Raises `ValueError`, with the first mistake."""
    lines = [s.TextLine((row, 1), line) for row, line in enumerate(text.strip().splitlines(), 1)]
    return _read(lambda scope: scope.template(s.Text((1, 1), lines)))


def _read(read: Callable[[Scope], T]) -> T:
    report = Report("", [])
    try:
        result = read(Scope(report, in_binding=True))
    except Mistake as mistake:
        raise ValueError(f"column {mistake.at[1]}: {mistake.message}") from None
    except TooDeep:
        raise ValueError(f"it is past the limit of {SCRIPT_NESTING} levels of nesting") from None
    for found in report.diagnostics:
        if found.severity == "error":
            raise ValueError(f"column {found.column}: {found.message}")
    return result
