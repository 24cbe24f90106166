"""OpenAI's Responses API, with nothing stored at the provider."""

from collections.abc import Iterator
from functools import partial
from itertools import takewhile

from turnstep.schemas.events import AgentMessage, UserMessage
from turnstep.schemas.frozen import Json
from turnstep.steps.models.api import as_function, call_id, cut_call, given, text_of, tool_call, usage_in
from turnstep.steps.models.attachments import responses_content
from turnstep.steps.models.dialogue import dialogue
from turnstep.steps.models.model import ModelRequest, ModelResponse, ToolCall, ToolResult
from turnstep.steps.models.plain_calls import calls_in_value
from turnstep.steps.models.reading import understood
from turnstep.steps.models.responses_stream import Events, is_spoken
from turnstep.steps.models.streaming import StreamingModel


class Responses(StreamingModel):
    path, assembly = "/responses", Events

    @staticmethod
    def written(body: Json) -> str:
        return "\n\n".join(map(_text, filter(is_spoken, body["output"])))

    def write(self, request: ModelRequest) -> Json:
        options = request.options
        # Left unsaid, `strict` would make every optional parameter required.
        tools = [{"type": "function", **as_function(tool), "strict": False} for tool in request.tools]
        return given(
            model=request.model_name,
            temperature=options.temperature,
            max_output_tokens=options.max_tokens,
            reasoning=given(effort=options.reasoning_effort) or None,
            store=False,
            include=["reasoning.encrypted_content"],
            input=list(_items(request)),
            tools=tools or None,
            tool_choice=None if request.may_reply else "required",
        )

    async def respond(self, request: ModelRequest) -> ModelResponse:
        return await self.send(request, self.body(request), partial(read, request))


def read(request: ModelRequest, body: Json) -> ModelResponse:
    if body.get("error") or body.get("status") in ("failed", "cancelled", "queued", "in_progress"):
        raise ValueError("the response did not finish")
    output = body["output"]
    items = [item for item in output if item["type"] == "function_call"]
    spoken = list(filter(is_spoken, output))
    reason = (body.get("incomplete_details") or {}).get("reason")
    incomplete = bool(reason) or body.get("status") == "incomplete"
    capped = incomplete and reason in (None, "max_output_tokens", "max_tokens")
    calls = [_call(item, incomplete and item is output[-1]) for item in items]
    parts = [part for item in spoken for part in _parts(item) if part.get("type") in ("tool_use", "function_call")]
    calls += calls_in_value(parts, marked=True)
    response = ModelResponse(
        text=Responses.written(body),
        call=calls[0] if calls else None,
        more_calls=calls[1:],
        cut_off=capped and not (calls and isinstance(calls[0].arguments, dict)),
        finish_reason="length" if capped else reason or ("tool_calls" if calls else "stop"),
        usage=usage_in(body, "input_tokens", "output_tokens"),
    )
    response = understood(response, request, [_text(item) for item in output if item not in spoken])
    if response.call:
        return response.model_copy(update={"opaque": _lead_up(output, items[0]) if items else {}})
    return response.model_copy(update={"opaque": given(phase=spoken[-1].get("phase")) if spoken else {}})


def _call(item: Json, ends_early: bool) -> ToolCall:
    name, arguments, status = item.get("name"), item.get("arguments"), item.get("status")
    if status in ("incomplete", "in_progress"):
        return ToolCall(name=name or "", arguments=str(arguments or ""))
    return cut_call(name, arguments) if ends_early and status != "completed" else tool_call(name, arguments)


def _parts(item: Json) -> list[Json]:
    content = item.get("content") or item.get("summary") or []
    return [{"text": content}] if isinstance(content, str) else content


def _text(item: Json) -> str:
    parts = [part for part in _parts(item) if item["type"] != "message" or part.get("type") != "reasoning_text"]
    return "".join(part.get("text") or part.get("refusal") or "" for part in parts)


def _lead_up(output: list[Json], call: Json) -> Json:
    """The reasoning behind a call. Each piece must go back with the very item that followed it."""
    items = list(takewhile(lambda item: item is not call, output))
    reasoning = [item for item in items if item["type"] == "reasoning"]
    # Without its encrypted content, an item is only a reference to something that was never stored.
    if reasoning and all(item.get("encrypted_content") for item in reasoning):
        return given(items=items, id=call.get("id"))
    preambles = [text for item in items if item.get("phase") == "commentary" and (text := _text(item).strip())]
    said = {"role": "assistant", "content": "\n\n".join(preambles), "phase": "commentary"}
    return {"items": [said]} if preambles else {}


def _items(request: ModelRequest) -> Iterator[Json]:
    if request.system.strip():
        yield {"role": "system", "content": request.system}
    seen: list[Json] = []
    for position, message in enumerate(dialogue(request)):
        match message:
            case UserMessage():
                yield {"role": "user", "content": responses_content(message)}
            case AgentMessage(text=text, opaque=kept):
                # A model that labels its messages takes an earlier reply with no label for a preamble.
                yield given(role="assistant", content=text, phase=kept.fields.get("phase") if kept else None)
            case ToolResult(tool, arguments, result, opaque):
                call = {"call_id": call_id(position), "name": tool, "arguments": text_of(arguments)}
                # A cached answer can be in a history twice, but an item's id may be sent only once.
                if isinstance(opaque.get("items"), list) and opaque not in seen:
                    seen.append(opaque)
                    yield from opaque["items"]
                    call |= given(id=opaque.get("id"))
                yield {"type": "function_call", **call}
                yield {"type": "function_call_output", "call_id": call["call_id"], "output": result}
