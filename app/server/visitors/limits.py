"""How much a visitor may ask of one replica. It is counted by conversation, so a new token brings no new allowance."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Generator
from contextlib import contextmanager

from cachetools import TTLCache

from turnstep.app.server.problems import Refused

MESSAGES_PER_MINUTE = 20
READS_PER_MINUTE = 300
OPEN_STREAMS = 8
_MINUTE = 60
_CONVERSATIONS_COUNTED = 100_000
_STREAM_RETRY_SECONDS = 5


class Rate:
    """At most so many in any 60 seconds. What is refused does not count."""

    def __init__(self, per_minute: int, of: str, now: Callable[[], float] = time.monotonic) -> None:
        self._most, self._of, self._now = per_minute, of, now
        self._times = TTLCache[str, deque[float]](_CONVERSATIONS_COUNTED, _MINUTE, now)

    def count(self, conversation_id: str) -> None:
        now, times = self._now(), self._times.get(conversation_id) or deque(maxlen=self._most)
        if len(times) == self._most and (wait := math.ceil(times[0] + _MINUTE - now)) > 0:
            message = f"the limit is {self._most} {self._of} a minute; try again in {wait} s"
            raise Refused("rate_limited", message, public=True, retry_after=wait)
        times.append(now)
        self._times[conversation_id] = times


class Limits:
    def __init__(self, messages_per_minute: int) -> None:
        self.messages = Rate(messages_per_minute, "messages")
        self.reads = Rate(READS_PER_MINUTE, "reads")
        self._streams = Counter[str]()

    @contextmanager
    def stream(self, conversation_id: str) -> Generator[None]:
        if self._streams[conversation_id] >= OPEN_STREAMS:
            message = f"the limit is {OPEN_STREAMS} open streams; close one"
            raise Refused("rate_limited", message, public=True, retry_after=_STREAM_RETRY_SECONDS)
        self._streams[conversation_id] += 1
        try:
            yield
        finally:
            self._streams[conversation_id] -= 1
            if not self._streams[conversation_id]:
                del self._streams[conversation_id]
