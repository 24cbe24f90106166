"""What a scripted model can answer, and how each API would put it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from turnstep.schemas.frozen import Json
from turnstep.steps.models.json_wording import BRIEF, PLAIN, replying

INPUT_TOKENS, OUTPUT_TOKENS = 10, 5


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Call:
    tool: str
    arguments: Json


@dataclass(frozen=True)
class Together:
    calls: tuple[Call, ...]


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
class Slowly:
    answer: "Answer"
    seconds: float


@dataclass(frozen=True)
class Cut:
    answer: "Answer | None" = None
    after: int = 0


Answer = Say | Call | Raw | Delayed | Cut | Together | Slowly


def say(text: str) -> Answer:
    """A reply to the user."""
    return Say(text)


def call(tool: str, /, **arguments: Any) -> Answer:
    """A call of the tool with this name, which is normally its action's id."""
    return Call(tool, arguments)


def together(*calls: Answer) -> Answer:
    """Several calls in one answer, each made with `call`."""
    made = tuple(each for each in calls if isinstance(each, Call))
    if not made or len(made) < len(calls):
        raise TypeError("together() takes one or more answers made with call()")
    return Together(made)


def raw(status: int = 200, body: Any = "", headers: dict[str, str] | None = None) -> Answer:
    """An HTTP response. A body of text or bytes is sent as it is, and any other as JSON."""
    return Raw(status, body, headers or {})


def delayed(seconds: float, answer: Answer) -> Answer:
    """An answer that takes its time."""
    return Delayed(seconds, answer)


def slowly(answer: Answer, seconds: float) -> Answer:
    """A stream whose first piece goes at once, with the rest spread over `seconds`. Unstreamed, it comes that late."""
    return Slowly(answer, seconds)


def cut(answer: Answer | None = None, *, after: int = 0) -> Answer:
    """A connection that closes with no response or, in a stream, `after` so many characters of `answer`.

    The characters are those that the model writes: text, a call's arguments, or all of the JSON mode's object.
    """
    if after < 0 or (after and answer is None):
        raise ValueError('cut() takes an answer and how much of it is sent, as in cut(say("Hello."), after=3)')
    return Cut(answer, after)


def response_to(request: Json, answer: Say | Call | Together) -> Json:
    """The body that gives `answer` in the API that `request` was made in."""
    text = answer.text if isinstance(answer, Say) else None
    calls = () if isinstance(answer, Say) else answer.calls if isinstance(answer, Together) else (answer,)
    if "input" in request:
        return _response(request, text, calls)
    if "response_format" in request:
        schema = request["response_format"].get("json_schema", {}).get("schema", {})
        wording = PLAIN if PLAIN.noun in schema.get("anyOf", [schema])[0].get("properties", ()) else BRIEF
        lines = [wording.calling(each.tool, each.arguments) for each in calls] if text is None else [replying(text)]
        return _completion(request, "\n".join(lines), ())
    return _completion(request, text, calls)


def _function(made: Call) -> Json:
    return {"name": made.tool, "arguments": json.dumps(made.arguments)}


def _completion(request: Json, text: str | None, calls: Sequence[Call]) -> Json:
    made = [{"id": f"scripted{at}", "type": "function", "function": _function(each)} for at, each in enumerate(calls)]
    message = {"role": "assistant", "content": text} | ({"tool_calls": made} if made else {})
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 0,
        "model": request.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if made else "stop"}],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def _response(request: Json, text: str | None, calls: Sequence[Call]) -> Json:
    items = [{"type": "function_call", "call_id": f"scripted{at}", **_function(each)} for at, each in enumerate(calls)]
    if text is not None:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        items.append({"type": "message", "id": "msg_scripted", "role": "assistant", "content": content})
    return {
        "id": "resp_scripted",
        "object": "response",
        "created_at": 0,
        "model": request.get("model"),
        "status": "completed",
        "output": [{**item, "status": "completed"} for item in items],
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }
