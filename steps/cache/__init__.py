"""Where the answers to identical requests are kept."""

from typing import Protocol

from temporalio.converter import PayloadCodec

from turnstep.steps.cache.memory import MemoryCache
from turnstep.steps.config.settings import Settings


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
        from turnstep.steps.cache.shared import EncodedCache, SharedCache
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("TURNSTEP_CACHE_URL needs an extra: pip install 'turnstep[redis]'") from error
    shared = SharedCache(settings.cache_url, settings.cache_seconds, settings.cache_timeout_seconds)
    return EncodedCache(shared, codec) if codec else shared
