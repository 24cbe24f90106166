"""A model with no latency, over loopback HTTP. It shares the cores with what is measured, so it is a bare socket."""

import asyncio
import json
import re
from contextlib import suppress
from typing import Any

HEAD = b"HTTP/1.1 %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
ORDER = re.compile(r"ord_(\d{8})")
REPLY = (
    "Your order {} has shipped. It was packed at our central warehouse and handed to the postal service before the "
    "evening collection, so it should be with you within two working days from now."
)


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Answer one connection's Chat Completions requests."""
    with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            length = int(head.lower().partition(b"content-length:")[2].split()[0])
            request = json.loads(await reader.readexactly(length))
            try:
                status, answer = b"200 OK", completion(request)
            except (KeyError, ValueError):
                status, answer = b"400 Bad Request", {"error": {"message": f"unexpected: {request['messages'][-1]}"}}
            body = json.dumps(answer).encode()
            writer.write(HEAD % (status, len(body)) + body)
    writer.close()


def completion(request: dict[str, Any]) -> dict[str, Any]:
    """A tool call for a user's message, and a reply for its result. The reply quotes the result's own order id."""
    last = request["messages"][-1]
    [number] = ORDER.findall(str(last["content"]))
    message: dict[str, Any]
    if last["role"] == "tool":
        message, finish_reason = {"role": "assistant", "content": REPLY.format(f"ord_{number}")}, "stop"
    else:
        tool = request["tools"][int(number) % len(request["tools"])]["function"]
        arguments = {"order_id": f"ord_{number}"} if tool["parameters"]["properties"] else {}
        function = {"name": tool["name"], "arguments": json.dumps(arguments)}
        calls = [{"id": f"call_{number}", "type": "function", "function": function}]
        message, finish_reason = {"role": "assistant", "content": None, "tool_calls": calls}, "tool_calls"
    return {
        "id": f"completion_{number}",
        "object": "chat.completion",
        "created": 1_800_000_000,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 2000, "completion_tokens": 40, "total_tokens": 2040},
    }
