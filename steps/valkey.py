"""Redis or Valkey, on one node or a cluster. Nothing that is kept there is needed, so a failure is never raised."""

import asyncio
import logging
import time
from typing import Any

from redis.asyncio import Redis, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import MovedError, ResponseError
from temporalio.api.common.v1 import Payload, Payloads
from temporalio.converter import PayloadCodec

logger = logging.getLogger(__name__)

REST_SECONDS = 5.0
CONNECT_SECONDS = 5.0


class Valkey:
    """After a failure the server is left alone for a while, so an outage costs one short wait now and then."""

    def __init__(self, url: str, timeout: float, purpose: str) -> None:
        self._url, self._timeout, self._purpose = url, timeout, purpose
        self._node = Redis.from_url(url, retry=_once_more())
        self._cluster: asyncio.Task[RedisCluster] | None = None
        self._failed_at: float | None = None

    async def run(self, *command: str | bytes | int) -> Any:
        """The reply to a command that has one key, or None if the server gives none in time."""
        if self._failed_at is not None:
            if time.monotonic() - self._failed_at < REST_SECONDS:
                return None
            self._failed_at = time.monotonic()  # The others go on resting while this one finds out.
        try:
            async with asyncio.timeout(self._timeout):
                reply = await self._execute(command)
        except Exception as error:
            if isinstance(error, ResponseError) and str(error).startswith("WRONGTYPE"):
                return None  # The server is well, and the next write replaces the entry.
            if self._failed_at is None:
                logger.warning("Selections go on without %s until it answers again: %r", self._purpose, error)
            self._failed_at = time.monotonic()
            return None
        if self._failed_at is not None:
            logger.info("%s answers again", self._purpose.capitalize())
            self._failed_at = None
        return reply

    async def aclose(self) -> None:
        await self._node.aclose()
        if joining := self._cluster:
            self._cluster = None
            joining.cancel()
            await asyncio.wait([joining])
            if not _has_failed(joining):
                await joining.result().aclose()

    async def _execute(self, command: tuple[str | bytes | int, ...]) -> Any:
        """A cluster needs no setting: it shows itself by the first key that lives on another node."""
        if self._cluster is None:
            try:
                return await self._node.execute_command(*command)  # type: ignore[no-untyped-call]
            except MovedError:
                pass
        if self._cluster is None or _has_failed(self._cluster):
            self._cluster = asyncio.create_task(self._join())
        # Reading a cluster's layout may take longer than any one command waits.
        return await (await asyncio.shield(self._cluster)).execute_command(*command)

    async def _join(self) -> RedisCluster:
        cluster = RedisCluster.from_url(self._url, retry=_once_more(), require_full_coverage=False)
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                return await cluster.initialize()
        except BaseException:
            await cluster.aclose()
            raise


async def encoded(entry: bytes, codec: PayloadCodec | None) -> bytes:
    """JSON, passed through the user's codec as Temporal's payloads are. The codec's error may quote the entry."""
    if codec is None:
        return entry
    payloads = await codec.encode([Payload(metadata={"encoding": b"json/plain"}, data=entry)])
    return Payloads(payloads=payloads).SerializeToString()


async def decoded(entry: bytes, codec: PayloadCodec | None) -> bytes:
    if codec is None:
        return entry
    [payload] = await codec.decode(Payloads.FromString(entry).payloads)
    return payload.data


def _once_more() -> Retry:
    """One immediate retry replaces a pooled connection that a restart has closed."""
    return Retry(NoBackoff(), 1, (RedisConnectionError,))


def _has_failed(task: asyncio.Task[Any]) -> bool:
    return task.done() and (task.cancelled() or task.exception() is not None)
