"""Rank a large catalogue of actions against the recent conversation, by BM25."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from turnstep.schemas.events import ActionEvent, AgentMessage, Event, UserMessage
from turnstep.schemas.selection import CustomAction, Shortlist

SATURATION, LENGTH_PENALTY = 1.2, 0.75
"""BM25's usual k1 and b."""
STEM_LETTERS = 5
"""Words that begin alike count as one, which needs no knowledge of the language."""
RECENT_EVENTS = 6
FADE = 0.5
"""An event's weight, against that of the next one."""
QUERY_CHARACTERS = 4000
RUNNERS_UP = 5

_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# Thai, kana and Han are written without spaces, so each of their characters is a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W\d_{_UNSPACED}]+")


def shortlisted(
    named: dict[str, CustomAction], history: Sequence[Event], size: int
) -> tuple[dict[str, CustomAction], Shortlist]:
    """The best `size` actions, in the catalogue's order, so that the same set always makes the same prompt."""
    best = ranked(list(named.values()), history)[: size + RUNNERS_UP]
    kept = {id(action) for action in best[:size]}
    labels = [f"{action.module_id}.{action.action_id}" for action in best]
    report = Shortlist(offered=labels[:size], left_out=len(named) - size, runners_up=labels[size:])
    return {name: action for name, action in named.items() if id(action) in kept}, report


def ranked(actions: Sequence[CustomAction], history: Sequence[Event]) -> list[CustomAction]:
    """The best match first. Equals keep their order."""
    query = _query(history)
    documents = [_document("\n".join(_texts(action))) for action in actions]
    matches = [sorted(document.keys() & query.keys()) for document in documents]
    holders = Counter(term for terms in matches for term in terms)
    worth = {term: query[term] * math.log((len(actions) + 1) / (count + 0.5)) for term, count in holders.items()}
    lengths = [document.total() for document in documents]
    total_length = sum(lengths) or 1

    def score(index: int) -> float:
        damping = SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * lengths[index] * len(actions) / total_length)
        counts = documents[index]
        return sum(worth[term] * counts[term] / (counts[term] + damping) for term in matches[index])

    return [actions[index] for index in sorted(range(len(actions)), key=score, reverse=True)]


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
