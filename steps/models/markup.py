"""Calls in a model's own markup, which a server without the right parser leaves in the text.

A call either has a head that names its tool, followed by JSON or by XML, or has only a tag, followed by JSON or Python
that names the tool. Every pattern is bounded and the text is read once, since a user can make a model write anything.
"""

import re
from collections.abc import Mapping

from turnstep.schemas.frozen import Json
from turnstep.steps.json_schema.schema import Schema
from turnstep.steps.models.api import parsed, tool_call
from turnstep.steps.models.model import ToolCall
from turnstep.steps.models.plain_calls import MOST_CALLS, calls_in_value, python_calls, values_at
from turnstep.steps.models.thinking import outside_code

BAR = "[|｜‖]{1,2}"  # noqa: RUF001
_NAME, _GAP = r"([\w.-]{1,100})", r"\s{0,40}"
_PREFIX = rf"(?:{BAR}DSML{BAR} ?|\w{{1,20}}:)?"
_HEADS = (
    rf"<function={_NAME}>?",  # Qwen's XML, Llama
    rf"<{_PREFIX}(?:invoke|function) name=[\"']?{_NAME}[\"']?>",  # DeepSeek from V3.2, MiniMax, Claude
    rf"\[TOOL_CALLS\]{_GAP}{_NAME}(?:\[CALL_ID\]\w{{1,40}})?(?:\[ARGS\])?",  # Mistral
    rf"<{BAR}tool.call.begin{BAR}>{_GAP}(?:function<{BAR}tool.sep{BAR}>)?{_NAME}(?::\d{{1,9}})?",  # DeepSeek, Kimi
    # Harmony, also on a server that drops its special tokens.
    rf"(?:<\|channel\|>\w{{1,20}}|assistant(?:commentary|analysis)?|commentary|\A) ?to=(?=functions\.){_NAME}",
    rf"<tool_call>{_GAP}{_NAME}(?={_GAP}(?:<arg_key>|</tool_call>|\{{))",  # GLM
)
_TAG = rf"{_PREFIX}(?:tool_?calls?|function_?calls?|tool_use)>"
_OPENINGS = (
    # In the middle of a sentence, a tag that no call follows is only being spoken of.
    rf"^<{_TAG}|<{_TAG}(?={_GAP}(?:[{{\[<_]|\Z|[\w.]{{1,100}}\())",
    r"\[TOOL_CALLS\]|\bfunctools(?=\[\{)|<\|tool_call>",
    rf"<{BAR}(?:tool.calls?(?:.section)?(?:.begin|.start)?|python_tag|python_start|START_ACTION){BAR}>",
)
MARK = re.compile("|".join((*_HEADS, *_OPENINGS)), re.I | re.M)
REMAINS = re.compile(rf"</{_TAG}{_GAP}\Z|</?{BAR}DSML{BAR}|<\|call\|>|</arg_value>", re.I)
_BEFORE_JSON = re.compile(rf"(?:\s|```|json|code|commentary|<{BAR}[\w▁]{{1,40}}{BAR}>){{0,60}}(?=[{{\[])")
_PARAMETER = re.compile(
    rf"{_GAP}(?:<{_PREFIX}parameter(?:=| name=)[\"']?([^<>\"']{{1,200}})[\"']?(?: string=\"\w{{4,5}}\")?>"
    rf"|<arg_key>([^<]{{1,200}})</arg_key>{_GAP}<arg_value>)"
)
_PARAMETER_END = re.compile(rf"</{_PREFIX}(?:parameter|arg_value)>")
_CALL_END = re.compile(rf"{_GAP}(?:</{_PREFIX}(?:function|invoke|tool_call)>|<{BAR}tool.call.end{BAR}>)")
_PYTHON = re.compile(r"[^<]{0,20000}")

UNREADABLE = ToolCall(name="", arguments="")


def marked_calls(text: str, schemas: Mapping[str, Schema]) -> list[ToolCall]:
    """One that cannot be read has text for its arguments. Markup that is quoted as code is no call."""
    calls, at, visible = list[ToolCall](), 0, outside_code(text)
    for _ in range(3 * MOST_CALLS):
        if not (mark := MARK.search(visible, at)):
            return calls or [UNREADABLE] * bool(at or REMAINS.search(visible))
        name = mark[mark.lastindex] if mark.lastindex else None
        found, at = _named(name, text, mark.end(), schemas) if name else _unnamed(text, mark.end())
        calls += found
    return [*calls, UNREADABLE]


def _named(name: str, text: str, start: int, schemas: Mapping[str, Schema]) -> tuple[list[ToolCall], int]:
    name, at = name.removeprefix("functions."), start
    if gap := _BEFORE_JSON.match(text, at):
        values, end = values_at(text, gap.end())
        if values:
            return [tool_call(name, values[0])], end
    arguments: Json = {}
    while parameter := _PARAMETER.match(text, at):
        if not (closing := _PARAMETER_END.search(text, parameter.end())):
            return [ToolCall(name=name, arguments=text[start:])], len(text)
        key, value = (parameter[1] or parameter[2]).strip(), text[parameter.end() : closing.start()]
        arguments[key], at = _typed(value.removeprefix("\n").removesuffix("\n"), key, schemas.get(name)), closing.end()
    if closing := _CALL_END.match(text, at):
        return [tool_call(name, arguments)], closing.end()
    return [ToolCall(name=name, arguments=text[start : start + 1000].strip())], at


def _unnamed(text: str, start: int) -> tuple[list[ToolCall], int]:
    if gap := _BEFORE_JSON.match(text, start):
        values, end = values_at(text, gap.end())
        if values:
            return calls_in_value(values, marked=True) or [UNREADABLE], end
    python = _PYTHON.match(text, start)
    assert python
    if not python[0].strip() and python.end() < len(text):  # One tag may wrap another.
        return [], start
    return python_calls(python[0]) or [UNREADABLE], python.end()


def _typed(text: str, name: str, schema: Schema | None) -> object:
    """XML has only text, so the schema says what a value is."""
    if schema is None or schema.takes_text(schema.inside([schema.source], name)):
        return text
    if (word := text.strip().lower()) in ("null", "none"):
        return None
    value = parsed(word if word in ("true", "false") else text)
    return text if value is None else value
