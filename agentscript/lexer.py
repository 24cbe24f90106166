"""Lines to tokens: indentation, comments, continuation, and how far a template reaches."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnstep.agentscript.diagnostics import Position, Report
from turnstep.agentscript.syntax import Text, TextLine

# A no-break space is what a space becomes when a script is copied from a web page.
_BLANK = " \t\xa0"
_TAB_WIDTH = 3
_TOKEN = re.compile(
    r"""[ \t\xa0]*+(?:
      (?P<name>[A-Za-z_][A-Za-z0-9_]*+(?!\w))
    | (?P<string>"(?:[^"\\]++|\\.)*+")
    | (?P<namespace>@[A-Za-z_][A-Za-z0-9_]*+)
    | (?P<date>[0-9]{4}-[0-9]{2}-[0-9]{2}(?:T[0-9]{2}(?::[0-9]{2}){0,2}(?:\.[0-9]++)?Z?)?(?!\w))
    | (?P<number>(?:[0-9]++(?:\.[0-9]*+)?+|\.[0-9]++)(?!\w))
    | (?P<symbol>\.\.\.|->|[=!<>]=|[-+*/<>=:,.])
    | (?P<open>[(\[{])
    | (?P<close>[)\]}])
    | (?P<comment>\#)
    | (?P<backslash>\\[ \t]*+$)
    | (?P<stray>".*|'[^']*+'|\w++|&&|\|\||.)
    )""",
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: str
    """A group of `_TOKEN`, or `template`, `newline`, `indent`, `dedent` or `end`."""
    text: str
    at: Position
    template: Text | None = None


def tokens(lines: Sequence[str], report: Report) -> Iterator[Token]:
    """The tokens of a whole script. They come lazily, so input past a limit is refused before it is all read."""
    levels: list[int] = []
    row = _next_code(lines, 0)
    while row < len(lines):
        indent = _indent(lines[row])
        at = (row + 1, _margin(lines[row]) + 1)
        if not levels:
            levels.append(indent)
        elif indent > levels[-1]:
            levels.append(indent)
            yield Token("indent", "", at)
        else:
            while len(levels) > 1 and indent < levels[-1]:
                levels.pop()
                yield Token("dedent", "", at)
            if indent != levels[-1]:
                message = "this indent matches no open block, so the line joins an outer one; align it with its block"
                report.warn(at, "indentation", message)
                levels[-1] = min(indent, levels[-1])

        brackets, previous, joined = 0, "", True
        while joined:
            line, end, joined = lines[row], 0, False
            row += 1
            while match := _TOKEN.match(line, end):
                kind = match.lastgroup or ""
                text, at = match[kind], (row, match.start(kind) + 1)
                if kind in ("comment", "backslash"):
                    joined = kind == "backslash"
                    break
                end = match.end()
                if text[0] == "|" and not brackets and previous in ("", ":", "->", "-"):
                    template, row = _template(lines, at, indent)
                    yield Token("template", "|", at, template)
                    break
                brackets = brackets + 1 if kind == "open" else max(0, brackets - (kind == "close"))
                previous = text
                yield Token(kind, text, at)
            last = (at[0], end + 1)
            row = _next_code(lines, row)
            joined = row < len(lines) and (joined or (brackets > 0 and _continues(lines[row], indent, previous)))
        yield Token("newline", "", last)
    yield from (Token("dedent", "", (len(lines), 1)) for _ in levels[1:])


def interpolation(line: TextLine, start: int) -> Iterator[Token]:
    """The tokens from `start`, which is just after a `{!`, to the `}` that closes it, which is of kind `end`."""
    row, column = line.at
    braces = 1
    while braces and (match := _TOKEN.match(line.text, start)):
        kind, start = match.lastgroup or "", match.end()
        braces += (match[kind] == "{") - (match[kind] == "}")
        yield Token(kind if braces else "end", match[kind], (row, column + match.start(kind)))


def _continues(line: str, indent: int, previous: str) -> bool:
    """Whether a line goes on inside an open bracket. One that is never closed must not swallow the script."""
    return previous in ("(", "[", "{", ",") or _indent(line) > indent or line.lstrip(_BLANK)[0] in ")]},"


def _template(lines: Sequence[str], pipe: Position, indent: int) -> tuple[Text, int]:
    """The template that starts at a pipe, and the index of the first line after it."""
    row, column = pipe
    rest = lines[row - 1][column:]
    following: list[int] = []
    commented = False
    while row < len(lines):
        content = lines[row].lstrip(_BLANK)
        outside = bool(content) and _indent(lines[row]) <= indent
        if content:
            # A comment closes nothing, so the text may go on after it; comments that follow it are not text.
            commented = content[0] == "#" and (outside or commented)
        if outside and not commented:
            break
        if not (commented and content):
            following.append(row)
        row += 1

    if rest.strip():
        strip = column + _margin(rest) if _margin(rest) else column - 1
        text = [TextLine((pipe[0], column + _margin(rest) + 1), rest.lstrip(_BLANK))]
    else:
        strip = min((_margin(lines[index]) for index in following if lines[index].strip()), default=0)
        text = []
    for index in following:
        cut = min(strip, _margin(lines[index]))
        content = lines[index][cut:] if lines[index].strip() else ""
        if content or len(text) != 1 or text[0].text:
            text.append(TextLine((index + 1, cut + 1), content))
    while text and not text[-1].text:
        text.pop()
    if text:
        text[-1] = TextLine(text[-1].at, text[-1].text.rstrip())
    return Text(pipe, text), row


def _next_code(lines: Sequence[str], row: int) -> int:
    while row < len(lines) and lines[row].lstrip()[:1] in ("", "#"):
        row += 1
    return row


def _margin(line: str) -> int:
    return len(line) - len(line.lstrip(_BLANK))


def _indent(line: str) -> int:
    margin = _margin(line)
    return margin + (_TAB_WIDTH - 1) * line.count("\t", 0, margin)
