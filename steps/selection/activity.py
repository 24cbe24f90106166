"""The activity `conversational_tool_selection`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from cachetools import LRUCache
from pydantic_core import PydanticSerializationError
from temporalio import activity
from temporalio.converter import PayloadCodec
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from turnstep.schemas import limits
from turnstep.schemas.config import Config
from turnstep.schemas.events import Ledger, Opaque
from turnstep.schemas.frozen import size_of
from turnstep.schemas.selection import (
    STEP,
    UNKNOWN_DIGEST,
    CustomAction,
    Selection,
    SelectionRequest,
    Usage,
    digest_of,
)
from turnstep.steps.cache.store import open_cache
from turnstep.steps.config.settings import Settings
from turnstep.steps.drafts.writer import Drafting
from turnstep.steps.embeddings.service import ActionTexts, Embeddings
from turnstep.steps.embeddings.sources import NoEmbeddings, texts_of
from turnstep.steps.hosting.health import heartbeating
from turnstep.steps.models.model import Model, OnText
from turnstep.steps.models.named import Models, NamedModel
from turnstep.steps.selection.abridging import abridged, as_stored, may_abridge
from turnstep.steps.selection.cache import SelectionCache
from turnstep.steps.selection.errors import InvalidRequest, InvalidSelection
from turnstep.steps.selection.fallback import first_to_answer
from turnstep.steps.selection.offer import Offer, Registry, offer_for
from turnstep.steps.selection.picks import picks
from turnstep.steps.selection.prepare import Prepared, fit_prompt, prepare, validated
from turnstep.steps.selection.repair import ask
from turnstep.steps.selection.router import Router
from turnstep.steps.selection.shortlist import Shortlister
from turnstep.steps.telemetry.observers import observe_selection

KEPT_ACTIONS_BYTES = 8 * limits.MIB


class Selector:
    """Picks one action, or a reply. One selector serves all of a worker's selections."""

    def __init__(
        self,
        settings: Settings,
        registry: Registry | None = None,
        codec: PayloadCodec | None = None,
        model: Model | None = None,
        config: Config | None = None,
    ) -> None:
        self._registry, self._abridges = registry, not settings.whole_prompts
        self._models = Models(settings, config or Config(), model)
        self._cache = SelectionCache(open_cache(settings, codec))
        self._embeddings = Embeddings(settings, config or Config())
        self._shortlister = Shortlister(self._embeddings)
        self._router = Router(self._embeddings, registry)
        self._drafting = Drafting(settings, codec)
        self._actions: LRUCache[str, list[CustomAction]] = LRUCache(KEPT_ACTIONS_BYTES, getsizeof=size_of)

    @activity.defn(name=STEP)
    async def activity(self, request: Any) -> Selection:
        """Takes plain JSON: a request that Temporal failed to decode would be retried, and its fault not named."""
        given = validated(SelectionRequest, request, "request")
        selection = await self._observed(self._with_actions(given), abridge=self._abridges and may_abridge(given))
        return as_stored(given, selection)

    async def select(self, request: SelectionRequest) -> Selection:
        """Raises `InvalidRequest`, `InvalidSelection`, `ModelRejected` or `ModelUnavailable`."""
        return await self._observed(request, abridge=False)

    async def embed_ahead(self, actions: Iterable[CustomAction]) -> None:
        """Spare the first message the wait for the embedding model. A failure is logged, and stops nothing."""
        with suppress(NoEmbeddings):
            await self._embeddings.prepare(ActionTexts(list(map(texts_of, actions))))

    async def aclose(self) -> None:
        await self._embeddings.aclose()
        await self._models.aclose()
        await self._cache.aclose()
        await self._drafting.aclose()

    async def _observed(self, request: SelectionRequest, *, abridge: bool) -> Selection:
        async with heartbeating():
            return await observe_selection(request, self._select(request, abridge))

    async def _select(self, request: SelectionRequest, abridge: bool) -> Selection:
        with _as_json():
            prepared = prepare(request, self._models.default_name)
            ledger = request.ledger or Ledger.of(request.history)
            offer = await offer_for(prepared.options, prepared.history, ledger, self._registry, self._shortlister)
        routed, routing = None, None
        if prepared.options.router == "embedding":
            routed, routing = await self._router.route(request.history, prepared.options, offer)
        async with self._drafting.of(request) as draft:
            if routed:
                selection = Selection(**await picks(routed, offer), withheld=offer.withheld, shortlist=offer.shortlist)
            else:
                ask_one = partial(self._ask, prepared, offer, draft.show if draft else None, abridge)
                selection = await first_to_answer(self._models, prepared.model_name, ask_one)
            if draft:
                draft.finish(selection.text)
        selection = selection.model_copy(update={"routing": routing})
        if (size := size_of(selection)) > limits.PAYLOAD_BYTES:
            raise InvalidSelection(
                f"the selection takes {size:,} bytes, past the payload limit of {limits.PAYLOAD_BYTES:,}; "
                "set max_tokens, or set include_prompt to false"
            )
        return selection

    async def _ask(
        self, given: Prepared, offer: Offer, on_text: OnText | None, abridge: bool, named: NamedModel
    ) -> Selection:
        """One model's selection, from the cache if it can be."""
        model, options = named.model, given.options
        with _as_json():
            prepared = replace(given, model_name=named.model_name, origin=named.origin)
            prepared, prompt = fit_prompt(prepared, offer, model)
        ask_model = partial(ask, model, prepared, offer)
        variant, cached = await self._cache.get(model, prompt, offer, options.cache_variants, ask_model, on_text)
        response = variant.answer
        sent = (response.prompt or prompt) if options.include_prompt else ""
        return Selection(
            **await picks(response, offer),
            prompt=abridged(sent, prompt) if sent and abridge and prepared.history is given.history else sent,
            withheld=offer.withheld,
            shortlist=offer.shortlist,
            opaque=Opaque(model_name=named.origin, api=model.api, fields=response.opaque) if response.opaque else None,
            usage=Usage() if cached else named.priced(response.usage),
            finish_reason=response.finish_reason,
            repairs=variant.repairs,
            cached=cached,
        )

    def _with_actions(self, request: SelectionRequest) -> SelectionRequest:
        """A conversation sends each list of actions once, and then its digest. It resends a list that we lack."""
        if request.actions_digest is None:
            return request
        if actions := request.options.custom_actions:
            # Under our own digest and not the sender's, so that no request can change what another is offered.
            self._actions[digest_of(actions)] = actions
            return request
        if request.actions_digest not in self._actions:
            raise ApplicationError(
                "this worker does not have the actions of that digest; send them as custom_actions",
                type=UNKNOWN_DIGEST,
                non_retryable=True,
                category=ApplicationErrorCategory.BENIGN,
            )
        options = request.options.model_copy(update={"custom_actions": self._actions[request.actions_digest]})
        return request.model_copy(update={"options": options})


@contextmanager
def _as_json() -> Iterator[None]:
    try:
        yield
    except (PydanticSerializationError, UnicodeError, TypeError) as error:
        raise InvalidRequest(f"the request holds a value that JSON in UTF-8 cannot: {error}") from None
