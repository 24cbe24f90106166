"""Constrained JSON, for models without native tool calls.

The actions are described in the system prompt, and the server holds the answer to a JSON Schema with one branch for
each action and one for a reply.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from pydantic_core import from_json

from turnstep.schemas.frozen import Json
from turnstep.steps.models import chat, reading
from turnstep.steps.models.briefing import briefing, calling, replying
from turnstep.steps.models.question import (
    Answer,
    Correction,
    ModelCalled,
    ModelSaid,
    Question,
    Send,
    ToolCall,
    UserSaid,
)
from turnstep.steps.models.simplified import simplified

_NEXT_STEP = {  # by whether the model may reply, and whether it has actions
    (True, True): 'Now tell the user what it says, as {"reply": TEXT}, unless there is more to do.',
    (True, False): "Reply to the user from this, in plain words.",
    (False, True): "Run the next action.",
}
_FENCED = re.compile(r"\s*```(?:json)?(.*)```\s*", re.S)


class Constrained:
    def body(self, question: Question) -> Json:
        json_schema = {"name": "selection", "schema": _schema(question)}
        # Many chat templates insist that the roles alternate.
        turns = groupby(_turns(question), key=lambda turn: turn[0])
        return {
            **chat.settings(question),
            "messages": [{"role": role, "content": "\n\n".join(text for _, text in run)} for role, run in turns],
            "response_format": {"type": "json_schema", "json_schema": json_schema},
        }

    async def answer(self, question: Question, send: Send) -> Answer:
        return await send(chat.PATH, self.body(question), read)


def read(body: Json) -> Answer:
    answer = chat.read(body)
    if answer.call or not answer.text.strip() or body["choices"][0]["message"].get("refusal"):
        return answer
    # A server that ignores `response_format` leaves the model free to add a fence.
    fenced = _FENCED.fullmatch(answer.text)
    change: Json
    match reading.parsed(fenced[1] if fenced else answer.text):
        case {"action": str(name), **rest}:
            change = {"text": "", "call": reading.tool_call(name, rest.get("parameters")), "cut_off": False}
        case {"reply": str(text)}:
            change = {"text": text}
        case _ if answer.cut_off and (begun := _begun_reply(answer.text)):
            change = {"text": begun}
        case _:
            change = {"garbled": "it is not one JSON object in a form that the instructions give"}
    return answer.model_copy(update=change)


def _begun_reply(text: str) -> str | None:
    """A reply that the token cap cut short is still a reply, as it is in the other APIs."""
    with suppress(ValueError):
        match from_json(text, allow_partial="trailing-strings"):
            case {"reply": str(reply)}:
                return reply
    return None


def _turns(question: Question) -> Iterator[tuple[str, str]]:
    """Roles and texts. A small model answers a result that comes as a user's turn, and echoes one that does not."""
    yield "system", briefing(question)
    has_choice = question.may_reply and bool(question.tools)
    next_step = _NEXT_STEP[question.may_reply, bool(question.tools)]
    for message in question.messages:
        match message:
            case UserSaid(text):
                yield "user", text
            case ModelSaid(text):
                # Shown in its JSON form, an earlier reply would invite another.
                yield "assistant", text if has_choice else replying(text)
            case ModelCalled(tool, arguments, result):
                yield "assistant", calling(tool, arguments)
                yield "user", f"Result of {tool}: {result}\n{next_step}"
            case Correction(Answer(call=ToolCall() as call), explanation):
                yield "assistant", calling(call.name, call.arguments)
                yield "user", explanation
            case Correction(answer, explanation):
                yield "assistant", answer.text if answer.garbled and answer.text else replying(answer.text)
                yield "user", explanation
    match question.messages:
        case [*earlier, UserSaid()] if has_choice and any(isinstance(each, ModelSaid) for each in earlier):
            # Having replied once, a small model goes on replying, and makes up what an action would have told it.
            yield "user", f"(Run {' or '.join(tool.name for tool in question.tools)} if it fits.)"


def _schema(question: Question) -> Json:
    tools = [tool for tool in question.tools if tool.name != _stuck_on(question)]
    branches = [_object(action={"enum": [tool.name]}, parameters=simplified(tool.schema)) for tool in tools]
    if question.may_reply:
        branches.append(_object(reply={"type": "string"}))
    return {"anyOf": branches} if len(branches) > 1 else branches[0]


def _stuck_on(question: Question) -> str | None:
    """A small model that has just repeated a call, for the same result, would go on until the turn's limit."""
    match question.messages:
        case [*_, ModelCalled() as first, ModelCalled() as second] if question.may_reply and first == second:
            return first.tool
    return None


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
