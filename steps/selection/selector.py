"""The activity `conversational_tool_selection`."""

import hashlib
from typing import Any

from pydantic_core import PydanticSerializationError
from temporalio import activity
from temporalio.converter import PayloadCodec

from turnstep.schemas import limits
from turnstep.schemas.frozen import size_of
from turnstep.schemas.selection import STEP, Selection, SelectionRequest, Usage
from turnstep.steps.cache import open_cache
from turnstep.steps.config.settings import Settings
from turnstep.steps.hosting.heartbeat import heartbeating
from turnstep.steps.models import APIS
from turnstep.steps.models.provider import Provider
from turnstep.steps.models.question import text_of
from turnstep.steps.selection.asking import Variant, ask
from turnstep.steps.selection.errors import InvalidRequest, InvalidSelection
from turnstep.steps.selection.inquiry import Inquiry
from turnstep.steps.selection.judging import fault_in, selection_from
from turnstep.steps.selection.kept_actions import KeptActions
from turnstep.steps.selection.offer import Registry
from turnstep.steps.selection.request import validated
from turnstep.steps.selection.variants import Variants
from turnstep.steps.telemetry.observers import observe_selection

# What is left of a payload for the prompt, beside a long answer.
PROMPT_BYTES = limits.PAYLOAD_BYTES - 128 * limits.KIB


class Selector:
    """Picks one action, or a reply. One selector serves all of a worker's selections."""

    def __init__(self, settings: Settings, registry: Registry | None = None, codec: PayloadCodec | None = None) -> None:
        self._settings = settings
        self._registry = registry
        self._variants = Variants(open_cache(settings, codec))
        self._provider = Provider(settings)
        self._kept = KeptActions()

    @activity.defn(name=STEP)
    async def activity(self, request: Any) -> Selection:
        """Takes plain JSON: a request that Temporal failed to decode would be retried, and its fault not named."""
        return await self.select(self._kept.restored(validated(SelectionRequest, request, "request")))

    async def select(self, request: SelectionRequest) -> Selection:
        """Raises `InvalidRequest`, `InvalidSelection`, `ModelRejected` or `ModelUnavailable`."""
        return await observe_selection(request, self._select(request))

    async def _select(self, request: SelectionRequest) -> Selection:
        async with heartbeating():
            inquiry, prompt = self._prepared(request)
            variant, cached = await self._variant(inquiry, prompt)
        selection = selection_from(variant.answer, inquiry).model_copy(
            update={
                "prompt": (variant.answer.prompt or prompt) if inquiry.options.include_prompt else "",
                "usage": Usage() if cached else variant.answer.usage,
                "repairs": variant.repairs,
                "cached": cached,
            }
        )
        if (size := size_of(selection)) > limits.PAYLOAD_BYTES:
            raise InvalidSelection(
                f"the selection takes {size:,} bytes, past the payload limit of {limits.PAYLOAD_BYTES:,}; "
                "set max_tokens, or set include_prompt to false"
            )
        return selection

    async def aclose(self) -> None:
        await self._provider.aclose()
        await self._variants.aclose()

    def _prepared(self, request: SelectionRequest) -> tuple[Inquiry, str]:
        """The inquiry and its first request's text, with no more history than lets that text be returned."""
        try:
            inquiry: Inquiry | None = Inquiry.of(request, self._settings, self._registry)
            while inquiry:
                prompt = text_of(APIS[inquiry.api].body(inquiry.question()))
                if (size := size_of(prompt)) <= PROMPT_BYTES or not inquiry.options.include_prompt:
                    return inquiry, prompt
                inquiry = inquiry.halved()
        except (PydanticSerializationError, UnicodeError, TypeError) as error:
            raise InvalidRequest(f"the request holds a value that JSON in UTF-8 cannot: {error}") from None
        raise InvalidRequest(
            f"the prompt takes {size:,} bytes, past the payload limit of {PROMPT_BYTES:,} for returning it; "
            "shorten the template or the actions, or set include_prompt to false"
        )

    async def _variant(self, inquiry: Inquiry, prompt: str) -> tuple[Variant, bool]:
        async def asked() -> Variant:
            variant = await ask(inquiry, self._provider.send)
            if variant.answer.prompt != prompt:
                return variant
            # Whoever finds this variant has the same prompt, so the cache need not hold the conversation.
            return variant.model_copy(update={"answer": variant.answer.model_copy(update={"prompt": ""})})

        if not (count := inquiry.options.cache_variants):
            return await asked(), False
        key = self._key(inquiry, prompt)
        return await self._variants.get(key, count, asked, lambda kept: not fault_in(kept.answer, inquiry.offer))

    def _key(self, inquiry: Inquiry, prompt: str) -> str:
        """Covers where the request goes, all that it says, and all else that decides whether an answer is valid."""
        offer = inquiry.offer
        schemas = [choice.tool.schema.digest for choice in offer.choices.values()]
        asking = [self._provider.url, inquiry.api, inquiry.min_fit]
        context = text_of([*asking, list(offer.choices), schemas, sorted(offer.bound)])
        return hashlib.sha256(f"{context}{prompt}".encode()).hexdigest()
