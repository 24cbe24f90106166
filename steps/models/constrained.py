"""Constrained JSON, for models without native tool calls.

The actions are described in the system prompt, and the server holds the answer to a JSON Schema with one branch for
each action and one for a reply.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from pydantic_core import from_json

from turnstep.schemas.frozen import Json
from turnstep.steps.json_schema.schema import InvalidParameters
from turnstep.steps.json_schema.simplify import simplified
from turnstep.steps.models import chat, fit, reading
from turnstep.steps.models.briefing import briefing, calling, replying
from turnstep.steps.models.question import (
    Answer,
    Correction,
    Message,
    ModelCalled,
    ModelSaid,
    Question,
    Send,
    Tool,
    ToolCall,
    UserSaid,
)

_NEXT_STEP = {  # by whether the model may reply, and whether it has actions
    (True, True): 'Now tell the user what it says, as {"reply": TEXT}, unless there is more to do.',
    (True, False): "Reply to the user from this, in plain words.",
    (False, True): "Run the next action.",
}
_FENCED = re.compile(r"\s*```(?:json)?(.*)```\s*", re.S)


class Constrained:
    def body(self, question: Question) -> Json:
        # Many chat templates insist that the roles alternate.
        turns = groupby(_turns(question), key=lambda turn: turn[0])
        return {
            **chat.settings(question),
            "messages": [{"role": role, "content": "\n\n".join(text for _, text in run)} for role, run in turns],
            "response_format": _format(question),
        }

    async def answer(self, question: Question, send: Send) -> Answer:
        """A small model would rather call than reply, so two kinds of call are set aside for a reply."""
        body = self.body(question)
        answer = await send(chat.PATH, body, read)
        tool = next((tool for tool in question.tools if answer.call and tool.name == answer.call.name), None)
        if not (tool and answer.call and question.may_reply):
            return answer
        reply_only = replace(question, tools=[])
        if _repeats(answer.call, tool, question):
            # The messages stay as they are, so the server need not read them again.
            return (await send(chat.PATH, body | {"response_format": _format(reply_only)}, read)).after(answer)
        if question.min_fit and tool.schema.names and (message := _opening_message(question)):
            verdict = (await fit.verdict(question.model_name, tool, message, question.min_fit, send)).after(answer)
            if verdict.text == fit.NO:
                return (await send(chat.PATH, self.body(reply_only), read)).after(verdict)
            return answer.model_copy(update={"usage": verdict.usage})
        return answer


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


def _format(question: Question) -> Json:
    branches = [_object(action={"enum": [tool.name]}, parameters=simplified(tool.schema)) for tool in question.tools]
    if question.may_reply:
        branches.append(_object(reply={"type": "string"}))
    schema = {"anyOf": branches} if len(branches) > 1 else branches[0]
    return {"type": "json_schema", "json_schema": {"name": "selection", "schema": schema}}


def _repeats(call: ToolCall, tool: Tool, question: Question) -> bool:
    """Whether this is the call that has just run. A small model would go on making it until the turn's limit."""
    match _conversation(question), call.arguments:
        case [*_, ModelCalled() as last], dict(arguments) if last.tool == tool.name:
            with suppress(InvalidParameters):
                return last.arguments in (arguments, tool.schema.check(arguments))
    return False


def _opening_message(question: Question) -> str | None:
    """The user's first message, if nothing has run since. A later one may make no sense alone."""
    match [message for message in _conversation(question) if not isinstance(message, ModelSaid)]:
        case [UserSaid(text)]:
            return text
    return None


def _conversation(question: Question) -> list[Message]:
    return [message for message in question.messages if not isinstance(message, Correction)]


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
