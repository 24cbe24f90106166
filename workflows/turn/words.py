"""Finding a value in a text as whole words, and taking the echoes of other values out of a text.

A word runs from one space, bracket or quotation mark to the next. So `bob@example.co` is not a word of
`bob@example.com`, nor `100` of `1,100.50`. Letter case, the width of a gap, and a sentence's own punctuation around a
word do not count.
"""

import re
from collections.abc import Iterator
from typing import Any

from turnstep.workflows.turn.expressions import show

# A workflow task has two seconds. A value past these is never found.
LONGEST_VALUE = 2000
MOST_LEAVES = 200
# A shorter run of letters is part of too many other words to tell anything.
SHORTEST_PART = 4

# Chinese and Japanese leave no spaces, so each of their characters is a word.
_UNSPACED = r"\u3000-\u30ff\u3400-\u9fff"
_BREAKS = r'\s"`“”„«»()\[\]{}<>;|\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f'
_COMMA = r"(?<!\d),|,(?!\d)"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^{_BREAKS}{_UNSPACED},]|(?<=\d),(?=\d))+")
_BEFORE = rf"(?:^|(?<=[{_BREAKS}{_UNSPACED}])|{_COMMA}|(?=[{_UNSPACED}]))['\u2018*#$€£¥¿¡]*"
_AFTER = rf"(?:['\u2019]s)?['\u2019*.:!?…$€£¥%]*(?:$|[{_BREAKS}{_UNSPACED}]|{_COMMA}|(?<=[{_UNSPACED}]))"
_RUN = re.compile(r"[^\W_]+")
_FIELD_NAME = re.compile(r"[A-Za-z_]+[0-9]?")

Leaf = str | int | float | bool


def leaves(value: Any) -> Iterator[Leaf]:
    """All that a JSON value says. A key counts, unless it is only the name of a field."""
    pending = [value]
    while pending:
        match item := pending.pop():
            case dict():
                pending += [*(key for key in item if not _FIELD_NAME.fullmatch(key)), *item.values()]
            case list():
                pending += item
            case str() if not item.strip():
                pass
            case str() | int() | float():
                yield item


def line_of(leaf: Leaf) -> str:
    """A value as texts are kept: in lower case, on one line."""
    return " ".join(show(leaf).lower().split())


def are_in(value: Any, text: str) -> bool:
    """Whether all that a value says is in a text that is made of `line_of`s."""
    distinct = {(type(leaf), leaf) for leaf in leaves(value)}
    return len(distinct) <= MOST_LEAVES and all(_is_in(leaf, text) for _, leaf in distinct)


def spellings_in(value: Any) -> list[str]:
    return [spelling for leaf in leaves(value) if not isinstance(leaf, bool) for spelling in _spellings(leaf)]


def _is_in(leaf: Leaf, text: str) -> bool:
    """A `true` in some text says nothing about the input at hand, so a flag is never found."""
    return not isinstance(leaf, bool) and any(
        len(spelling) <= LONGEST_VALUE and spelling in text and re.search(_BEFORE + re.escape(spelling) + _AFTER, text)
        for spelling in _spellings(leaf)
    )


def without_echoes(text: str, lines: list[str]) -> str:
    """The text, cut at each word that repeats one of the lines or a part of it, however it is spaced or punctuated."""
    if not lines:
        return text
    wholes = [_squashed(line) for line in lines]
    words = {*wholes, *(_squashed(word) for line in lines for word in _WORD.findall(line))}
    words |= {run for line in lines for run in _RUN.findall(line)}
    everything, squashed = "".join(wholes), _squashed(text)
    inside = {whole for whole in wholes if len(whole) >= SHORTEST_PART and whole in squashed}
    short = {whole for whole in wholes if len(whole) < SHORTEST_PART and not whole.isdigit()}

    def is_echo(word: str) -> bool:
        letters = _squashed(word)
        if letters in words or not short.isdisjoint(_RUN.findall(word)):
            return True
        return len(letters) >= SHORTEST_PART and (letters in everything or any(each in letters for each in inside))

    echoes = {word for word in set(_WORD.findall(text)) if is_echo(word)}
    return _WORD.sub(lambda word: "\n" if word[0] in echoes else word[0], text)


def _spellings(leaf: Leaf) -> list[str]:
    """An amount is found with its cents, and with commas between its thousands."""
    line = line_of(leaf)
    if isinstance(leaf, str) or abs(leaf) >= 1e15 or round(leaf, 2) != leaf:
        return [line]
    whole = [f"{leaf:,.0f}"] if leaf == int(leaf) else []
    return list(dict.fromkeys([line, f"{leaf:.2f}", f"{leaf:.2f}".replace(".", ","), f"{leaf:,.2f}", *whole]))


def _squashed(text: str) -> str:
    return "".join(_RUN.findall(text))
