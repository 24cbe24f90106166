"""How the outside learns that a worker is alive: Temporal by heartbeats, and Kubernetes by `/healthz` and `/readyz`.

Both run on the worker's own event loop, so a stuck loop fails them. A heartbeat also tells an activity that it was
cancelled.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from http import HTTPStatus

from temporalio import activity

from turnstep.steps.config.references import ConfigError

BEATS_PER_TIMEOUT = 8
logger = logging.getLogger(__name__)

REQUEST_SECONDS = 5

WhyNotReady = Callable[[], Awaitable[str | None]]
"""Says why the worker is not ready, if it is not."""


@asynccontextmanager
async def heartbeating() -> AsyncIterator[None]:
    """Heartbeat while the block runs, if it runs in an activity that has a heartbeat time-out."""
    timeout = activity.info().heartbeat_timeout if activity.in_activity() else None
    if not timeout:
        yield
        return
    beats = asyncio.create_task(_beat(timeout.total_seconds() / BEATS_PER_TIMEOUT))
    try:
        yield
    finally:
        beats.cancel()


async def _beat(seconds: float) -> None:
    # Temporal Cloud bills each. They are sent at half this pace, and the first need come no sooner than the others do.
    await asyncio.sleep(seconds)
    while True:
        await asyncio.sleep(seconds)
        activity.heartbeat()


@asynccontextmanager
async def answering_probes(host: str, port: int | None, why_not_ready: WhyNotReady) -> AsyncIterator[None]:
    if port is None:
        yield
        return
    try:
        server = await asyncio.start_server(partial(_answer, why_not_ready), host, port)
    except OSError as error:
        raise ConfigError(f"cannot listen at TURNSTEP_HEALTH_HOST and TURNSTEP_HEALTH_PORT: {error}") from None
    logger.info("Answering probes on port %d", server.sockets[0].getsockname()[1])
    with closing(server):
        yield


async def _answer(why_not_ready: WhyNotReady, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
        request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), REQUEST_SECONDS)
        match request.replace(b"?", b" ").split()[:2]:
            case [_, b"/healthz"]:
                status, text = HTTPStatus.OK, "alive"
            case [_, b"/readyz"]:
                reason = await why_not_ready()
                status, text = (HTTPStatus.SERVICE_UNAVAILABLE, reason) if reason else (HTTPStatus.OK, "ready")
            case _:
                status, text = HTTPStatus.NOT_FOUND, "try /healthz or /readyz"
        head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: text/plain\r\nConnection: close\r\n"
        writer.write(f"{head}Content-Length: {len(text) + 1}\r\n\r\n{text}\n".encode())
        await writer.drain()
