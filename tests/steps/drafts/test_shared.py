"""Drafts through a real Valkey. A `Publisher` posts nothing on the board, so all that is read here came that way."""

import asyncio
import signal
import uuid
from contextlib import aclosing, asynccontextmanager

from tests.hosting import hosting
from tests.valkey import Reversing, cluster_of_three
from turnstep.schemas import Agent, Topic
from turnstep.schemas.drafts import Channel, Draft, Slot
from turnstep.steps import valkey as connection
from turnstep.steps.config.settings import Settings
from turnstep.steps.drafts import shared
from turnstep.steps.drafts.reader import Reader
from turnstep.testing import say, slowly


def channel():
    return Channel("default", f"ann-{uuid.uuid4()}@example.com")


def draft(text):
    return Draft(slot=Slot(1), id="d", text=text, order=(0, len(text)))


@asynccontextmanager
async def reading(reader, channel, codec=None):
    heard = asyncio.Queue()

    async def hears(text):
        while [each.text for each in (await heard.get()).values()] != [text]:
            pass

    with reader.watching(channel, codec, heard.put_nowait):
        async with asyncio.timeout(30):
            yield hears


async def test_a_late_reader_gets_the_start_and_valkey_holds_only_what_the_codec_made(valkey):
    here, codec = channel(), Reversing(b"one")
    async with aclosing(shared.Publisher(valkey.url, codec)) as publisher:
        publisher.post(here, draft("private"))
    [key] = valkey.client.keys()
    [entry] = valkey.client.hvals(key)
    assert (b"example" in key, b"private" in entry, b"private" in entry[::-1]) == (False, False, True)
    assert valkey.client.ttl(key) > 0
    async with reading(Reader(Settings(cache_url=valkey.url)), here, codec) as hears, aclosing(publisher):
        await hears("private")
        publisher.post(here, draft("private words"))
        await hears("private words")


async def test_readers_share_one_connection_and_find_a_restarted_valkey(valkey, monkeypatch):
    monkeypatch.setattr(shared, "RECONNECT_SECONDS", 0.05)
    monkeypatch.setattr(connection, "REST_SECONDS", 0)
    reader, one, other = Reader(Settings(cache_url=valkey.url)), channel(), channel()
    async with (
        aclosing(shared.Publisher(valkey.url, None)) as publisher,
        reading(reader, one) as hears_one,
        reading(reader, other) as hears_other,
    ):
        publisher.post(one, draft("before"))
        await hears_one("before")
        assert len(valkey.client.client_list(_type="pubsub")) == 1
        valkey.stop()
        await asyncio.sleep(0.2)
        valkey.start()
        publisher.post(other, draft("after"))
        await hears_other("after")


async def test_drafts_cross_a_cluster_whichever_node_each_side_was_given(tmp_path):
    async with cluster_of_three(tmp_path) as nodes, aclosing(shared.Publisher(nodes[0].url, None)) as publisher:
        reader, channels = Reader(Settings(cache_url=nodes[1].url)), [channel() for _ in range(20)]
        for here in channels:
            publisher.post(here, draft("early"))
        for here in channels:
            async with reading(reader, here) as hears:
                await hears("early")
                publisher.post(here, draft("early and late"))
                await hears("early and late")
        assert sum(node.client.dbsize() > 0 for node in nodes) > 1
        async with asyncio.timeout(30):
            while nodes[1].client.client_list(_type="pubsub") or "Subscriber" in repr(asyncio.all_tasks()):  # noqa: ASYNC110
                await asyncio.sleep(0.05)


async def test_a_worker_with_a_shared_cache_streams_only_once_there_is_a_reader(temporal, queue, valkey, monkeypatch):
    monkeypatch.setattr(shared, "LOOK_SECONDS", 30)
    agent, settings = Agent(name="desk", start="desk", topics=[Topic(name="desk")]), {"cache_url": valkey.url}
    async with hosting(temporal, queue, agent, lambda _: say("Yes."), worker_settings=settings) as host:
        await host.conversation().send("Hi")
        assert valkey.client.keys() == []
        async with reading(Reader(Settings(cache_url=valkey.url)), channel()):
            while not valkey.client.keys():  # noqa: ASYNC110
                await asyncio.sleep(0.02)
            await host.conversation().send("Hi")
    assert [request.get("stream") for request in host.model.requests] == [None, True]


async def test_a_turn_never_waits_for_a_frozen_valkey(temporal, queue, valkey, monkeypatch):
    monkeypatch.setattr(shared, "PATIENCE_SECONDS", 3600)
    agent, settings = Agent(name="desk", start="desk", topics=[Topic(name="desk")]), {"cache_url": valkey.url}
    async with hosting(temporal, queue, agent, lambda _: slowly(say("Yes."), 0.1), worker_settings=settings) as host:
        valkey.process.send_signal(signal.SIGSTOP)
        replies = [(await host.conversation().send("Hi")).reply for _ in range(2)]
        valkey.process.send_signal(signal.SIGCONT)
    assert (replies, host.model.requests[0]["stream"]) == (["Yes."] * 2, True)
