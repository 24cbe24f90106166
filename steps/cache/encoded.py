"""A shared cache whose entries pass through the user's payload codec, as Temporal's payloads do."""

import logging

from temporalio.api.common.v1 import Payload, Payloads
from temporalio.converter import PayloadCodec

from turnstep.steps.cache.shared import SharedCache

logger = logging.getLogger(__name__)


class EncodedCache:
    """A codec's error is logged by its type alone, since its message may quote the entry."""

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
