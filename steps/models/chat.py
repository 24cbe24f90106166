"""Chat Completions, as OpenAI and the servers that copy it speak it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from turnstep.schemas.events import AgentMessage, UserMessage
from turnstep.schemas.frozen import Json
from turnstep.steps.models.api import (
    as_function,
    call_id,
    cut_call,
    given,
    parsed,
    text_of,
    tool_call,
    usage_in,
)
from turnstep.steps.models.attachments import chat_content
from turnstep.steps.models.chat_stream import Chunks
from turnstep.steps.models.content import is_call, is_spoken, parts_in, text_in
from turnstep.steps.models.dialogue import NO_REPLY, dialogue
from turnstep.steps.models.model import ModelRequest, ModelResponse, ToolCall, ToolResult
from turnstep.steps.models.plain_calls import calls_in_value
from turnstep.steps.models.reading import understood
from turnstep.steps.models.streaming import StreamingModel

PATH = "/chat/completions"

# What DeepSeek, OpenRouter and Gemini want back with a call.
_OPAQUE_IN_MESSAGE = ("reasoning_content", "reasoning_details", "extra_content")
_OPAQUE_IN_CALL = ("extra_content",)
# Finish reasons, with those of OpenRouter, DeepSeek, GLM and Mistral.
_FAILED = ("error", "insufficient_system_resource", "network_error")
_CUT_OFF = ("length", "model_length", "model_context_window_exceeded")


class Chat(StreamingModel):
    path, assembly = PATH, Chunks
    stream_fields = ({"stream": True, "stream_options": {"include_usage": True}}, {"stream": True})

    @staticmethod
    def written(body: Json) -> str:
        return as_sent(body).text

    def write(self, request: ModelRequest) -> Json:
        return body_of(request)

    async def respond(self, request: ModelRequest) -> ModelResponse:
        return await self.send(request, self.body(request), partial(read, request))


def body_of(request: ModelRequest) -> Json:
    body = {**settings(request), "messages": list(_messages(request))}
    # `parallel_tool_calls` is never sent: some servers refuse it, and others ignore it.
    if request.tools:
        body["tools"] = [{"type": "function", "function": as_function(tool)} for tool in request.tools]
    if not request.may_reply:
        body["tool_choice"] = "required"
    return body


def settings(request: ModelRequest) -> Json:
    options = request.options
    return given(
        model=request.model_name,
        temperature=options.temperature,
        max_tokens=options.max_tokens,
        reasoning_effort=options.reasoning_effort,
    )


def read(request: ModelRequest, body: Json) -> ModelResponse:
    return with_opaque(understood(as_sent(body), request, asides(body)), body)


def as_sent(body: Json) -> ModelResponse:
    """The text and the calls that the server itself has told apart. Some gateways give each a choice of its own."""
    choices = body["choices"]
    reason = choices[0].get("finish_reason")
    messages = [_message(choice) for choice in choices]
    texts = [text_in(message.get("content")) or message.get("refusal") or "" for message in messages]
    text = next(filter(str.strip, texts), texts[0])
    calls = [call for choice in choices for call in _calls(choice)]
    if reason in _FAILED or (reason == "model_context_window_exceeded" and not text and not calls):
        raise ValueError("the provider failed while it was answering")
    return ModelResponse(
        text=text,
        call=calls[0] if calls else None,
        more_calls=calls[1:],
        # Where a second call had begun, the first is whole.
        cut_off=reason in _CUT_OFF and len(calls) < 2,
        finish_reason=reason,
        usage=usage_in(body, "prompt_tokens", "completion_tokens"),
    )


def asides(body: Json) -> list[str]:
    """Every text of an answer in which a call may have been left."""
    found: list[Any] = []
    for index, message in enumerate(map(_message, body["choices"])):
        found += [message.get("reasoning_content"), message.get("reasoning"), index and text_in(message.get("content"))]
        for part in [*parts_in(message.get("content")), *parts_in(message.get("reasoning_details"))]:
            thinking = part.get("thinking") or part.get("text")
            found.append(None if is_spoken(part) else text_in(thinking))
    return [text for text in found if isinstance(text, str)]


def with_opaque(response: ModelResponse, body: Json) -> ModelResponse:
    messages = [_message(choice) for choice in body["choices"]]
    message = next((each for each in messages if each.get("tool_calls")), messages[0])
    call = next(iter(parts_in(message.get("tool_calls"))), None)
    opaque = {"message": _picked(message, _OPAQUE_IN_MESSAGE), "call": _picked(call, _OPAQUE_IN_CALL)}
    kept = {place: fields for place, fields in opaque.items() if fields and response.call}
    return response.model_copy(update={"opaque": kept})


def _message(choice: Json) -> Json:
    # Gemini sends no message with a call that it could not read.
    malformed = "MALFORMED_FUNCTION_CALL" in str(choice.get("finish_reason")).upper()
    return dict(choice.get("message") or {} if malformed else choice["message"])


def _calls(choice: Json) -> list[ToolCall]:
    message = _message(choice)
    listed = message.get("tool_calls") or message.get("function_call") or choice.get("tool_calls") or []
    listed = parsed(listed) if isinstance(listed, str) else listed
    functions = [each.get("function") or each for each in (listed if isinstance(listed, list) else [listed or {}])]
    calls = [tool_call(each.get("name"), each.get("arguments", each.get("parameters"))) for each in functions]
    if len(calls) > 1 and choice.get("finish_reason") in _CUT_OFF:
        calls[-1] = cut_call(functions[-1].get("name"), functions[-1].get("arguments"))
    parts = [part for part in parts_in(message.get("content")) if is_call(part)]
    return calls + [call for call in calls_in_value(parts, marked=True) if call not in calls]


def _messages(request: ModelRequest) -> Iterator[Json]:
    if request.system.strip():
        yield {"role": "system", "content": request.system}
    after_result = False
    for position, message in enumerate(dialogue(request)):
        match message:
            case UserMessage():
                if after_result:  # Mistral refuses a user's message straight after a result.
                    yield {"role": "assistant", "content": NO_REPLY.text}
                yield {"role": "user", "content": chat_content(message)}
            case AgentMessage(text=text):
                yield {"role": "assistant", "content": text}
            case ToolResult(tool, arguments, result, opaque):
                function = {"name": tool, "arguments": text_of(arguments)}
                call = {"id": call_id(position), "type": "function", "function": function}
                calls = [{**_picked(opaque.get("call"), _OPAQUE_IN_CALL), **call}]
                extras = _picked(opaque.get("message"), _OPAQUE_IN_MESSAGE)
                yield {"role": "assistant", "content": None, "tool_calls": calls, **extras}
                yield {"role": "tool", "tool_call_id": call["id"], "content": result}
        after_result = isinstance(message, ToolResult)


def _picked(fields: Any, names: tuple[str, ...]) -> Json:
    return given(**{name: fields.get(name) for name in names}) if isinstance(fields, dict) else {}
