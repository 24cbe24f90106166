"""Finding a value in a text as whole words, and taking the echoes of other values out of a text.

A word runs from one space, bracket or quotation mark to the next. So `bob@example.co` is not a word of
`bob@example.com`, nor `100` of `1,100.50`. Letter case, the width of a gap, and a sentence's own punctuation around a
word do not count.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from typing import Any

from turnstep.workflows.turn.expressions import show

# A workflow task has two seconds. A value past these is never found.
LONGEST_VALUE = 2000
MOST_LEAVES = 200
MOST_PLACES = 500
# A shorter run of letters is part of too many other words to tell anything.
SHORTEST_PART = 4

# Chinese and Japanese leave no spaces, so each of their characters is a word.
_UNSPACED = r"\u3000-\u30ff\u3400-\u9fff"
_BREAKS = r'\s"`“”„«»()\[\]{}<>;|\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f'
_COMMA = r"(?<!\d),|,(?!\d)"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^{_BREAKS}{_UNSPACED},]|(?<=\d),(?=\d))+")
_OPENERS = "'\u2018*#$€£¥¿¡"
_STARTS = re.compile(rf"^|(?<=[{_BREAKS}{_UNSPACED}])|(?<=,)(?<!\d,)|(?<=,)(?!\d)|(?=[{_UNSPACED}])")
_ENDS = re.compile(
    rf"(?:['\u2019]s)?['\u2019*.:!?…$€£¥%]{{0,8}}(?:$|[{_BREAKS}{_UNSPACED}]|{_COMMA}|(?<=[{_UNSPACED}]))"
)
_RUN = re.compile(r"[^\W_]+")

Leaf = str | int | float | bool


def leaves(value: Any, fields: Container[str] = ()) -> Iterator[Leaf]:
    """All that a JSON value says. A key counts, unless it is the name of one of the `fields`."""
    pending = [value]
    while pending:
        match item := pending.pop():
            case dict():
                pending += [*(key for key in item if key not in fields), *item.values()]
            case list():
                pending += item
            case str() if not item.strip():
                pass
            case str() | int() | float():
                yield item


def line_of(leaf: Leaf) -> str:
    """A value as texts are kept: in lower case, on one line."""
    return " ".join(show(leaf).lower().split())


def are_in(value: Any, text: str, fields: Container[str] = ()) -> bool:
    """Whether all that a value says is in a text that is made of `line_of`s."""
    distinct = {(type(leaf), leaf) for leaf in leaves(value, fields)}
    return len(distinct) <= MOST_LEAVES and all(_is_in(leaf, text) for _, leaf in distinct)


def spellings_in(value: Any) -> list[str]:
    return [spelling for leaf in leaves(value) if not isinstance(leaf, bool) for spelling in _spellings(leaf)]


def _is_in(leaf: Leaf, text: str) -> bool:
    """A `true` in some text says nothing about the input at hand, so a flag is never found."""
    return not isinstance(leaf, bool) and any(_stands_whole(spelling, text) for spelling in _spellings(leaf))


def _stands_whole(spelling: str, text: str) -> bool:
    at = -1
    for _ in range(MOST_PLACES if len(spelling) <= LONGEST_VALUE else 0):
        if (at := text.find(spelling, at + 1)) < 0:
            break
        before = text[max(0, at - 8) : at]
        start = at - len(before) + len(before.rstrip(_OPENERS))
        if _ENDS.match(text, at + len(spelling)) and (_STARTS.match(text, at) or _STARTS.match(text, start)):
            return True
    return False


def without_echoes(text: str, lines: list[str]) -> str:
    """The text, cut at each word that repeats one of the lines or a part of it, however it is spaced or punctuated."""
    if not lines:
        return text
    wholes = [_squashed(line) for line in lines]
    words = {*wholes, *(_squashed(word) for line in lines for word in _WORD.findall(line))}
    words |= {run for line in lines for run in _RUN.findall(line)}
    everything = "".join(wholes)
    parts, by_start = set(_parts_of(everything)), defaultdict[str, set[str]](set)
    for whole in wholes:
        by_start[whole[:SHORTEST_PART]].add(whole)
    short = {whole for whole in wholes if len(whole) < SHORTEST_PART and not whole.isdigit()}

    def is_echo(word: str) -> bool:
        letters = _squashed(word)
        if letters in words or not short.isdisjoint(_RUN.findall(word)):
            return True
        its_parts = _parts_of(letters)
        if its_parts and parts.issuperset(its_parts) and letters in everything:
            return True
        return any(whole in letters for part in by_start.keys() & its_parts for whole in by_start[part])

    echoes = {word for word in set(_WORD.findall(text)) if is_echo(word)}
    return _WORD.sub(lambda word: "\n" if word[0] in echoes else word[0], text)


def _spellings(leaf: Leaf) -> list[str]:
    """An amount is found with its cents, and with commas between its thousands."""
    line = line_of(leaf)
    if isinstance(leaf, str) or abs(leaf) >= 1e15 or round(leaf, 2) != leaf:
        return [line]
    whole = [f"{leaf:,.0f}"] if leaf == int(leaf) else []
    return list(dict.fromkeys([line, f"{leaf:.2f}", f"{leaf:.2f}".replace(".", ","), f"{leaf:,.2f}", *whole]))


def _parts_of(letters: str) -> list[str]:
    return [letters[at : at + SHORTEST_PART] for at in range(len(letters) - SHORTEST_PART + 1)]


def _squashed(text: str) -> str:
    return "".join(_RUN.findall(text))
