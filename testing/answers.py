"""What a scripted model can answer, and how each API would put it."""

import json
from dataclasses import dataclass, field
from typing import Any

from turnstep.schemas.frozen import Json
from turnstep.steps.models.json_mode import calling, replying

INPUT_TOKENS, OUTPUT_TOKENS = 10, 5


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Json


@dataclass(frozen=True)
class Raw:
    status: int
    body: Any
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Delayed:
    seconds: float
    answer: "Answer"


@dataclass(frozen=True)
class Cut:
    pass


Answer = Say | Call | Raw | Delayed | Cut


def say(text: str) -> Answer:
    """A reply to the user."""
    return Say(text)


def call(tool: str, /, **arguments: Any) -> Answer:
    """A call of the tool with this name, which is normally its action's id."""
    return Call(tool, arguments)


def raw(status: int = 200, body: Any = "", headers: dict[str, str] | None = None) -> Answer:
    """An HTTP response. A body of text or bytes is sent as it is, and any other as JSON."""
    return Raw(status, body, headers or {})


def delayed(seconds: float, answer: Answer) -> Answer:
    """An answer that takes its time."""
    return Delayed(seconds, answer)


def cut() -> Answer:
    """A connection that closes with no response."""
    return Cut()


def response_to(request: Json, answer: Say | Call) -> Json:
    """The body that gives `answer` in the API that `request` was made in."""
    if "input" in request:
        return _response(request, answer)
    return _completion(request, _constrained(answer) if "response_format" in request else answer)


def _constrained(answer: Say | Call) -> Say:
    match answer:
        case Say(text):
            return Say(replying(text))
        case Call(tool, arguments):
            return Say(calling(tool, arguments))


def _completion(request: Json, answer: Say | Call) -> Json:
    message: Json
    match answer:
        case Say(text):
            message, finish = {"content": text}, "stop"
        case Call(tool, arguments):
            function = {"name": tool, "arguments": json.dumps(arguments)}
            calls = [{"id": "scripted0", "type": "function", "function": function}]
            message, finish = {"content": None, "tool_calls": calls}, "tool_calls"
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 0,
        "model": request.get("model"),
        "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def _response(request: Json, answer: Say | Call) -> Json:
    item: Json
    match answer:
        case Say(text):
            content = [{"type": "output_text", "text": text, "annotations": []}]
            item = {"type": "message", "id": "msg_scripted", "role": "assistant", "content": content}
        case Call(tool, arguments):
            item = {"type": "function_call", "call_id": "scripted0", "name": tool, "arguments": json.dumps(arguments)}
    return {
        "id": "resp_scripted",
        "object": "response",
        "created_at": 0,
        "model": request.get("model"),
        "status": "completed",
        "output": [{**item, "status": "completed"}],
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }
