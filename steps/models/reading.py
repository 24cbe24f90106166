"""What a model meant by an answer: its thinking is no reply, and neither is a call that it wrote as text."""

from collections.abc import Sequence

from turnstep.steps.models.markup import UNREADABLE, marked_calls
from turnstep.steps.models.model import ModelRequest, ModelResponse, ToolCall, ToolResult
from turnstep.steps.models.plain_calls import plain_calls
from turnstep.steps.models.thinking import parted

_NOT_READ = "it holds a tool call that could not be read; make it as a proper tool call"
_NOT_THERE = "it ended as if it had called a tool, but no call arrived; make it as a proper tool call"


def understood(response: ModelResponse, request: ModelRequest, asides: Sequence[str] = ()) -> ModelResponse:
    """`asides` are the texts that came beside the reply, such as a reasoning field."""
    said, thought = parted(response.text, cut_off=response.cut_off)
    calls = [response.call, *response.more_calls] if response.call else []
    written = _calls_in(said, request)
    announced = "_call" in (response.finish_reason or "").lower()
    # A model that thinks of a call and then replies has decided against it, and one that was cut off has not decided.
    if not (calls or written or response.cut_off) and (announced or not said.strip()):
        written = next(filter(None, (_calls_in(text, request) for text in (thought, *asides))), [])
    if calls:
        more = [call for call in written if call not in calls and call != UNREADABLE]
        return response.model_copy(update={"text": said, "more_calls": [*calls[1:], *more]})
    if not written or written[0] == UNREADABLE:
        garbled = _NOT_READ if written else _NOT_THERE if announced else response.garbled
        return response.model_copy(update={"text": "" if written else said, "garbled": garbled})
    cut_off = response.cut_off and isinstance(written[0].arguments, str)
    return response.model_copy(update={"text": "", "call": written[0], "more_calls": written[1:], "cut_off": cut_off})


def callable_names(request: ModelRequest) -> set[str]:
    """A model may copy a past call whose tool is no longer on offer."""
    past = (each.name for each in request.history if isinstance(each, ToolResult))
    return {*(tool.name for tool in request.tools), *past}


def _calls_in(text: str, request: ModelRequest) -> list[ToolCall]:
    schemas = {tool.name: tool._schema for tool in request.tools}
    marked = marked_calls(unfenced(text), schemas)
    return marked if marked and marked[0] != UNREADABLE else plain_calls(text, callable_names(request)) or marked


def unfenced(text: str) -> str:
    """Markup that is all of an answer is a call, even in a fence."""
    match text.strip().split("```"):
        case ["", code, ""] if (markup := code.partition("\n")[2].strip()).startswith(("<", "[TOOL_CALLS]")):
            return markup
    return text
