"""Time the first words of a reply, and measure what followers cost. The model is scripted.

    python -m benchmarks.streaming

The server, two workers, Valkey and Temporal are each a process. The exit status is 1 if a target is missed.
"""

import asyncio
import json
import re
import resource
import statistics
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import psutil

from benchmarks.cost.billing import in_requests
from benchmarks.faults.cluster import Cluster, open_cluster, until
from turnstep.schemas.frozen import Json
from turnstep.testing import Answer, ScriptedModel, say, slowly

SCRIPT = 'config:\n  developer_name: "desk"\nstart_agent desk:\n  description: "The desk"\n'
CONFIG = 'agents = ["desk.agent"]\n[agent.desk]\ncache_variants = 0\n'
REPLY = "Your parcel left the depot this morning, and is due with you by four. " * 6
MODEL_SECONDS, FIRST_WORDS_SECONDS, TURNS = 4, 0.15, 10


class Model:
    """Its first piece goes as soon as it is asked."""

    asked_at = 0.0

    def __call__(self, _: Json) -> Answer:
        self.asked_at = time.perf_counter()
        return slowly(say(REPLY), MODEL_SECONDS)


@asynccontextmanager
async def following(url: str) -> AsyncIterator[AsyncIterator[tuple[str, Json]]]:
    """On a bare socket, since a thousand readers share two cores with what they measure."""
    address = httpx2.URL(url)
    reader, writer = await asyncio.open_connection(address.host, address.port)
    writer.write(b"GET %b HTTP/1.1\r\nHost: localhost\r\n\r\n" % address.raw_path)

    async def events() -> AsyncIterator[tuple[str, Json]]:
        while block := await reader.readuntil(b"\n\n"):
            if event := re.search(rb"event: (\w+)\ndata: (.*)", block):
                yield event[1].decode(), json.loads(event[2])

    try:
        yield events()
    finally:
        writer.close()


async def read_turn(events: AsyncIterator[tuple[str, Json]]) -> float:
    """When its first words came."""
    first, text = None, ""
    async for name, data in events:
        assert name not in ("problem", "withdraw"), data
        if name == "text":
            first, text = first or time.perf_counter(), text + data["delta"]
        if name == "turn":
            break
    assert first, "no draft came"
    assert [text] == data["replies"]
    return first


async def first_words(http: httpx2.AsyncClient, model: Model, *, late: bool) -> list[float]:
    """A late reader sends its message first, and then follows that."""
    path, waits = f"/v1/conversations/{uuid.uuid4()}", []
    await http.put(path)
    for number in range(TURNS):
        send = http.post(f"{path}/messages?wait=false", json={"text": "Hi"}, headers={"Idempotency-Key": f"m{number}"})
        if late:
            await send
        route = f"/messages/m{number}/events" if late else "/events"
        async with following(f"{http.base_url}{path}{route}?text=true") as events:
            if not late:
                await anext(events)
            first, *_ = await asyncio.gather(read_turn(events), *([] if late else [send]))
            waits.append(first - model.asked_at)
    return waits


async def followers(http: httpx2.AsyncClient, cluster: Cluster, model: Model, count: int, *, text: bool) -> Json:
    path, turns = f"/v1/conversations/{uuid.uuid4()}", 5
    await http.put(path)
    server, workers = psutil.Process(cluster.server.popen.pid), [psutil.Process(w.popen.pid) for w in cluster.workers]
    told, waits = Counter[str](), list[float]()

    async def follow() -> None:
        async with following(f"{http.base_url}{path}/events?text={text}") as events:
            told[(await anext(events))[0]] += 1
            for _ in range(turns):
                if text:
                    waits.append(await read_turn(events) - model.asked_at)
                else:
                    await anext(name async for name, _ in events if name == "turn")
                told["turn"] += 1

    queries = -await asyncio.to_thread(queries_so_far, cluster)
    async with asyncio.TaskGroup() as tasks:
        for _ in range(count):
            tasks.create_task(follow())
            await asyncio.sleep(0.005)
        await until(lambda: told["state"] == count)
        before = cpu([server]), cpu(workers)
        for number in range(1, turns + 1):
            await http.post(f"{path}/messages", json={"text": "Hi"})
            await until(lambda: told["turn"] == count * number)  # noqa: B023
        memory = server.memory_info().rss
    return {
        "queries": queries + await asyncio.to_thread(queries_so_far, cluster),
        "workers' CPU ms a turn": round((cpu(workers) - before[1]) / turns * 1000),
        "server's CPU ms a turn": round((cpu([server]) - before[0]) / turns * 1000),
        "server's MB": round(memory / 1e6),
        "median first words ms": round(statistics.median(waits) * 1000) if waits else None,
    }


def cpu(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def queries_so_far(cluster: Cluster) -> int:
    """As Temporal itself counts them."""
    return in_requests(cluster.metrics_url)["queries"]


async def main(folder: Path) -> bool:
    (folder / "desk.agent").write_text(SCRIPT)
    (folder / "turnstep.toml").write_text(CONFIG)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with ScriptedModel(model := Model()) as scripted:
        environment = scripted.environment | {"TURNSTEP_CONFIG": str(folder / "turnstep.toml")}
        async with (
            open_cluster(folder, environment) as cluster,
            httpx2.AsyncClient(base_url=await cluster.start_server(), timeout=60, trust_env=False) as http,
        ):
            for _ in range(3):  # A worker's first call of a model sets its client up.
                await asyncio.gather(
                    *(http.post(f"/v1/conversations/{n}/messages", json={"text": "Hi"}) for n in "abc")
                )
            met = True
            for late in (False, True):
                waits = await first_words(http, model, late=late)
                median, longest = statistics.median(waits) * 1000, max(waits) * 1000
                print(f"first words, {late=}: median {median:.0f} ms, at most {longest:.0f} ms")
                met &= max(waits) <= FIRST_WORDS_SECONDS
            for text in (False, True):
                one, many = [await followers(http, cluster, model, count, text=text) for count in (1, 1000)]
                print(f"text={text}, 1 follower: {one}\ntext={text}, 1,000 followers: {many}", flush=True)
                met &= 0 < many["queries"] <= one["queries"]
    return met


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(0 if asyncio.run(main(Path(temporary))) else 1)
