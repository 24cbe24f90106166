"""A model over loopback HTTP. It shares the cores with what is measured, so it is a bare socket."""

import asyncio
import json
import re
import time
from collections import defaultdict
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from benchmarks.cost.contenders.topics import TOPICS, topic_of

HEAD = b"HTTP/1.1 %b\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n"
ORDER = re.compile(r"ord_(\d{8})")
REPLY = (
    "Your order {} has shipped. It was packed at our central warehouse and handed to the postal service before the "
    "evening collection, so it should be with you within two working days from now."
)


class Loopback:
    """Answers Chat Completions. A request's path begins with the name of the contender that asks."""

    def __init__(self) -> None:
        self.seconds = 0.0
        """How long it takes to start. The whole answer then comes at once."""
        self.answered_at = 0.0
        self.recording = False
        self.bodies: dict[str, list[bytes]] = defaultdict(list)

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                body = await reader.readexactly(int(head.lower().partition(b"content-length:")[2].split()[0]))
                if self.recording:
                    self.bodies[head.split(b"/")[1].decode()].append(body)
                if self.seconds:
                    await asyncio.sleep(self.seconds)
                status, kind, answer = response(from_json(body))
                writer.write(HEAD % (status, kind, len(answer)) + answer)
                self.answered_at = time.perf_counter()
        writer.close()


def response(request: dict[str, Any]) -> tuple[bytes, bytes, bytes]:
    try:
        message = next_message(request)
    except (KeyError, ValueError):
        error = {"error": {"message": f"unexpected: {request['messages'][-1]}"}}
        return b"400 Bad Request", b"application/json", json.dumps(error).encode()
    streamed, reason = request.get("stream"), "tool_calls" if "tool_calls" in message else "stop"
    answer = json.dumps(
        {
            "id": "completion",
            "object": "chat.completion.chunk" if streamed else "chat.completion",
            "created": 1_800_000_000,
            "model": request["model"],
            "choices": [{"index": 0, "delta" if streamed else "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": 2000, "completion_tokens": 40, "total_tokens": 2040},
        }
    ).encode()
    if streamed:
        return b"200 OK", b"text/event-stream", b"data: %b\n\ndata: [DONE]\n\n" % answer
    return b"200 OK", b"application/json", answer


def next_message(request: dict[str, Any]) -> dict[str, Any]:
    """A move to the right topic if one is offered, then a call, then a reply that quotes the result's own order id."""
    last = request["messages"][-1]
    if last["role"] == "tool" and (order := ORDER.search(str(last["content"]))):
        return {"role": "assistant", "content": REPLY.format(order[0])}
    said = next(str(each["content"]) for each in reversed(request["messages"]) if each["role"] == "user")
    [number] = ORDER.findall(said)
    tools = [tool["function"] for tool in request["tools"]]
    moves = {topic: tool for tool in tools for topic in TOPICS if tool["name"].endswith(f"_to_{topic}")}
    if not (tool := moves.get(topic_of(int(number)))):
        tools = [tool for tool in tools if tool not in moves.values()]
        tool = tools[int(number) % len(tools)]
    arguments = {"order_id": f"ord_{number}"} if tool["parameters"].get("properties") else {}
    function = {"name": tool["name"], "arguments": json.dumps(arguments)}
    call = {"index": 0, "id": f"{'call' if arguments else 'move'}_{number}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}
