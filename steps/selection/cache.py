"""The rule of `cache_variants`: ask until that many answers are kept, then pick among them."""

import asyncio
import hashlib
import logging
import random
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic import ValidationError

from turnstep.schemas.frozen import Record
from turnstep.steps.cache.store import Cache
from turnstep.steps.models.api import text_of
from turnstep.steps.models.model import Model, ModelResponse, OnText
from turnstep.steps.selection.offer import Offer
from turnstep.steps.selection.repair import fault_in

logger = logging.getLogger(__name__)

Ask = Callable[[OnText | None], Awaitable[tuple[ModelResponse, int]]]


class Variant(Record):
    """A valid response, as the cache keeps it. It holds only what the model saw and wrote."""

    answer: ModelResponse
    repairs: int


@dataclass
class _Shared:
    task: asyncio.Task[tuple[Variant, bool]] = field(init=False)
    callers: list[OnText | None] = field(default_factory=list)
    text: str = ""

    def tell(self, text: str) -> None:
        self.text = text
        for on_text in filter(None, self.callers):
            on_text(text)


class SelectionCache:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._running: dict[str, _Shared] = {}

    async def get(
        self, model: Model, prompt: str, offer: Offer, count: int, ask: Ask, on_text: OnText | None = None
    ) -> tuple[Variant, bool]:
        """A variant, and whether this caller was spared a call of the model."""
        if not count:
            return await _asked(ask, prompt, on_text), False
        key = self._key(model, prompt, offer)
        find = partial(self._kept_or_asked, key, prompt, offer, count, ask)
        return await (self._share(key, find, on_text) if count == 1 else find(on_text))

    async def aclose(self) -> None:
        await self._cache.aclose()

    def _key(self, model: Model, prompt: str, offer: Offer) -> str:
        """Covers where the request goes, all that it says, and all else that decides whether a response is valid."""
        schemas = [tool.shown._schema.digest for tool in offer.tools.values()]
        context = text_of([*model.cache_scope(), list(offer.tools), schemas, sorted(offer.bound)])
        return hashlib.sha256(f"{context}{prompt}".encode()).hexdigest()

    async def _share(
        self,
        key: str,
        find: Callable[[OnText | None], Coroutine[Any, Any, tuple[Variant, bool]]],
        on_text: OnText | None,
    ) -> tuple[Variant, bool]:
        """Identical requests that overlap share one call, which is cancelled only when the last of them is."""
        shared = self._running.get(key)
        if shared is None or shared.task.done():
            shared = self._running[key] = _Shared()
            shared.task = asyncio.create_task(find(shared.tell if on_text else None))
        joined = bool(shared.callers)
        shared.callers.append(on_text)
        if on_text:
            on_text(shared.text)
        try:
            variant, cached = await asyncio.shield(shared.task)
            return variant, cached or joined
        finally:
            shared.callers.remove(on_text)
            if not shared.callers:
                shared.task.cancel()
                if self._running.get(key) is shared:
                    del self._running[key]

    async def _kept_or_asked(
        self, key: str, prompt: str, offer: Offer, count: int, ask: Ask, on_text: OnText | None
    ) -> tuple[Variant, bool]:
        kept = await self._cache.variants(key)
        if len(kept) >= count and (variant := await self._one_of(key, kept[:count], offer)):
            return variant, True
        variant = await _asked(ask, prompt, on_text)
        entry = variant.model_dump_json(exclude_defaults=True).encode()
        kept = (await self._cache.add(key, entry, count))[:count]
        # Others filled the list meanwhile. Taking one of theirs means that no more than `count` are ever seen.
        if kept and entry not in kept and (theirs := await self._one_of(key, kept, offer)):
            answer = theirs.answer.model_copy(update={"usage": variant.answer.usage})
            return theirs.model_copy(update={"answer": answer}), False
        return variant, False

    async def _one_of(self, key: str, kept: list[bytes], offer: Offer) -> Variant | None:
        """A shared cache is written by others, so what it holds is checked like a fresh answer."""
        try:
            if not await fault_in((variant := Variant.model_validate_json(random.choice(kept))).answer, offer):
                return variant
        except ValidationError:
            pass
        logger.warning("The cache entry %s is not a valid selection, so it is discarded", key)
        await self._cache.discard(key)
        return None


async def _asked(ask: Ask, prompt: str, on_text: OnText | None) -> Variant:
    response, repairs = await ask(on_text)
    # Whoever finds this variant has the same prompt, so the cache need not hold the conversation.
    answer = response.model_copy(update={"prompt": ""}) if response.prompt == prompt else response
    return Variant(answer=answer, repairs=repairs)
