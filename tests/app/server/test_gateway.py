import asyncio

import pytest
from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter

from tests.app.server.serving import api_only, events, problem, served
from turnstep.app.server import gateway
from turnstep.app.server.application import Visitors, guarded
from turnstep.testing import delayed, say

HI = {"json": {"text": "hi"}, "headers": {"Idempotency-Key": "k1"}}


def connect(address):
    return Client.connect(address, data_converter=pydantic_data_converter)


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr(gateway, "CHECK_SECONDS", 0.3)


async def test_no_worker_is_a_503_and_the_same_key_works_once_there_is_one(temporal, queue, path):
    async with api_only(await connect(temporal), queue) as site:
        answer = await site.http.post(f"{path}/messages", **HI)
        assert problem(answer) == (503, "no_worker")
        assert queue in answer.json()["message"]
        assert (await site.http.get(f"{path}/turns")).json()["turns"] == []
    async with served(temporal, queue) as site:
        while not await site.gateway.ping():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        assert (await site.http.post(f"{path}/messages", **HI)).json()["number"] == 1


async def test_an_ended_conversation_is_read_without_a_worker(temporal, queue, path):
    async with served(temporal, queue) as site:
        await site.http.post(f"{path}/messages", **HI)
        await site.http.post(f"{path}/end")
    async with api_only(await connect(temporal), queue) as site:
        state = (await site.http.get(path)).json()
    assert (state["status"], state["turns"], state["topic"]) == ("ended", 1, "desk")


async def test_a_follower_that_hangs_up_with_events_unread_is_no_error(site, path):
    for _ in range(4):
        await site.http.post(f"{path}/messages", json={"text": "hi"})
    stalled = asyncio.Event()

    async def send(message):
        if message["type"] == "http.response.body":
            stalled.set()
            await asyncio.Event().wait()

    async def receive():
        await stalled.wait()
        for _ in range(100):  # Let the other turns queue up behind the first.
            await asyncio.sleep(0)
        return {"type": "http.disconnect"}

    scope = {"type": "http", "method": "GET", "raw_path": f"{path}/events".encode(), "query_string": b"after=0"}
    await guarded(site.gateway, None, Visitors())(scope | {"headers": [(b"host", b"localhost")]}, receive, send)
    assert stalled.is_set()


async def test_temporal_going_down_is_a_503(temporal, queue, path):
    writers = []

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(*temporal.split(":"))
        writers.extend([writer, far_writer])
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer), return_exceptions=True)

    link = await asyncio.start_server(relay, "127.0.0.1", 0)
    async with api_only(await connect(f"127.0.0.1:{link.sockets[0].getsockname()[1]}"), queue) as site:
        assert (await site.http.get("/readyz")).status_code == 200
        site.gateway.ping_seconds = 0.3
        for each in (link, *writers):
            each.close()
        assert (await site.http.get("/healthz")).status_code == 200
        assert problem(await site.http.get("/readyz")) == (503, "unavailable")
        assert problem(await site.http.post(f"{path}/messages", **HI)) == (503, "unavailable")


async def test_a_slow_turn_is_a_504_and_goes_on(site, path):
    await site.http.put(path)
    site.model.script(delayed(1.5, say("at last")))
    site.gateway.turn_seconds = 0.5
    assert problem(await site.http.post(f"{path}/messages", **HI)) == (504, "timeout")
    site.gateway.turn_seconds = 60
    assert (await site.http.post(f"{path}/messages", **HI)).json()["replies"] == ["at last"]
    assert len(site.model.requests) == 1


async def test_stopping_tells_followers_and_waiting_senders_to_try_again(site, path):
    await site.http.put(path)
    site.model.script(delayed(60, say("never")))
    waiting = asyncio.create_task(site.http.post(f"{path}/messages", **HI))
    async with site.http.stream("GET", f"{path}/events") as response:
        async for name, data in events(response):  # noqa: B007
            if name == "progress":
                site.gateway.stopping.set()
    assert (name, data["kind"]) == ("problem", "unavailable")
    assert problem(await waiting) == (503, "unavailable")
