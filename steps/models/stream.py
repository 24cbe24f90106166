"""Reading server-sent events into the body that the same request would have got unstreamed."""

import asyncio
import json
import ssl
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import cast

import anyio
import httpx2

from turnstep.schemas import limits
from turnstep.schemas.frozen import Json
from turnstep.steps.models.api import parsed
from turnstep.steps.models.faults import Fault, ProviderError
from turnstep.steps.models.model import OnText

# A connection is used again only if its body was read to the end, but some servers never end it.
LINGER_SECONDS = 0.1
# The HTTP client lets two failures of TLS through as they are.
BREAKS = (httpx2.HTTPError, ssl.SSLError, anyio.EndOfStream)


class Assembly(ABC):
    """The events of one stream, put together. Its methods may raise whatever an event of the wrong shape leads to."""

    text = ""
    """What the model has written so far, or nothing once it has begun a call. It may stop at `FOLLOWED_CHARACTERS`."""
    ended = False
    """Whether the last event has come."""

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def body(self) -> Json | None:
        """None unless the answer is whole."""


@dataclass
class Stream:
    fields: Json
    """What a request says to get one."""
    assembly: Callable[[], Assembly]
    on_text: OnText
    unfinished: int = 0
    """How many of its responses did not come to an answer's end."""

    async def unstreamed(self, response: httpx2.Response) -> httpx2.Response:
        """A response with the whole body, or else with the error that came in its place."""
        headers = [(name, value) for name, value in response.headers.raw if not name.lower().startswith(b"content-")]
        try:
            return httpx2.Response(response.status_code, headers=headers, text=await self._read(response))
        except (ProviderError, *BREAKS):
            self.unfinished += 1
            raise

    async def _read(self, response: httpx2.Response) -> str:
        assembly = self.assembly()
        source = aiter(httpx2.EventSource(response, max_event_size=limits.RESPONSE_BYTES))
        async with aclosing(cast(AsyncGenerator[httpx2.ServerSentEvent], source)) as events:
            try:
                if error := await self._follow(events, assembly):
                    return error
            except BREAKS:
                if assembly.body() is None:  # Otherwise only the usage is lost.
                    raise
            with suppress(TimeoutError, *BREAKS):
                async with asyncio.timeout(LINGER_SECONDS):
                    await anext(events, None)
        if (body := assembly.body()) is None:
            raise ProviderError(Fault.PASSING, "the stream ended before the answer did")
        # As escapes, the halves of a character that two events shared are read as one.
        return json.dumps(body)

    async def _follow(self, events: AsyncGenerator[httpx2.ServerSentEvent], assembly: Assembly) -> str | None:
        size = 0
        async for event in events:
            if (size := size + len(event.data)) > limits.STREAM_BYTES:
                raise ProviderError(Fault.REFUSES_STREAMING, f"the stream is past {limits.STREAM_BYTES:,} bytes")
            if event.data.startswith("[DONE]"):
                assembly.ended = True
            elif event.event == "error" and not isinstance(parsed(event.data), dict):
                return event.data
            elif event.data.strip() and event.event != "ping":
                try:
                    fields = {"type": event.event, **json.loads(event.data, strict=False)}
                    if fields.get("error") or "error" in (event.event, fields["type"], fields.get("object")):
                        return event.data
                    assembly.add(fields)
                except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
                    # To pass over it could lose a word of the answer.
                    raise ProviderError(Fault.PASSING, "the stream held an event that could not be read") from None
                self.on_text(assembly.text)
            if assembly.ended:
                break
        return None
