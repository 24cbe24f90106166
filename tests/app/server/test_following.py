"""Streams with text, and what many followers cost."""

import asyncio
import gc
import os
import random
import re
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager

import httpx2
import pytest
from temporalio.api.enums.v1 import ResetReapplyExcludeType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from tests import forks
from tests.app.server.serving import SCRIPT, events, served
from tests.app.server.test_routes import send
from tests.app.server.visitors.bank import bearing
from tests.screens import Screen
from turnstep.app.server import feeds
from turnstep.schemas import DraftText
from turnstep.testing import ScriptedModel, call, cut, delayed, say, slowly
from turnstep.workflows.conversation.delivery import Delivery
from turnstep.workflows.conversation.transcript import RunReader

REPLY = "Your payment went out this morning, and should be with them by four."


@asynccontextmanager
async def following(http, address):
    async with http.stream("GET", address) as response:
        yield events(response)


async def until(name, stream, screen=None):
    """The data of the next event of that name."""
    while True:
        event = await anext(stream)
        (screen or Screen()).take(event)
        if event[0] == name:
            return event[1]
        assert event[0] != "problem", event


async def test_text_comes_only_to_those_who_ask_and_from_its_start_however_late(temporal, queue, path):
    async with served(temporal, queue) as site, AsyncExitStack() as stack:
        site.model.script(slowly(say(REPLY), 2))
        await site.http.put(path)
        early, plain = [
            await stack.enter_async_context(following(site.http, f"{path}/events{query}"))
            for query in ("?text=true", "")
        ]
        await until("state", early)
        await site.http.post(f"{path}/messages?wait=false", json={"text": "Hi"}, headers={"Idempotency-Key": "m"})
        await until("text", early, first := Screen())
        late = await stack.enter_async_context(following(site.http, f"{path}/messages/m/events?text=true"))
        screens = {early: first, late: Screen(), plain: Screen()}
        for stream, screen in screens.items():
            assert (await until("turn", stream, screen))["replies"] == [REPLY]
    assert [screen.shown for screen in screens.values()] == [[REPLY], [REPLY], []]


async def test_a_draft_is_withdrawn_when_the_conversation_ends_or_the_server_stops(temporal, queue, path):
    async with served(temporal, queue) as site:
        for name, last in [("ends", "turn"), ("stops", "problem")]:
            site.model.script(slowly(say(REPLY), 20))
            await site.http.put(path + name)
            async with following(site.http, f"{path}{name}/events?text=true") as stream:
                await until("state", stream)
                await site.http.post(f"{path}{name}/messages?wait=false", json={"text": "Hi"})
                await until("text", stream, screen := Screen())
                await site.http.post(f"{path}{name}/end") if name == "ends" else site.gateway.stopping.set()
                await until(last, stream, screen)
            assert (screen.shown, len(screen.withdrawn)) == ([], 1)


async def test_followers_join_without_a_query_and_a_turn_costs_no_more_for_them(site, path, monkeypatch):
    asked, query = Counter(), Delivery.query

    async def counted(client, name):
        asked[name.__name__] += 1
        return await query(client, name)

    await site.http.put(path)
    monkeypatch.setattr(Delivery, "query", counted)
    async with AsyncExitStack() as stack:
        streams = []
        for _ in range(30):
            streams.append(await stack.enter_async_context(following(site.http, f"{path}/events")))
            await until("state", streams[-1])
        assert asked == {"_standing": 1}
        await site.http.post(f"{path}/messages", json={"text": "Hi"})
        assert [(await until("turn", stream))["replies"] for stream in streams] == [["re Hi"]] * 30
        assert asked.total() <= 3  # A turn is two workflow tasks.
    while site.gateway.feeds:  # noqa: ASYNC110
        await asyncio.sleep(0.02)


@pytest.mark.parametrize("as_visitor", [False, True])
async def test_a_follower_that_never_read_and_hangs_up_leaves_nothing_behind(site, path, monkeypatch, as_visitor):
    async def endless(*_):
        try:
            while True:
                yield DraftText(draft="d", delta="x" * 100_000)
        finally:
            closed.set()

    closed = asyncio.Event()
    monkeypatch.setattr("turnstep.app.server.following.follow", endless)
    await site.http.put(path)
    if as_visitor:
        site.http.headers.update(bearing((await site.http.post(f"{path}/visitor-token")).json()["token"]))
    gc.disable()  # An idle server may not collect for hours.
    try:
        async with site.http.stream("GET", f"{path}/events"):
            await asyncio.sleep(0.2)
        await asyncio.wait_for(closed.wait(), 10)
    finally:
        gc.enable()


async def test_a_follower_misses_no_turn_across_runs_or_beyond_what_the_feed_keeps(temporal, queue, path, monkeypatch):
    monkeypatch.setattr(feeds, "TURNS_KEPT", 1)
    async with served(temporal, queue, settings={"max_turns_per_run": 3}) as site:
        await site.http.put(path)
        async with following(site.http, f"{path}/events?after=0") as early:
            for number in range(5):
                await site.http.post(f"{path}/messages", json={"text": f"m{number}"})
            async with following(site.http, f"{path}/events?after=1") as late:
                assert [(await until("turn", early))["number"] for _ in range(5)] == [1, 2, 3, 4, 5]
                assert [(await until("turn", late))["number"] for _ in range(4)] == [2, 3, 4, 5]


async def test_no_state_is_older_than_the_turn_before_it(site, path, monkeypatch):
    query = Delivery.query

    async def slow(client, name):
        answer = await query(client, name)
        await asyncio.sleep(0.2)
        return answer

    site.model.script(call("pay", payee="a"))
    await site.http.put(path)
    monkeypatch.setattr(Delivery, "query", slow)
    async with following(site.http, f"{path}/events") as early:
        await until("state", early)
        await send(site, path, "pay")
        await until("turn", early)
        async with following(site.http, f"{path}/events?after=0") as late:
            assert [(await until("state", each))["status"] for each in (early, late)] == ["confirming"] * 2


async def reset(site, path, *, reapply):
    """To just after the first turn."""
    client, name = site.gateway.connection.client, path.rpartition("/")[2]
    history = (await client.get_workflow_handle(name).fetch_history()).events
    accepted = [each for each in history if each.HasField("workflow_execution_update_accepted_event_attributes")]
    request = ResetWorkflowExecutionRequest(
        namespace=client.namespace,
        workflow_execution={"workflow_id": name},
        workflow_task_finish_event_id=accepted[1].event_id - 1,
        request_id=name,
        reset_reapply_exclude_types=[] if reapply else [ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_UPDATE],
    )
    await client.workflow_service.reset_workflow_execution(request)


async def test_after_a_reset_a_follower_gets_the_new_turns_and_no_draft_of_the_old(site, path):
    await send(site, path, "kept")
    async with following(site.http, f"{path}/events?text=true") as stream:
        await until("state", stream)
        for text in ("lost", "lost too"):
            await send(site, path, text)
            await until("turn", stream)
        await reset(site, path, reapply=False)
        while (await until("state", stream))["turns"] != 1:
            pass
        for number in (2, 3):
            site.model.script(slowly(say(REPLY), 0.3))
            await send(site, path, "new")
            turn = await until("turn", stream, screen := Screen())
            assert (turn["number"], screen.shown, screen.withdrawn) == (number, [REPLY], [])


async def test_a_key_keeps_its_text_and_its_turn_through_a_reset(site, path):
    for key in "ab":
        await send(site, path, key, key=key)
    await reset(site, path, reapply=True)
    assert [(await send(site, path, text, key="b", wait=False)).status_code for text in "bc"] == [202, 409]
    await send(site, path, "c")
    assert [turn["message"] for turn in (await site.http.get(f"{path}/turns")).json()["turns"]] == ["a", "b", "c"]


async def test_a_failure_of_the_servers_own_is_a_problem_and_not_a_quiet_end(site, path, monkeypatch, caplog):
    async def read(*_):
        raise RuntimeError("the codec has no key")

    await site.http.put(path)
    monkeypatch.setattr(RunReader, "read", read)
    async with following(site.http, f"{path}/events") as stream:
        assert [(name, data["kind"]) async for name, data in stream] == [("problem", "internal")]
    assert "the codec has no key" in caplog.text


async def test_through_cut_streams_and_killed_workers_what_stays_shown_is_the_reply(temporal, queue, valkey, tmp_path):
    """The server and two workers are processes of their own. Every answer of the model has other words."""
    luck, numbers = random.Random(17), iter(range(10_000))
    (tmp_path / "bank.agent").write_text(SCRIPT)
    (tmp_path / "turnstep.toml").write_text('agents = ["bank.agent"]\n[agent.bank]\ncache_variants = 0\n')

    def answer(_):
        whole = say(f"Answer {next(numbers)}: {REPLY}")
        broken = luck.random() < 0.3
        return delayed(0.05, slowly(cut(whole, after=luck.randrange(1, 60)) if broken else whole, 0.8))

    async def watch(http, address, wait, begun):
        await asyncio.sleep(wait)
        async with following(http, address) as stream:
            screen = Screen()
            async for event in stream:
                assert event[0] != "problem", event
                screen.take(event)
                if event[0] == "text":
                    begun.set()
                if event[0] == "turn":
                    assert screen.shown == event[1]["replies"] or (wait and not screen.shown)
                    return screen
        raise AssertionError("the stream ended before its turn")

    async def talk(http, name, begun, waits):
        path, screens = f"/v1/conversations/{queue}-{name}", []
        for number, wait in enumerate(waits):
            await http.put(path)
            first = asyncio.create_task(watch(http, f"{path}/events?text=true&after={number}", 0, begun))
            await http.post(
                f"{path}/messages?wait=false", json={"text": "Hi"}, headers={"Idempotency-Key": f"m{number}"}
            )
            screens += await asyncio.gather(
                first, watch(http, f"{path}/messages/m{number}/events?text=true", wait, begun)
            )
        return screens

    with ScriptedModel(answer) as model:
        shared = {"TEMPORAL_ADDRESS": temporal, "TURNSTEP_TASK_QUEUE": queue, "TURNSTEP_CACHE_URL": valkey.url}
        settings, processes = os.environ | shared | model.environment | {"TURNSTEP_HEARTBEAT_SECONDS": "2"}, []

        async def start(*arguments, ready):
            processes.append(process := await forks.start(*arguments, cwd=tmp_path, env=settings))
            return (await process.stdout.readuntil(ready)).decode()

        async def kill_both_workers(begun):
            await begun.wait()
            for process in processes[1:]:
                process.kill()
            await asyncio.gather(*(start("-m", "turnstep.worker", ready=b"Ready on") for _ in range(2)))

        try:
            url = re.search(r"Chat at (\S+)", await start(forks.TURNSTEP, "serve", "--port", "0", ready=b"Ctrl-C"))[1]
            await asyncio.gather(*(start("-m", "turnstep.worker", ready=b"Ready on") for _ in range(2)))
            async with httpx2.AsyncClient(base_url=url, timeout=90, trust_env=False) as http:
                waits, begun = [[luck.uniform(0.1, 0.9) for _ in range(3)] for _ in range(4)], asyncio.Event()
                talks = [talk(http, name, begun, each) for name, each in enumerate(waits)]
                _, *screens = await asyncio.gather(kill_both_workers(begun), *talks)
        finally:
            for process in processes:
                process.kill()
    assert sum(len(screen.withdrawn) for each in screens for screen in each) > 2
