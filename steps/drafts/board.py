"""The drafts that this process knows of. Its own workers post here, and so does what it hears through Valkey."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from cachetools import TTLCache

from turnstep.schemas import limits
from turnstep.schemas.drafts import Channel, Draft, Drafts, with_draft

KEPT_SECONDS = 300
KEPT_CHARACTERS = 16 * limits.MIB
_ENTRY_CHARACTERS = 1000


class Board:
    """A worker and a reader may each have a thread and an event loop of their own."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # The garbage collector can end a reader in the middle of `post`.
        self._drafts: TTLCache[Channel, Drafts] = TTLCache(KEPT_CHARACTERS, KEPT_SECONDS, getsizeof=_size)
        self._readers: dict[Channel, list[Callable[[Drafts], None]]] = {}

    def post(self, channel: Channel, draft: Draft) -> Drafts:
        """Return the channel's drafts as they were before."""
        with self._lock:
            known = self._drafts.get(channel, {})
            if (drafts := with_draft(known, draft)) is not known:
                self._drafts[channel] = drafts
                for tell in tuple(self._readers.get(channel, ())):
                    tell(drafts)
            return known

    def is_read(self, channel: Channel) -> bool:
        return channel in self._readers

    @contextmanager
    def watching(self, channel: Channel, changed: Callable[[Drafts], None]) -> Iterator[None]:
        loop = asyncio.get_running_loop()

        def tell(drafts: Drafts) -> None:
            with suppress(RuntimeError):  # A reader whose loop has closed must not fail a selection.
                loop.call_soon_threadsafe(changed, drafts)

        with self._lock:
            self._readers.setdefault(channel, []).append(tell)
            tell(self._drafts.get(channel, {}))
        try:
            yield
        finally:
            with self._lock:
                self._readers[channel].remove(tell)
                if not self._readers[channel]:
                    del self._readers[channel]


def _size(drafts: Drafts) -> int:
    return sum(_ENTRY_CHARACTERS + len(draft.text) for draft in drafts.values())


# One for the process, since a client and a worker in it need not share a plugin.
BOARD = Board()
