"""Rank a large catalogue of actions against the recent conversation, by BM25 and, if asked, by embeddings too."""

import heapq
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache

from cachetools import LRUCache

from turnstep.schemas.events import ActionEvent, AgentMessage, Event, UserMessage
from turnstep.schemas.selection import CustomAction, Shortlist
from turnstep.steps.embeddings.service import ActionTexts, Embeddings
from turnstep.steps.embeddings.sources import NoEmbeddings, texts_of

SATURATION, LENGTH_PENALTY = 1.2, 0.75
"""BM25's usual k1 and b."""
STEM_LETTERS = 5
"""Words that begin alike count as one, which needs no knowledge of the language."""
RECENT_EVENTS = 6
FADE = 0.5
"""An event's weight, against that of the next one."""
QUERY_CHARACTERS = 4000
RUNNERS_UP = 5
KEPT_ACTIONS = 20_000

_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# Thai, kana and Han are written without spaces, so each of their characters is a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+")


class Catalogue:
    """A list of actions, read once for all the selections that rank it."""

    def __init__(self, actions: list[CustomAction]) -> None:
        self.actions = actions
        documents = [_document("\n".join(_texts(action))) for action in actions]
        total_length = sum(document.total() for document in documents) or 1
        self._holders: dict[str, dict[int, float]] = defaultdict(dict)
        for index, counts in enumerate(documents):
            damping = SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * counts.total() * len(actions) / total_length)
            for term, count in counts.items():
                self._holders[term][index] = count / (count + damping)

    @cached_property
    def texts(self) -> ActionTexts:
        return ActionTexts(list(map(texts_of, self.actions)))

    def bm25(self, history: Sequence[Event]) -> list[float]:
        scores = [0.0] * len(self.actions)
        for term, weight in sorted(_query(history).items()):
            holders = self._holders.get(term, {})
            worth = weight * math.log((len(scores) + 1) / (len(holders) + 0.5))
            for index, share in holders.items():
                scores[index] += worth * share
        return scores


class Shortlister:
    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings
        self._catalogues: LRUCache[int, Catalogue] = LRUCache(KEPT_ACTIONS, getsizeof=lambda each: len(each.actions))

    async def cut(
        self, named: dict[str, CustomAction], history: Sequence[Event], size: int, *, hybrid: bool
    ) -> tuple[dict[str, CustomAction], Shortlist]:
        """The best `size` actions, in the catalogue's order, so that the same set always makes the same prompt."""
        names, catalogue, failure = list(named), self._catalogue(list(named.values())), ""
        scores = catalogue.bm25(history)
        if hybrid and (messages := _messages(history)):
            try:
                scores = _fused(scores, await self._embeddings.closeness(catalogue.texts, messages))
            except NoEmbeddings as error:
                failure = str(error)
        # Equals keep their order.
        best = heapq.nlargest(size + RUNNERS_UP, range(len(names)), key=scores.__getitem__)
        labels = [f"{action.module_id}.{action.action_id}" for action in (named[names[index]] for index in best)]
        report = Shortlist(
            offered=labels[:size], left_out=len(named) - size, runners_up=labels[size:], no_embeddings=failure
        )
        return {names[index]: named[names[index]] for index in sorted(best[:size])}, report

    def _catalogue(self, actions: list[CustomAction]) -> Catalogue:
        key = hash(tuple(action.description for action in actions))
        if (catalogue := self._catalogues.get(key)) is None or catalogue.actions != actions:
            catalogue = Catalogue(actions)
            if len(actions) <= KEPT_ACTIONS:
                self._catalogues[key] = catalogue
        return catalogue


def _fused(*rankings: list[float]) -> list[float]:
    """Each ranking's best counts as 1, since their scales have nothing in common."""
    fused = [0.0] * len(rankings[0])
    for scores in rankings:
        low = min(scores)
        span = (max(scores) - low) or 1
        fused = [total + (score - low) / span for total, score in zip(fused, scores, strict=True)]
    return fused


def _messages(history: Sequence[Event]) -> list[tuple[str, float]]:
    """The newest user message and the exchange before it, each with its weight."""
    said = [event for event in history if not isinstance(event, ActionEvent) and event.text.strip()]
    while said and not isinstance(said[-1], UserMessage):
        said.pop()
    return [(event.text, FADE**age) for age, event in enumerate(reversed(said[-3:]))]


def _query(history: Sequence[Event]) -> dict[str, float]:
    """The newest user message always counts in full, however many actions have run since."""
    request = next((event for event in reversed(history) if isinstance(event, UserMessage)), None)
    faded = [(event, FADE**age) for age, event in enumerate(reversed(history[-RECENT_EVENTS:]))]
    weights: dict[str, float] = defaultdict(float)
    for event, weight in [*faded, (request, 1.0)]:
        match event:
            case UserMessage(text=text) | AgentMessage(text=text):
                terms = _terms(text[:QUERY_CHARACTERS])
            case ActionEvent(action_id=action_id):
                terms, weight = _terms(action_id), weight * FADE
            case None:
                continue
        for term in terms:
            weights[term] = max(weights[term], weight)
    return weights


def _texts(action: CustomAction) -> Iterator[str]:
    """The name comes twice, as it says the most in the fewest words."""
    yield from (action.module_id, action.action_id, action.action_id, action.description, *action.examples)
    properties = (action.parameters or {}).get("properties")
    for name, schema in properties.items() if isinstance(properties, dict) else ():
        yield name
        if isinstance(schema, dict):
            yield f"{schema.get('description', '')} {schema.get('enum', '')}"


@lru_cache(maxsize=8192)
def _document(text: str) -> Counter[str]:
    return Counter(_terms(text))


def _terms(text: str) -> list[str]:
    words = _WORD.findall(unicodedata.normalize("NFKC", _CAMEL_HUMP.sub(" ", text)).casefold())
    return [word.removesuffix("s")[:STEM_LETTERS] for word in words]
