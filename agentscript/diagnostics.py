"""What is wrong with a script, and where."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from turnstep.schemas.names import suggestion

Position = tuple[int, int]
"""A line and a column, counted from 1."""

Severity = Literal["error", "warning"]

WARNINGS = {
    "constant-write": "a `set` on a variable that is not `mutable`",
    "dropped-by-salesforce": "a statement that Salesforce's compiler accepts and then leaves out",
    "duplicate": "a field, tool, binding or topic name that is given twice",
    "ignored": "something that is written but has no effect",
    "indentation": "a line whose indent matches no block around it",
    "missing-source": "a linked variable with no `source`",
    "nonstandard": "a spelling that is clear, but that the language does not have",
    "platform-rule": "something that Salesforce would refuse to deploy",
    "several-gates": "more than one `available when` on a tool",
    "stray-outputs": "`@outputs` where no action has just run",
    "type-mismatch": "a value that does not fit its declared type",
    "unexpanded": "a `{! }` in a quoted string that stays as text",
    "unknown-field": "a field that the language does not have",
    "unreachable-code": "a statement after a transition",
}

_EXCERPT_WIDTH = 160
# A suggestion compares a name with every candidate. The budget keeps a script full of unknown names linear.
_COMPARISONS = 20_000
_LONGEST_COMPARED = 80


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One error or warning. `str()` renders it as a compiler would."""

    file: str
    severity: Severity
    code: str
    message: str
    line: int | None = None
    column: int | None = None
    source: str = ""
    """The whole line that it is about."""

    @property
    def headline(self) -> str:
        place = f"{self.file}:{self.line}:{self.column}" if self.line else self.file
        return _printable(f"{place}: {self.severity}: {self.message} [{self.code}]")

    @property
    def excerpt(self) -> tuple[str, str]:
        """The source before the column and from it, cut to fit a terminal."""
        split = (self.column or 1) - 1
        start = max(0, split - _EXCERPT_WIDTH // 2)
        end = start + _EXCERPT_WIDTH
        return "…" * (start > 0) + self.source[start:split], self.source[split:end] + "…" * (end < len(self.source))

    def __str__(self) -> str:
        if not self.source:
            return self.headline
        before, after = (_printable(part.replace("\t", "   ")) for part in self.excerpt)
        return f"{self.headline}\n{self.line:>5} | {before}{after}\n{'':>5} | {' ' * _cells(before)}^"


class ScriptError(ValueError):
    """A script does not load. `diagnostics` has every error and warning, and `str()` renders the errors."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = list(diagnostics)

    def __str__(self) -> str:
        return "\n".join(str(found) for found in self.diagnostics if found.severity == "error")


class Report:
    """Gathers the diagnostics of one script."""

    def __init__(self, file: str, lines: Sequence[str]) -> None:
        self.file = file
        self.lines = lines
        self.diagnostics: list[Diagnostic] = []
        self._comparisons = _COMPARISONS

    def add(self, severity: Severity, at: Position | None, code: str, message: str) -> None:
        line, column = at or (None, None)
        source = self.lines[line - 1] if line and line <= len(self.lines) else ""
        self.diagnostics.append(Diagnostic(self.file, severity, code, message, line, column, source))

    def error(self, at: Position | None, code: str, message: str) -> None:
        self.add("error", at, code, message)

    def warn(self, at: Position | None, code: str, message: str) -> None:
        self.add("warning", at, code, message)

    def suggestion(self, name: str, known: Collection[str], likeness: float = 0.6) -> str:
        if len(known) > self._comparisons or len(name) > _LONGEST_COMPARED:
            return ""
        self._comparisons -= len(known)
        return suggestion(name, (candidate for candidate in known if len(candidate) <= _LONGEST_COMPARED), likeness)

    def unknown(self, at: Position, kind: str, name: str, known: Collection[str], where: str = "") -> None:
        """Report a name that nothing declares, with the one that was probably meant."""
        few = 0 < len(known) <= 12
        way_out = self.suggestion(name, known) or (
            f"; choose from {', '.join(map(quote, known))}" if few else "; declare it, or correct the name"
        )
        self.error(at, f"unknown-{kind.replace(' ', '-')}", f"no {kind} {quote(name)}{where}{way_out}")


def quote(text: str, width: int = 80) -> str:
    return f'"{text}"' if len(text) <= width else f'"{text[:width]}…"'


def _printable(text: str) -> str:
    """A script's text must not reach a terminal as control codes."""
    if text.isprintable():
        return text
    return "".join("\ufffd" if unicodedata.category(char) in ("Cc", "Cs") else char for char in text)


def _cells(text: str) -> int:
    """How many columns of a terminal the text fills."""
    visible = (char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in visible)
