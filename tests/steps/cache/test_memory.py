from turnstep.steps.cache.store import MemoryCache


async def test_variants_expire_together_from_the_first():
    now = [0]
    cache = MemoryCache(10_000, 10, lambda: now[0])
    await cache.add("key", b"a", 2)
    now[0] = 9
    await cache.add("key", b"b", 2)
    assert await cache.add("key", b"c", 2) == [b"a", b"b"]
    now[0] = 11
    assert await cache.variants("key") == []


async def test_the_least_recently_used_go_when_it_is_full():
    cache = MemoryCache(25_000, 10)
    for key in "ab":
        await cache.add(key, bytes(10_000), 1)
    await cache.variants("a")
    await cache.add("c", bytes(10_000), 1)
    await cache.add("too large", bytes(30_000), 1)
    assert [key for key in ("a", "b", "c", "too large") if await cache.variants(key)] == ["a", "c"]
