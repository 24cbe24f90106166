"""Between a model that is writing and whoever reads along: only what reads as the reply gets through."""

import re
import time
from collections.abc import Callable
from typing import Self

from cachetools import LRUCache

from turnstep.schemas import limits
from turnstep.steps.models.model import ModelRequest, ModelResponse
from turnstep.steps.models.reading import callable_names
from turnstep.steps.models.thinking import begins_unopened, has_ended
from turnstep.steps.models.unfinished import Calls, said_so_far, without_open_tag

# Each look reads all of the text, so a long one gets a fiftieth of the time that its model takes, and no more.
SHORT_CHARACTERS, REST_PER_LOOK = 1000, 50

_FIRST_HALF = re.compile("[\ud800-\udbff]")


class Thinkers:
    """The models whose chat template writes the opening tag, so that thinking looks like a reply until it ends."""

    def __init__(self, declared: bool) -> None:
        self._declared, self._seen = declared, LRUCache[str, bool](256)

    def __contains__(self, model_name: str) -> bool:
        return self._declared or self._seen.get(model_name, False)

    def note(self, model_name: str, text: str) -> None:
        if model_name not in self and begins_unopened(text):
            self._seen[model_name] = True


class Screen:
    """For one response. What it showed is withdrawn if the block fails, and nothing is shown after the block."""

    def __init__(self, request: ModelRequest, thinkers: Thinkers, unwrapped: Callable[[str], str] = str) -> None:
        self._on_text, self._model_name = request.on_text, request.model_name
        self._thinkers, self._unwrapped, self._calls = thinkers, unwrapped, Calls(callable_names(request))
        self._seen, self._shown, self._rests_until = "", "", 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self._put("")
        self._on_text = None

    def show(self, text: str) -> None:
        """`text` is all that the model has written so far."""
        text, now, worked = text[: limits.FOLLOWED_CHARACTERS], time.monotonic(), time.thread_time()
        rests = len(text) > SHORT_CHARACTERS and now < self._rests_until and text.startswith(self._seen)
        if rests or text == self._seen:
            return
        self._seen, reply = text, self._reply_in(_whole_characters(text))
        self._rests_until = now + (time.thread_time() - worked) * REST_PER_LOOK
        self._put(reply[: limits.DRAFT_CHARACTERS])

    def kept_for(self, response: ModelResponse) -> ModelResponse:
        """Withdraw what was shown, unless `response` is a reply that begins with it."""
        if response.call or response.garbled or not response.text.startswith(self._shown):
            self._put("")
        return response

    def _reply_in(self, text: str) -> str:
        thinks = self._model_name in self._thinkers
        if thinks and not has_ended(text):
            return ""
        text = self._unwrapped(text)
        if not thinks:
            self._thinkers.note(self._model_name, text := without_open_tag(text))
        return self._calls.before_any(said_so_far(text))

    def _put(self, reply: str) -> None:
        if self._on_text and reply != self._shown:
            self._shown = reply
            self._on_text(reply)


def _whole_characters(text: str) -> str:
    """A server may send the halves of a surrogate pair in two events."""
    text = text[:-1] if _FIRST_HALF.match(text[-1:]) else text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
