"""What a cache is, and the one that a worker keeps in memory."""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from cachetools import TLRUCache
from temporalio.converter import PayloadCodec

from turnstep.steps.config.settings import Settings

# About what the key and the bookkeeping take, so that many small answers cannot pass the bound.
ENTRY_BYTES = 600


class Cache(Protocol):
    """Lists of variants by key, each list for a limited time. A cache that fails acts as an empty one."""

    async def variants(self, key: str) -> list[bytes]:
        """Those kept so far, oldest first."""

    async def add(self, key: str, variant: bytes, limit: int) -> list[bytes]:
        """Keep `variant` unless `limit` are kept already, in one atomic step, and return those kept."""

    async def discard(self, key: str) -> None: ...

    async def aclose(self) -> None: ...


def open_cache(settings: Settings, codec: PayloadCodec | None = None) -> Cache:
    if settings.cache_url is None:
        return MemoryCache(settings.cache_bytes, settings.cache_seconds)
    try:
        from turnstep.steps.cache.shared import SharedCache
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("TURNSTEP_CACHE_URL needs an extra: pip install 'turnstep[redis]'") from error
    return SharedCache(settings.cache_url, settings.cache_seconds, settings.cache_timeout_seconds, codec)


class _Entry(NamedTuple):
    variants: list[bytes]
    expires: float

    def size(self) -> int:
        return ENTRY_BYTES + sum(map(len, self.variants))


class MemoryCache:
    """Bounded in bytes, where the least recently used go first, and in age."""

    def __init__(self, size: int, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._seconds = seconds
        self._clock = clock
        self._entries: TLRUCache[str, _Entry] = TLRUCache(
            size, lambda _key, entry, _now: entry.expires, timer=clock, getsizeof=_Entry.size
        )

    async def variants(self, key: str) -> list[bytes]:
        entry = self._entries.get(key)
        return entry.variants if entry else []

    async def add(self, key: str, variant: bytes, limit: int) -> list[bytes]:
        entry = self._entries.get(key) or _Entry([], self._clock() + self._seconds)
        if len(entry.variants) < limit:
            entry = _Entry([*entry.variants, variant], entry.expires)
            if entry.size() <= self._entries.maxsize:
                self._entries[key] = entry
        return entry.variants

    async def discard(self, key: str) -> None:
        self._entries.pop(key, None)

    async def aclose(self) -> None:
        self._entries.clear()
