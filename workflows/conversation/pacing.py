"""Sending a conversation no more updates at once than Temporal takes.

Each one that it turns away also costs it the workflow task that it had ready, so a crowd that keeps trying stops the
conversation altogether. And a workflow task sends back each update that it is given, whether it accepts or refuses it,
so only the senders can keep ten large ones from passing the task's limit.
"""

import asyncio
import random
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, nullcontext
from weakref import WeakValueDictionary

from turnstep.schemas.limits import KIB

UPDATES_IN_FLIGHT = 9  # Temporal takes ten, and the last is kept for a stop or a take-over.
LARGE_BYTES = 192 * KIB  # about the most that a message takes
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.05, 4

_places = WeakValueDictionary[tuple[asyncio.AbstractEventLoop, str, str, int], asyncio.Semaphore]()


@asynccontextmanager
async def place_in_flight(namespace: str, conversation_id: str, size: int) -> AsyncIterator[None]:
    """All clients of the process stand in one line for a conversation, and large updates go one at a time."""

    def places(count: int) -> asyncio.Semaphore:
        key = (asyncio.get_running_loop(), namespace, conversation_id, count)
        return _places.setdefault(key, asyncio.Semaphore(count))

    async with places(1) if size > LARGE_BYTES else nullcontext(), places(UPDATES_IN_FLIGHT):
        yield


def pauses() -> Iterator[float]:
    """Other processes are not in that line, so whoever is turned away waits longer each time."""
    longest = FIRST_PAUSE_SECONDS
    while True:
        yield random.uniform(longest / 2, longest)
        longest = min(2 * longest, LONGEST_PAUSE_SECONDS)
