import asyncio
import itertools
import signal

import pytest
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.worker import Worker

from tests.steps.stepping import TRACKED, request, stepping
from tests.valkey import Reversing, cluster_of_three
from turnstep.schemas import Agent, Topic
from turnstep.steps import valkey as connection
from turnstep.steps.selection import Selector
from turnstep.testing import delayed, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient

PATIENT = 30


@pytest.mark.parametrize("count", [1, 3])
async def test_concurrent_workers_keep_and_return_no_more_than_the_variants_asked_for(valkey, count):
    numbers = itertools.count()
    async with stepping(answers=lambda _: delayed(0.05, say(f"answer {next(numbers)}"))) as step:
        settings = step.model.settings.model_copy(update={"cache_url": valkey.url, "cache_timeout_seconds": PATIENT})
        workers = [Selector(settings) for _ in range(4)]
        selections = await asyncio.gather(*(each.activity(request(cache_variants=count)) for each in workers * 3))
        assert len({selection.text for selection in selections}) == count
        assert all([(await each.activity(request(cache_variants=count))).cached for each in workers])
        await asyncio.gather(*(each.aclose() for each in workers))
    [key] = valkey.client.keys()
    assert valkey.client.llen(key) == count
    assert 0 < valkey.client.ttl(key) <= settings.cache_seconds


async def test_another_endpoint_shares_nothing_and_no_message_is_stored(valkey):
    settings = {"cache_url": valkey.url, "cache_timeout_seconds": PATIENT}
    async with stepping(**settings) as one, stepping(**settings) as other:
        assert [(await one(say("a"))).text, (await other(say("b"))).text] == ["a", "b"]
    entries = [valkey.client.lindex(key, 0) for key in valkey.client.scan_iter()]
    assert [b"Where is" in entry for entry in entries] == [False, False]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda client, key: client.lset(key, 0, b"\xff{"),
        lambda client, key: client.lset(key, 0, client.lindex(key, 0).replace(b"track", b"other")),
        lambda client, key: client.set(key, "not a list"),
    ],
)
async def test_an_unreadable_entry_is_replaced(valkey, spoil):
    async with stepping(cache_url=valkey.url, cache_timeout_seconds=PATIENT) as step:
        await step(TRACKED)
        spoil(valkey.client, *valkey.client.keys())
        fresh, again = await step(say("fresh")), await step()
        assert (fresh.text, fresh.cached, again.text, again.cached) == ("fresh", False, "fresh", True)


async def test_selections_go_on_while_it_is_down_and_use_it_once_it_is_back(valkey, monkeypatch, caplog):
    async with stepping(cache_url=valkey.url, cache_timeout_seconds=PATIENT) as step:
        await step(say("a"))
        valkey.stop()
        assert [(await step(say(text))).text for text in "bc"] == ["b", "c"]
        assert caplog.text.count("without the shared cache") == 1
        valkey.start()
        monkeypatch.setattr(connection, "REST_SECONDS", 0)
        assert [(await step(say("d"))).text, (await step()).text] == ["d", "d"]


async def test_a_frozen_server_is_waited_for_once_and_then_left_alone(valkey, monkeypatch):
    monkeypatch.setattr(connection, "REST_SECONDS", 600)
    async with stepping(cache_url=valkey.url) as step:
        valkey.process.send_signal(signal.SIGSTOP)
        assert (await step(say("a"))).text == "a"
        valkey.process.send_signal(signal.SIGCONT)
        assert (await step(say("b"))).text == "b"
    assert valkey.client.keys() == []


async def test_entries_pass_through_the_codec_of_the_workers_client(valkey, temporal, queue):
    agent = Agent(name="desk", start="front", topics=[Topic(name="front", description="All")])
    async with stepping(answers=[say("private reply")]) as step:
        settings = step.model.settings.model_copy(update={"cache_url": valkey.url, "cache_timeout_seconds": PATIENT})
        client = await Client.connect(
            temporal,
            plugins=[TurnstepPlugin(agents=[agent], settings=settings)],
            data_converter=DataConverter(payload_codec=Reversing(b"one")),
        )
        async with Worker(client, task_queue=queue):
            for name in "ab":
                turn = await ConversationClient(client, queue + name, agent="desk", task_queue=queue).send("Hi")
                assert turn.reply == "private reply"
    [entry] = valkey.client.lrange(*valkey.client.keys("turnstep:selection:*"), 0, -1)
    assert (b"private" in entry, b"private" in entry[::-1], len(step.requests)) == (False, True, 1)


async def test_a_change_of_codec_or_its_failure_costs_only_a_call_of_the_model(valkey):
    async with stepping(answers=map(say, "abcdef")) as step:
        settings = step.model.settings.model_copy(update={"cache_url": valkey.url, "cache_timeout_seconds": PATIENT})
        texts = ""
        for codec in (None, Reversing(b"one"), Reversing(b"two"), None, Reversing(b"")):
            selector = Selector(settings, codec=codec)
            texts += "".join([(await selector.activity(request())).text for _ in range(2)])
            await selector.aclose()
    assert texts == "aabbccddef"


async def test_a_cluster_needs_no_setting(tmp_path):
    async with cluster_of_three(tmp_path) as nodes, stepping(answers=lambda _: say("kept")) as step:
        settings = step.model.settings.model_copy(update={"cache_url": nodes[0].url, "cache_timeout_seconds": PATIENT})
        cached = []
        for selector in (Selector(settings), Selector(settings)):
            cached += [(await selector.activity(request(template=f"Shop {n}."))).cached for n in range(12)]
            await selector.aclose()
        assert cached == [False] * 12 + [True] * 12
        assert sum(node.client.dbsize() > 0 for node in nodes) > 1
