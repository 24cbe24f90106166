"""One worker's own cache."""

import time
from collections.abc import Callable
from typing import NamedTuple

from cachetools import TLRUCache

# About what the key and the bookkeeping take, so that many small answers cannot pass the bound.
ENTRY_BYTES = 600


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
