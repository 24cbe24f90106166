"""Asking for a stream while someone reads along, in the form that the model has been found to take."""

import logging
from abc import abstractmethod
from collections.abc import Sequence

from cachetools import TTLCache

from turnstep.schemas.frozen import Json
from turnstep.steps.models.api import ApiModel, Reader
from turnstep.steps.models.faults import Fault, ProviderError
from turnstep.steps.models.model import ModelRequest, ModelResponse
from turnstep.steps.models.screen import Screen, Thinkers
from turnstep.steps.models.stream import Assembly, Stream
from turnstep.steps.models.transport import TRIES, Transport

logger = logging.getLogger(__name__)

# An organisation gets verified, and a refusal that gave no cause may have had another.
REFUSAL_SECONDS = 600
# Some servers never send a finish reason, and some proxies break every stream. Bad luck does not last this long.
BROKEN_IN_A_ROW = 3


class StreamingModel(ApiModel):
    path: str
    assembly: type[Assembly]
    stream_fields: Sequence[Json] = ({"stream": True},)
    """The ways to ask for a stream, with the best first."""

    def __init__(self, transport: Transport) -> None:
        super().__init__(transport)
        self._thinkers = Thinkers(self.provider.thinks)
        self._ways: TTLCache[tuple[str, bool], Sequence[Json]] = TTLCache(256, REFUSAL_SECONDS)
        self._broken: TTLCache[tuple[str, bool], int] = TTLCache(256, REFUSAL_SECONDS)

    @staticmethod
    @abstractmethod
    def written(body: Json) -> str:
        """An answer's text, with any thinking that the server left in it."""

    @staticmethod
    def unwrapped(text: str) -> str:
        """What the beginning of an answer's text holds of the reply."""
        return text

    async def send(self, request: ModelRequest, body: Json, read: Reader) -> ModelResponse:
        """For a body whose answer may be the reply. Any other goes straight to the transport, and is never shown."""

        def read_and_note(answered: Json) -> ModelResponse:
            response = read(answered)
            self._thinkers.note(request.model_name, self.written(answered))
            return response

        if request.on_text is None:
            return await self.transport.send(self.path, body, read_and_note)
        with Screen(request, self._thinkers, self.unwrapped) as screen:
            return screen.kept_for(await self._streamed(body, read_and_note, screen))

    async def _streamed(self, body: Json, read: Reader, screen: Screen) -> ModelResponse:
        key = body["model"], "tools" in body  # Some servers stream only without tools.
        ways = known = self._ways.get(key, self.stream_fields)
        while True:
            stream = Stream(ways[0], self.assembly, screen.show) if ways else None
            try:
                response = await self.transport.send(self.path, body, read, stream)
            except ProviderError as error:
                if error.fault not in (Fault.REFUSES_STREAM_OPTIONS, Fault.REFUSES_STREAMING):
                    raise
                logger.warning("The request to %s is sent in another form (%s): %s", key[0], error.fault.name, error)
                ways = ways[1:] if error.fault is Fault.REFUSES_STREAM_OPTIONS else ()
            else:
                broken = self._broken.pop(key, 0) + 1
                if stream and stream.unfinished >= TRIES - 1:  # The answer came from the try without a stream.
                    self._broken[key] = broken
                    if broken >= BROKEN_IN_A_ROW:
                        logger.warning("Replies of %s arrive whole for now, since its streams do not finish", key[0])
                        ways = ()
                if ways != known:  # Only an answer shows that the model takes this form.
                    self._ways[key] = ways
                return response
