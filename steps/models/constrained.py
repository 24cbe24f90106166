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
from turnstep.steps.models.question import (
    Answer,
    Correction,
    ModelCalled,
    ModelSaid,
    Question,
    Send,
    Tool,
    ToolCall,
    UserSaid,
    text_of,
)
from turnstep.steps.models.simplified import simplified

_CALL_FORM = 'To run an action, answer {"action": NAME, "parameters": {...}}.'
_REPLY_FORM = 'To speak to the user, answer {"reply": TEXT}.'
_FENCED = re.compile(r"\s*```(?:json)?(.*)```\s*", re.S)


class Constrained:
    def body(self, question: Question) -> Json:
        branches = [
            _object(action={"enum": [tool.name]}, parameters=simplified(tool.schema)) for tool in question.tools
        ]
        if question.may_reply:
            branches.append(_object(reply={"type": "string"}))
        schema = {"anyOf": branches} if len(branches) > 1 else branches[0]
        # Many chat templates insist that the roles alternate.
        turns = groupby(_turns(question), key=lambda turn: turn[0])
        return {
            **chat.settings(question),
            "messages": [{"role": role, "content": "\n\n".join(text for _, text in run)} for role, run in turns],
            "response_format": {"type": "json_schema", "json_schema": {"name": "selection", "schema": schema}},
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
    yield "system", _system(question)
    next_step = "Reply to the user from this, or run another action." if question.may_reply else "Run the next action."
    for message in question.messages:
        match message:
            case UserSaid(text):
                yield "user", text
            case ModelSaid(text):
                yield "assistant", text_of({"reply": text})
            case ModelCalled(tool, arguments, result):
                yield "assistant", text_of({"action": tool, "parameters": arguments})
                yield "user", f"Result of {tool}: {result}\n{next_step}"
            case Correction(answer, explanation):
                yield "assistant", _as_written(answer)
                yield "user", explanation


def _as_written(answer: Answer) -> str:
    match answer.call:
        case ToolCall(name=name, arguments=arguments):
            return text_of({"action": name, "parameters": arguments})
    return answer.text if answer.garbled and answer.text else text_of({"reply": answer.text})


def _system(question: Question) -> str:
    actions = ["Actions:", *map(_described, question.tools)] if question.tools else []
    forms = [form for form, allowed in ((_CALL_FORM, question.tools), (_REPLY_FORM, question.may_reply)) if allowed]
    parts = [question.system, "\n".join(actions), " ".join(["Answer with one JSON object.", *forms])]
    return "\n\n".join(filter(None, parts))


def _described(tool: Tool) -> str:
    lines = [f"- {tool.name}: {tool.description}"]
    if tool.schema.names:
        lines.append(f"  Parameters: {text_of(tool.schema.source)}")
    if tool.examples:
        lines.append(f"  Use it for messages such as: {'; '.join(tool.examples)}")
    return "\n".join(lines)


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
