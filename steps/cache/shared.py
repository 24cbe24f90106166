"""The cache that all workers share, on Redis or Valkey."""

import logging
import math

from temporalio.converter import PayloadCodec

from turnstep.steps.valkey import Valkey, decoded, encoded

logger = logging.getLogger(__name__)

PREFIX = "turnstep:selection:"

# A script runs alone, so no two workers can both add the last variant.
_ADD = """
if redis.call('TYPE', KEYS[1]).ok ~= 'list' then redis.call('DEL', KEYS[1]) end
if redis.call('LLEN', KEYS[1]) < tonumber(ARGV[2]) then redis.call('RPUSH', KEYS[1], ARGV[1]) end
if redis.call('PTTL', KEYS[1]) < 0 then redis.call('PEXPIRE', KEYS[1], ARGV[3]) end
return redis.call('LRANGE', KEYS[1], 0, -1)
"""


class SharedCache:
    def __init__(self, url: str, seconds: float, timeout: float, codec: PayloadCodec | None = None) -> None:
        self._valkey = Valkey(url, timeout, "the shared cache")
        self._milliseconds = math.ceil(seconds * 1000)
        self._codec = codec

    async def variants(self, key: str) -> list[bytes]:
        return await self._decoded(await self._valkey.run("LRANGE", PREFIX + key, 0, -1))

    async def add(self, key: str, variant: bytes, limit: int) -> list[bytes]:
        try:
            entry = await encoded(variant, self._codec)
        except Exception as error:
            logger.warning("An answer is not cached, since the codec raised %s", type(error).__name__)
            return []
        kept = await self._valkey.run("EVAL", _ADD, 1, PREFIX + key, entry, limit, self._milliseconds)
        return await self._decoded(kept)

    async def discard(self, key: str) -> None:
        await self._valkey.run("DEL", PREFIX + key)

    async def aclose(self) -> None:
        await self._valkey.aclose()

    async def _decoded(self, entries: list[bytes] | None) -> list[bytes]:
        """An entry under another key, or under none, comes back empty, and so is replaced like any unreadable one."""
        variants = []
        for entry in entries or []:
            try:
                variants.append(await decoded(entry, self._codec))
            except Exception as error:
                logger.warning("A cache entry cannot be decoded: %s", type(error).__name__)
                variants.append(b"")
        return variants
