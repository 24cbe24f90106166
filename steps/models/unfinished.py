"""How much of a text that is still being written will be the reply, as `reading.py` will read it when it is whole.

The patterns are that reading's own. Text is held from where one of them has begun to match, until it no longer can.
"""

import json
import re
from collections.abc import Collection

import regex

from turnstep.steps.models import markup, plain_calls, thinking
from turnstep.steps.models.reading import unfenced

_LONGEST_TAG = 400
# gpt-oss on a server that drops special tokens, where "analysis" runs straight into the thinking.
_BARE_ANALYSIS = re.compile(r"analysis[A-Z]")
_SPECIAL_TOKEN = re.compile(rf"<{markup.BAR}\w")
_ANY_TAG = "|".join(
    each.pattern for each in (thinking.TAG, thinking.AROUND_A_REPLY, markup.MARK, markup.REMAINS, _SPECIAL_TOKEN)
)
# A mark that is a word is looked for only where a word begins, or else any last "a" would be held.
_TAG_BEGUN = regex.compile(rf"(?:(?<!\w)|(?!\w))(?:{_ANY_TAG}|\Aanalysis\Z)", regex.I | regex.M)
_FENCE_BEGUN = re.compile(r"(?:```\w{0,20}\s{0,40}|`{1,2})\Z")
_JSON_BEGUN = regex.compile(rf'(?:\[\s{{0,40}})?\{{\s{{0,40}}"(?:{"|".join(plain_calls.KEYS)})"')
_LONGEST_JSON_WORD = len(r"\u0000")


def without_open_tag(text: str) -> str:
    """Up to a thinking tag in code that is not closed yet, which may turn out to be only quoted."""
    opens = _open_code(text)
    if not (tag := thinking.TAG.search(text, opens)):
        return text
    before = text[: tag.start()]
    is_in_thinking = not said_so_far(before).rstrip().endswith(before[opens:].rstrip())
    return text if is_in_thinking else before


def said_so_far(text: str) -> str:
    if _BARE_ANALYSIS.match(text) and not thinking.has_ended(text):
        return ""
    return thinking.parted(text, cut_off=True)[0] if thinking.TAG.search(_outside_closed_code(text)) else text


class Calls:
    """Finds where a call of one of `names` may be beginning."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        tool = "|".join(map(regex.escape, names)) or "(?!)"
        self._python = regex.compile(
            rf"\s*+(?:```tool_code|\[\s*+[\w.]++\(|(?:print\()?(?:default_api\.|functions\.)?(?:{tool})\()"
        )
        # To hold the first word of every reply for these would be too dear, so they are withdrawn once they show.
        self._other_python = regex.compile(rf"\s*+(?:print\()?(?:(?:\w++\.)++(?:{tool})\(|[\w.]++\(\w++=)")

    def before_any(self, said: str) -> str:
        """What comes before anything that may be a call, or nothing at all once a call has begun."""
        if self._names and (self._python.match(said, partial=True) or self._other_python.match(said)):
            return ""
        said = _before_markup(said)
        if (code := unfenced(said)) != said and markup.MARK.search(code):
            return ""
        said = self._before_json(said) if self._names else said
        fence = _FENCE_BEGUN.search(said, max(len(said) - _LONGEST_TAG, 0))
        return said[: fence.start() if fence else None].rstrip()

    def _before_json(self, said: str) -> str:
        """Between two pieces of prose a call is an example, so it is shown once the second begins."""
        at = 0
        for _ in range(plain_calls.MOST_CALLS):
            if not (start := _JSON_BEGUN.search(said, at, partial=True)) or not start[0]:
                return said
            before = said[: start.start()]
            values, at = plain_calls.values_at(said, start.start())
            if any(call.name in self._names for call in plain_calls.calls_in_value(values)):
                is_first = plain_calls.skipped(said, 0) == start.start()
                if is_first or not said[at:].strip("`") or said.startswith(("{", "["), at):
                    return ""
            elif not values:
                named = plain_calls.BEGUN.search(said, at, at + 300)
                if named and named[1] in self._names:
                    return ""
                if start.partial or _may_become_json(said, at):
                    return before
                at += 1
        return before


def _before_markup(said: str) -> str:
    visible = _outside_closed_code(said)
    if mark := markup.MARK.search(visible):
        in_a_sentence = said[: mark.start()].rpartition("\n")[2]
        may_be_spoken_of = in_a_sentence and not mark.lastindex and not said[mark.end() :].strip()
        if mark.start() < _open_code(said) and not may_be_spoken_of:
            return ""
        visible = visible[: mark.start()]
    if token := _SPECIAL_TOKEN.search(visible) or markup.REMAINS.search(visible):
        visible = visible[: token.start()]
    for begun in _TAG_BEGUN.finditer(visible, max(len(visible) - _LONGEST_TAG, 0), partial=True):
        if begun.end() == len(visible):
            return said[: begun.start()]
    return said[: len(visible)]


def _may_become_json(text: str, at: int) -> bool:
    try:
        json.JSONDecoder(strict=False).raw_decode(text, at)
    except json.JSONDecodeError as error:
        return error.msg.startswith("Unterminated") or len(text) - error.pos <= _LONGEST_JSON_WORD
    except (ValueError, RecursionError):
        pass
    return False


def _open_code(text: str) -> int:
    """Where the code begins that has not been closed yet, or else the text's length."""
    if text.count("```") % 2:
        return text.rindex("```")
    line = text.rfind("\n") + 1
    tick = thinking.outside_code(text[line:]).rfind("`")
    return len(text) if tick < 0 else line + tick


def _outside_closed_code(text: str) -> str:
    opens = _open_code(text)
    return thinking.outside_code(text[:opens]) + text[opens:]
