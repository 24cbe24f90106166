"""The rule of `cache_variants`: ask until that many answers are kept, then pick among them."""

import logging
import random
from collections.abc import Awaitable, Callable

from pydantic import ValidationError

from turnstep.steps.cache import Cache
from turnstep.steps.cache.flights import Flights
from turnstep.steps.selection.asking import Variant

logger = logging.getLogger(__name__)

Ask = Callable[[], Awaitable[Variant]]
Accepts = Callable[[Variant], bool]


class Variants:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._flights: Flights[tuple[Variant, bool]] = Flights()

    async def get(self, key: str, count: int, ask: Ask, accepts: Accepts) -> tuple[Variant, bool]:
        """A variant, and whether this caller was spared a call of the model."""
        if count != 1:
            return await self._kept_or_asked(key, count, ask, accepts)
        (variant, cached), joined = await self._flights.share(key, lambda: self._kept_or_asked(key, 1, ask, accepts))
        return variant, cached or joined

    async def aclose(self) -> None:
        await self._cache.aclose()

    async def _kept_or_asked(self, key: str, count: int, ask: Ask, accepts: Accepts) -> tuple[Variant, bool]:
        kept = await self._cache.variants(key)
        if len(kept) >= count and (variant := await self._one_of(key, kept[:count], accepts)):
            return variant, True
        variant = await ask()
        entry = variant.model_dump_json(exclude_defaults=True).encode()
        kept = (await self._cache.add(key, entry, count))[:count]
        # Others filled the list meanwhile. Taking one of theirs means that no more than `count` are ever seen.
        if kept and entry not in kept and (theirs := await self._one_of(key, kept, accepts)):
            answer = theirs.answer.model_copy(update={"usage": variant.answer.usage})
            return theirs.model_copy(update={"answer": answer}), False
        return variant, False

    async def _one_of(self, key: str, kept: list[bytes], accepts: Accepts) -> Variant | None:
        """A shared cache is written by others, so what it holds is judged like a fresh answer."""
        try:
            if accepts(variant := Variant.model_validate_json(random.choice(kept))):
                return variant
        except ValidationError:
            pass
        logger.warning("The cache entry %s is not a valid selection, so it is discarded", key)
        await self._cache.discard(key)
        return None
