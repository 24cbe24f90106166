"""The reader's side: watching a channel, whichever process writes to it."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from temporalio.converter import PayloadCodec

from turnstep.schemas.drafts import Channel, Drafts
from turnstep.steps.config.settings import Settings
from turnstep.steps.drafts.board import BOARD

if TYPE_CHECKING:
    from turnstep.steps.drafts.shared import Subscriber

logger = logging.getLogger(__name__)


class Reader:
    def __init__(self, settings: Settings) -> None:
        self._url = settings.cache_url if settings.drafts is not False else None
        if self._url and not find_spec("redis"):  # A server may share its settings with the workers, but not its image.
            logger.warning("Replies arrive whole, since TURNSTEP_CACHE_URL needs the extra turnstep[redis]")
            self._url = None
        self._subscribers: dict[tuple[asyncio.AbstractEventLoop, int], Subscriber] = {}

    @contextmanager
    def watching(
        self, channel: Channel, codec: PayloadCodec | None, changed: Callable[[Drafts], None]
    ) -> Iterator[None]:
        with BOARD.watching(channel, changed), self._subscribed(channel, codec):
            yield

    @contextmanager
    def _subscribed(self, channel: Channel, codec: PayloadCodec | None) -> Iterator[None]:
        if not self._url:
            yield
            return
        from turnstep.steps.drafts.shared import Subscriber

        key = asyncio.get_running_loop(), id(codec)
        subscriber = self._subscribers[key] = self._subscribers.get(key) or Subscriber(self._url, codec)
        try:
            with subscriber.subscribed(channel):
                yield
        finally:
            if subscriber.is_idle:
                del self._subscribers[key]
