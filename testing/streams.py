"""A response's body as the server-sent events that its API would stream it in."""

import json
from collections.abc import Iterator
from itertools import count

from turnstep.schemas.frozen import Json

PIECE_CHARACTERS = 4


class Stream:
    """With `most`, it stops short once the model has written that many characters, or all that it has."""

    def __init__(self, request: Json, body: Json, most: int | None) -> None:
        self._left, self._numbers = most, count()
        self.pieces = [""]
        """Each holds a little of what the model writes. The first also opens the stream, and the last ends it."""
        self._is_full = False
        if "output" in body:
            self._response(body)
        else:
            self._completion(body, with_usage=bool((request.get("stream_options") or {}).get("include_usage")))

    def _completion(self, body: Json, *, with_usage: bool) -> None:
        head = {"id": body["id"], "object": "chat.completion.chunk", "created": 0, "model": body["model"]}
        [choice] = body["choices"]

        def send(finish_reason: str | None = None, **delta: object) -> None:
            self._data(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

        text = choice["message"]["content"]
        send(role="assistant", content=text and "")
        for piece in self._written(text or ""):
            send(content=piece)
        for index, made in enumerate(choice["message"].get("tool_calls", ())):
            send(tool_calls=[made | {"index": index, "function": made["function"] | {"arguments": ""}}])
            for piece in self._written(made["function"]["arguments"]):
                send(tool_calls=[{"index": index, "function": {"arguments": piece}}])
        if self._left is None:
            send(choice["finish_reason"])
            if with_usage:
                self._data(head | {"choices": [], "usage": body["usage"]})
            self.pieces[-1] += "data: [DONE]\n\n"

    def _response(self, body: Json) -> None:
        self._event("created", response=body | {"status": "in_progress", "output": [], "usage": None})
        for index, item in enumerate(body["output"]):
            place, begun = {"item_id": item.get("id"), "output_index": index}, item | {"status": "in_progress"}
            if item["type"] == "message":
                [part], place = item["content"], place | {"content_index": 0}
                self._event("output_item.added", output_index=index, item=begun | {"content": []})
                self._event("content_part.added", **place, part=part | {"text": ""})
                for piece in self._written(part["text"]):
                    self._event("output_text.delta", **place, delta=piece, logprobs=[])
                self._event("output_text.done", **place, text=part["text"], logprobs=[])
                self._event("content_part.done", **place, part=part)
            else:
                self._event("output_item.added", output_index=index, item=begun | {"arguments": ""})
                for piece in self._written(item["arguments"]):
                    self._event("function_call_arguments.delta", **place, delta=piece)
                self._event("function_call_arguments.done", **place, arguments=item["arguments"])
            self._event("output_item.done", output_index=index, item=item)
        if self._left is None:
            self._event("completed", response=body)

    def _written(self, text: str) -> Iterator[str]:
        if self._left is not None:
            text = text[: self._left]
        for at in range(0, len(text), PIECE_CHARACTERS):
            if self._is_full:
                self.pieces.append("")
            yield text[at : at + PIECE_CHARACTERS]
            self._is_full = True
        if self._left is not None:
            self._left -= len(text)

    def _event(self, kind: str, **fields: object) -> None:
        event = {"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields}
        self._data(event, f"event: response.{kind}\n")

    def _data(self, event: Json, head: str = "") -> None:
        if self._left != 0:
            self.pieces[-1] += f"{head}data: {json.dumps(event)}\n\n"
