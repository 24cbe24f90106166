"""Drafts between processes. Each is published, and also kept for a while for whoever joins late.

A cluster passes what is published to every node, so a reader listens at whichever one it was given.

Streaming takes a worker's time for every word. So readers keep one key alive, and without it no worker streams.
"""

import asyncio
import hashlib
import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, suppress
from contextvars import Context

from pydantic_core import to_json
from redis.asyncio import Redis
from redis.asyncio.client import PubSub
from temporalio.converter import PayloadCodec

from turnstep.schemas.drafts import Channel, Draft
from turnstep.steps.drafts.board import BOARD, KEPT_SECONDS
from turnstep.steps.valkey import CONNECT_SECONDS, Valkey, decoded, encoded

logger = logging.getLogger(__name__)

PREFIX = "turnstep:drafts:"
WANTED, WANTED_SECONDS = f"{PREFIX}wanted", 15
LOOK_SECONDS = 0.02
PAUSE_SECONDS = 0.1
"""Between two rounds of writes. Words that come meanwhile travel together, but a draft's first do not wait."""
PATIENCE_SECONDS = 2.0
QUIET_SECONDS = 5.0
RECONNECT_SECONDS = 1.0
_WRITES_AT_ONCE = 16
_PURPOSE = "the drafts' Valkey"

_POST = """
if redis.call('TYPE', KEYS[1]).ok ~= 'hash' then redis.call('DEL', KEYS[1]) end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('EXPIRE', KEYS[1], ARGV[3])
redis.call('PUBLISH', KEYS[1], ARGV[2])
"""


def key_of(channel: Channel) -> str:
    """An id may be a customer's address, and no codec encodes a key."""
    return PREFIX + hashlib.sha256(to_json(channel)).hexdigest()[:32]


class Publisher:
    """Writes in the background. While Valkey is slow, a newer draft takes the place of one that waits."""

    def __init__(self, url: str, codec: PayloadCodec | None) -> None:
        self._valkey, self._codec = Valkey(url, PATIENCE_SECONDS, _PURPOSE), codec
        self._waiting: dict[tuple[Channel, int], Draft] = {}
        self._writing: asyncio.Task[None] | None = None
        self._hurry = asyncio.Event()
        self._codec_works = True
        self._looking: asyncio.Task[None] | None = None
        self._wanted, self._wanted_until = True, 0.0

    async def is_wanted(self) -> bool:
        """If Valkey does not say at once, its last answer stands."""
        if time.monotonic() >= self._wanted_until and (self._looking is None or self._looking.done()):
            self._looking = asyncio.create_task(self._look(), context=Context())
            await asyncio.wait([self._looking], timeout=LOOK_SECONDS)
        return self._wanted

    def post(self, channel: Channel, draft: Draft, *, hurry: bool = True) -> None:
        self._waiting[channel, draft.slot.reply] = draft
        if hurry:
            self._hurry.set()
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write_all(), context=Context())

    async def aclose(self) -> None:
        if writing := self._writing:
            await asyncio.wait([writing], timeout=PATIENCE_SECONDS)
            writing.cancel()
        if self._looking:
            self._looking.cancel()
        await self._valkey.aclose()

    async def _look(self) -> None:
        if (found := await self._valkey.run("EXISTS", WANTED)) is not None:
            self._wanted, self._wanted_until = bool(found), time.monotonic() + WANTED_SECONDS * bool(found)

    async def _write_all(self) -> None:
        while waiting := self._waiting:
            drafts, self._waiting, self._hurry = iter(waiting.items()), {}, asyncio.Event()
            await asyncio.gather(*(self._write(drafts) for _ in range(min(len(waiting), _WRITES_AT_ONCE))))
            with suppress(TimeoutError):
                async with asyncio.timeout(PAUSE_SECONDS):
                    await self._hurry.wait()

    async def _write(self, drafts: Iterator[tuple[tuple[Channel, int], Draft]]) -> None:
        for (channel, reply), draft in drafts:
            try:
                async with asyncio.timeout(PATIENCE_SECONDS):
                    entry = await encoded(to_json(draft), self._codec)
            except Exception as error:
                if self._codec_works:
                    logger.warning("Drafts are not shared, since the codec raised %s", type(error).__name__)
                self._codec_works = False
            else:
                self._codec_works = True
                await self._valkey.run("EVAL", _POST, 1, key_of(channel), reply, entry, KEPT_SECONDS)


class Subscriber:
    """Posts on this process's board what others publish. It lives until its last reader leaves."""

    def __init__(self, url: str, codec: PayloadCodec | None) -> None:
        self._url, self._codec = url, codec
        self._readers = Counter[Channel]()
        self._channels: dict[bytes, Channel] = {}
        self._changed = asyncio.Event()
        self._listening: asyncio.Task[None] | None = None
        self._complaint: str | None = None

    @property
    def is_idle(self) -> bool:
        return not self._readers

    @contextmanager
    def subscribed(self, channel: Channel) -> Iterator[None]:
        key = key_of(channel).encode()
        if self.is_idle:
            self._listening = asyncio.create_task(self._stay_connected(), context=Context())
        self._readers[channel] += 1
        self._channels[key] = channel
        self._changed.set()
        try:
            yield
        finally:
            self._readers[channel] -= 1
            if not self._readers[channel]:
                del self._readers[channel], self._channels[key]
                self._changed.set()
            if self._listening and self.is_idle:
                self._listening.cancel()

    async def _stay_connected(self) -> None:
        # The Redis client can swallow a cancellation, so each loop also ends by itself.
        while not self.is_idle:
            try:
                async with (
                    Redis.from_url(self._url, socket_connect_timeout=CONNECT_SECONDS) as node,
                    aclosing(Valkey(self._url, PATIENCE_SECONDS, _PURPOSE)) as valkey,
                    node.pubsub() as pubsub,
                ):
                    await self._say_wanted(valkey)
                    await pubsub.connect()  # type: ignore[no-untyped-call]
                    async with asyncio.TaskGroup() as tasks:
                        tasks.create_task(self._keep_subscriptions(pubsub))
                        tasks.create_task(self._listen(pubsub, valkey))
            except* Exception as errors:
                self._complain(f"Valkey gave {type(errors.exceptions[0]).__name__}")
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _keep_subscriptions(self, pubsub: PubSub) -> None:
        subscribed = set[bytes]()
        while not self.is_idle:
            self._changed.clear()
            wanted = set(self._channels)
            if new := wanted - subscribed:
                await pubsub.subscribe(*new)
            if old := subscribed - wanted:
                await pubsub.unsubscribe(*old)
            subscribed = wanted
            await self._changed.wait()

    async def _listen(self, pubsub: PubSub, valkey: Valkey) -> None:
        pinged = False
        while not self.is_idle:
            if time.monotonic() - self._said_at > WANTED_SECONDS / 4:
                await self._say_wanted(valkey)
            if not (message := await pubsub.get_message(timeout=QUIET_SECONDS)):
                if pinged:
                    raise TimeoutError
                await pubsub.ping()
            pinged = not message
            if not (message and (channel := self._channels.get(message["channel"]))):
                continue
            if message["type"] == "message":
                await self._post(channel, message["data"])
            elif message["type"] == "subscribe":  # Only now can nothing fall between what is kept and what is heard.
                for entry in await valkey.run("HVALS", message["channel"]) or []:
                    await self._post(channel, entry)

    async def _say_wanted(self, valkey: Valkey) -> None:
        self._said_at = time.monotonic()
        await valkey.run("SET", WANTED, "", "EX", WANTED_SECONDS)

    async def _post(self, channel: Channel, entry: bytes) -> None:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                BOARD.post(channel, Draft.model_validate_json(await decoded(entry, self._codec)))
        except Exception as error:
            self._complain(f"a draft cannot be read ({type(error).__name__}); do the workers have the same codec?")
        else:
            self._complaint = None

    def _complain(self, cause: str) -> None:
        if cause != self._complaint:
            logger.warning("Replies arrive whole for now, since %s", cause)
        self._complaint = cause
