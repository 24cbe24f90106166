"""A parser's place among the tokens, and what to say when the next one is wrong."""

import itertools
import re
import unicodedata
from collections.abc import Iterable

from turnstep.agentscript.diagnostics import Position, quote
from turnstep.agentscript.lexer import Token
from turnstep.schemas.limits import SCRIPT_NESTING

_ESCAPES = {'"': '"', "'": "'", "\\": "\\", "n": "\n", "r": "\r", "t": "\t", "0": "\0"}
_NUMBER_CHARACTERS = 64
_HABITS = {
    "&&": "write `and` instead of `&&`",
    "||": "write `or` instead of `||`",
    "!": "write `not` instead of `!`",
    "=": "to compare two values, write `==`",
    "%": "there is no `%` operator; work the value out in an action",
    "in": "there is no `in` operator; compare with each value, joined by `or`",
    "?": "write a choice as `a if condition else b`",
    "/": "a comment starts with `#`",
    ";": "write one statement a line, with no `;`",
    "AND": "write `and` in lower case",
    "OR": "write `or` in lower case",
}


class Mistake(Exception):
    """A line breaks the grammar. Parsing goes on at the next one."""

    def __init__(self, at: Position, message: str) -> None:
        self.at = at
        self.message = message


class TooDeep(Exception):
    """The nesting limit is passed. Parsing stops."""

    def __init__(self, at: Position) -> None:
        self.at = at


class Cursor:
    def __init__(self, tokens: Iterable[Token], end: Position, depth: int = 0) -> None:
        self._rest = itertools.chain(tokens, itertools.repeat(Token("end", "", end)))
        self.token = next(self._rest)
        self.ahead = next(self._rest)
        self.depth = depth

    def take(self) -> Token:
        taken, self.token, self.ahead = self.token, self.ahead, next(self._rest)
        return taken

    def skip(self, text: str) -> bool:
        found = self.token.text == text
        if found:
            self.take()
        return found

    def expect(self, text: str) -> None:
        if not self.skip(text):
            raise self.unexpected(f"`{text}`")

    def descend(self) -> None:
        self.depth += 1
        if self.depth > SCRIPT_NESTING:
            raise TooDeep(self.token.at)

    def key(self, wanted: str) -> str:
        """Take a name, bare or quoted."""
        if self.token.kind not in ("name", "string"):
            raise self.unexpected(wanted)
        return self.string() if self.token.kind == "string" else self.take().text

    def string(self) -> str:
        token = self.take()

        def unescape(match: re.Match[str]) -> str:
            if match[1] not in _ESCAPES:
                at = (token.at[0], token.at[1] + 1 + match.start())
                raise Mistake(at, f"`{match[0]}` is not an escape; write the character itself, or `\\\\` for `\\`")
            return _ESCAPES[match[1]]

        return re.sub(r"\\(.)", unescape, token.text[1:-1])

    def number(self) -> int | float:
        _, text, at, _ = self.take()
        if len(text) > _NUMBER_CHARACTERS:
            raise Mistake(at, f"a number may have {_NUMBER_CHARACTERS} characters; put a longer one in quotes")
        return float(text) if "." in text else int(text)

    def unexpected(self, wanted: str) -> Mistake:
        kind, text, at, _ = self.token
        if kind == "stray" and (cause := _explain(text)):
            return Mistake(at, cause)
        found = (f"`{text}`" if len(text) < 40 else quote(text, 40)) if text else "the end of the line"
        habit = _HABITS.get("in" if (text, self.ahead.text) == ("not", "in") else text)
        return Mistake(at, f"expected {wanted}, found {found}" + (f"; {habit}" if habit else ""))


def _explain(stray: str) -> str | None:
    first = stray[0]
    if first == '"':
        return 'this string is not closed on its line; add the `"`, or write several lines as a `|` template'
    if first == "'":
        return f"strings take double quotes, not single quotes; write {quote(stray.strip(first) or '...')}"
    if first in "\u201c\u201d\u2018\u2019\u201e":
        return 'this is a curly quote; strings take straight double quotes (")'
    if first == "`":
        return "backticks are not part of a script; remove the Markdown around it"
    if first in "0123456789":
        return f"{quote(stray)} is neither a number nor a name; numbers have no exponent, and names start with a letter"
    if first.isalnum() or first == "_":
        return f"{quote(stray)} is not a name; use A-Z, a-z, 0-9 and _, and put any other text in quotes"
    if not (first.isascii() and first.isprintable()):
        return f"stray character U+{ord(first):04X} ({unicodedata.name(first, 'a control code')}); remove it"
    return None
