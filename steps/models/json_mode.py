"""Constrained JSON, for models without native tool calls.

The tools are described in the system prompt, and the server holds the response to a JSON Schema with one branch for
each tool and one for a reply. A small model is swayed by every word here, and what helps single requests can harm
conversations. After a change, measure the example agents too. docs/figures/accuracy.md has the method.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby

from pydantic_core import from_json

from turnstep.schemas.events import AgentMessage, UserMessage
from turnstep.schemas.frozen import Json
from turnstep.steps.json_schema.simplify import simplified
from turnstep.steps.models import chat
from turnstep.steps.models.api import tool_call
from turnstep.steps.models.attachments import chat_content
from turnstep.steps.models.dialogue import framed
from turnstep.steps.models.json_draft import reply_so_far
from turnstep.steps.models.json_wording import BRIEF, PLAIN, Wording, replying
from turnstep.steps.models.model import ModelRequest, ModelResponse, ToolResult
from turnstep.steps.models.plain_calls import plain_calls, values_at
from turnstep.steps.models.reading import understood
from turnstep.steps.models.thinking import parted

_NEXT_STEP = {  # by whether the model may reply, and whether it has actions
    (True, True): 'Now tell the user what it says, as {"reply": TEXT}, unless there is more to do.',
    (True, False): "Reply to the user from this, in plain words.",
    (False, True): "Run the next action.",
}


class JsonMode(chat.Chat):
    unwrapped = staticmethod(reply_so_far)

    @property
    def wording(self) -> Wording:
        return PLAIN if self.provider.min_fit == 0 else BRIEF

    def write(self, request: ModelRequest) -> Json:
        # Many chat templates insist that the roles alternate.
        turns = groupby(_turns(request, self.wording), key=lambda turn: turn[0])
        return {
            **chat.settings(request),
            "messages": [{"role": role, "content": _content([said for _, said in run])} for role, run in turns],
            "response_format": response_format(request, self.wording),
        }

    async def respond(self, request: ModelRequest) -> ModelResponse:
        return await self.send(request, self.body(request), partial(read, request, self.wording))


def read(request: ModelRequest, wording: Wording, body: Json) -> ModelResponse:
    response = chat.as_sent(body)
    if response.call or not response.text.strip() or body["choices"][0]["message"].get("refusal"):
        return chat.read(request, body)
    # A server that ignores `response_format` leaves the model free to think first, or to add a fence.
    is_json = response.text.lstrip().startswith("{")
    text = response.text if is_json else parted(response.text, cut_off=response.cut_off)[0]
    values, end = values_at(text, 0)
    values = [each for value in values for each in (value if isinstance(value, list) else [value])]
    objects = [each for each in values if isinstance(each, dict)]
    named = [(each.get(wording.noun), each.get("parameters")) for each in objects]
    calls = [tool_call(name, parameters) for name, parameters in named if isinstance(name, str)]
    if calls:
        calls += plain_calls(text[end:], [tool.name for tool in request.tools])
        return response.model_copy(update={"text": "", "call": calls[0], "more_calls": calls[1:], "cut_off": False})
    match objects:
        case [{"reply": str(reply)}] if end == len(text):
            return understood(response.model_copy(update={"text": reply}), request)
        case [] if response.cut_off and (begun := _begun_reply(text)):
            return understood(response.model_copy(update={"text": begun}), request)
    response = chat.read(request, body)
    garbled = "it is not one JSON object in a form that the instructions give"
    return response if response.call else response.model_copy(update={"garbled": garbled})


def _begun_reply(text: str) -> str | None:
    """A reply that the token cap cut short is still a reply, as it is in the other APIs."""
    with suppress(ValueError):
        match from_json(text, allow_partial="trailing-strings"):
            case {"reply": str(reply)}:
                return reply
    return None


def _turns(request: ModelRequest, wording: Wording) -> Iterator[tuple[str, str | UserMessage]]:
    """Roles and texts. A small model answers a result that comes as a user's turn, and echoes one that does not."""
    yield "system", wording.system_prompt(request)
    has_choice = request.may_reply and bool(request.tools)
    next_step = _NEXT_STEP[request.may_reply, bool(request.tools)]
    for message in framed(request.history):
        match message:
            case UserMessage():
                yield "user", message
            case AgentMessage(text=text):
                # Shown in its JSON form, an earlier reply would invite another.
                yield "assistant", text if has_choice else replying(text)
            case ToolResult(tool, arguments, result):
                yield "assistant", wording.calling(tool, arguments)
                yield "user", f"Result of {tool}: {result}\n{next_step}"
    for correction in request.corrections:
        wrong = correction.response
        if wrong.call:
            yield "assistant", wording.calling(wrong.call.name, wrong.call.arguments)
        else:
            yield "assistant", wrong.text if wrong.garbled and wrong.text.strip() else replying(wrong.text)
        yield "user", correction.explanation
    match request.history, request.corrections:
        case [*earlier, UserMessage()], () if has_choice and any(isinstance(each, AgentMessage) for each in earlier):
            # Having replied once, a small model goes on replying, and makes up what an action would have told it.
            yield "user", f"(Run {' or '.join(tool.name for tool in request.tools)} if it fits.)"


def _content(run: list[str | UserMessage]) -> str | list[Json]:
    texts = [each if isinstance(each, str) else each.text for each in run]
    attachments = [one for each in run if isinstance(each, UserMessage) for one in each.attachments]
    return chat_content(UserMessage.model_construct(text="\n\n".join(filter(None, texts)), attachments=attachments))


def response_format(request: ModelRequest, wording: Wording) -> Json:
    branches = [
        _object({wording.noun: {"enum": [tool.name]}, "parameters": simplified(tool._schema)}) for tool in request.tools
    ]
    if request.may_reply:
        branches.append(_object({"reply": {"type": "string"}}))
    schema = {"anyOf": branches} if len(branches) > 1 else branches[0]
    return {"type": "json_schema", "json_schema": {"name": "selection", "schema": schema}}


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
