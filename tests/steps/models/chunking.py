"""Streams written by hand, and any body as a stream that is split at random."""

import json

from turnstep.testing import raw


def sse(*events, headers=None):
    lines = [each if isinstance(each, str) else f"data: {json.dumps(each)}" for each in events]
    headers = {"content-type": "text/event-stream; charset=utf-8", "retry-after-ms": "1", **(headers or {})}
    return raw(200, "".join(f"{line}\r\n\r\n" for line in lines), headers)


def chunk(finish_reason=None, index=0, **delta):
    return {"choices": [{"index": index, "delta": delta, "finish_reason": finish_reason}]}


DONE = "data: [DONE]"


def chunks(*deltas, finish_reason="stop"):
    return sse(*(chunk(**delta) for delta in deltas), chunk(finish_reason), DONE)


def split(text, random):
    longest, at = random.choice([1, 3, 12, 80]), 0
    while at < len(text):
        yield text[at : (at := at + random.randint(1, longest))]


def streamed(body, random):
    return sse(*(_events if "output" in body else _chunks)(body, random))


def _chunks(body, random):
    yield {"choices": [], "prompt_filter_results": []}
    for index, choice in enumerate(body["choices"]):
        for key, value in choice.get("message", {}).items():
            yield from (chunk(index=index, **{key: piece}) for piece in _pieces(key, value, random))
        yield chunk(choice.get("finish_reason") or "stop", index)
    yield from ({"choices": [], "usage": body.get("usage")}, DONE)


def _pieces(key, value, random):
    """Values for `key` that add up to `value`."""
    if isinstance(value, str) and value and key != "role":
        yield from split(value, random)
    elif isinstance(value, list) and value:
        for index, part in enumerate(value):
            for piece in _pieces(key, part, random):
                yield [piece | {"index": index} if key == "tool_calls" else piece]
    elif isinstance(value, dict) and (inner := next(iter(value.keys() & _SPLIT), None)):
        first, *rest = _pieces(inner, value[inner], random)
        yield value | {inner: first}
        yield from ({key: value[key] for key in value.keys() & {"type", "index"}} | {inner: each} for each in rest)
    else:
        yield value


_SPLIT = {"function", "arguments", "text", "thinking"}


def _events(body, random):
    for index, item in enumerate(body["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": item | {"content": []}}
        for part in item.get("content", ()):
            for piece in split(part.get("text") or part.get("refusal") or "", random):
                yield {"type": f"response.{part['type']}.delta", "output_index": index, "delta": piece}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{body['status']}", "response": body}
