"""The cache that all workers share, on Redis or Valkey."""

import asyncio
import logging
import math
import time
from typing import Any

from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import ResponseError
from temporalio.api.common.v1 import Payload, Payloads
from temporalio.converter import PayloadCodec

logger = logging.getLogger(__name__)

PREFIX = "turnstep:selection:"
REST_SECONDS = 5.0

# A script runs alone, so no two workers can both add the last variant.
_ADD = """
if redis.call('TYPE', KEYS[1]).ok ~= 'list' then redis.call('DEL', KEYS[1]) end
if redis.call('LLEN', KEYS[1]) < tonumber(ARGV[2]) then redis.call('RPUSH', KEYS[1], ARGV[1]) end
if redis.call('PTTL', KEYS[1]) < 0 then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
return redis.call('LRANGE', KEYS[1], 0, -1)
"""


class SharedCache:
    """After a failure the server is left alone for a while, so an outage costs one short wait now and then."""

    def __init__(self, url: str, seconds: float, timeout: float) -> None:
        # One immediate retry replaces a pooled connection that a restart has closed.
        self._redis = Redis.from_url(url, retry=Retry(NoBackoff(), 1, (RedisConnectionError,)))
        self._milliseconds = math.ceil(seconds * 1000)
        self._timeout = timeout
        self._failed_at: float | None = None

    async def variants(self, key: str) -> list[bytes]:
        return await self._run("LRANGE", PREFIX + key, 0, -1) or []

    async def add(self, key: str, variant: bytes, limit: int) -> list[bytes]:
        return await self._run("EVAL", _ADD, 1, PREFIX + key, variant, limit, self._milliseconds) or []

    async def discard(self, key: str) -> None:
        await self._run("DEL", PREFIX + key)

    async def aclose(self) -> None:
        await self._redis.aclose()

    async def _run(self, *command: str | bytes | int) -> Any:
        """The command's reply, or None if the server gives none in time."""
        if self._failed_at is not None:
            if time.monotonic() - self._failed_at < REST_SECONDS:
                return None
            self._failed_at = time.monotonic()  # The others go on resting while this one finds out.
        try:
            async with asyncio.timeout(self._timeout):
                reply = await self._redis.execute_command(*command)  # type: ignore[no-untyped-call]
        except Exception as error:  # Whatever is wrong with a cache, a selection can do without it.
            if isinstance(error, ResponseError) and str(error).startswith("WRONGTYPE"):
                return None  # The server is well, and `add` replaces the entry.
            if self._failed_at is None:
                logger.warning("Selections go on without the shared cache until it answers again: %r", error)
            self._failed_at = time.monotonic()
            return None
        if self._failed_at is not None:
            logger.info("The shared cache answers again")
            self._failed_at = None
        return reply


class EncodedCache:
    """Passes entries through the user's payload codec, as Temporal's payloads are.

    A codec's error is logged by its type alone, since its message may quote the entry.
    """

    def __init__(self, cache: SharedCache, codec: PayloadCodec) -> None:
        self._cache, self._codec = cache, codec

    async def variants(self, key: str) -> list[bytes]:
        return [await self._decoded(entry) for entry in await self._cache.variants(key)]

    async def add(self, key: str, variant: bytes, limit: int) -> list[bytes]:
        try:
            encoded = await self._codec.encode([Payload(metadata={"encoding": b"json/plain"}, data=variant)])
        except Exception as error:
            logger.warning("An answer is not cached, since the codec raised %s", type(error).__name__)
            return []
        entry = Payloads(payloads=encoded).SerializeToString()
        return [await self._decoded(kept) for kept in await self._cache.add(key, entry, limit)]

    async def discard(self, key: str) -> None:
        await self._cache.discard(key)

    async def aclose(self) -> None:
        await self._cache.aclose()

    async def _decoded(self, entry: bytes) -> bytes:
        """An entry under another key, or under none, comes back empty, and so is replaced like any unreadable one."""
        try:
            [payload] = await self._codec.decode(Payloads.FromString(entry).payloads)
        except Exception as error:
            logger.warning("A cache entry cannot be decoded: %s", type(error).__name__)
            return b""
        return payload.data
