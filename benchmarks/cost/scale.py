"""How turnstep's cost grows: with a conversation's length, an agent's size and the conversations that are open."""

import argparse
import asyncio
import json
import statistics
import subprocess
import time
from typing import Any

from benchmarks.cost import model
from benchmarks.cost.contenders import orders, tools
from benchmarks.cost.rig import MESSAGE, ROOT, TURNSTEP, Chat, Contender, Rig, cpu_seconds, open_rig
from turnstep.schemas import ActionEvent, AgentMessage, Event, UserMessage

SAMPLE = 50
OPEN, TALKING, WORKERS = 10_000, 300, 3
STARTS = 7


def report(**figures: Any) -> None:
    print(json.dumps(figures), flush=True)


async def side_by_side(chats: dict[str, Chat]) -> None:
    """What each conversation's next turns cost. They alternate, so that all meet the same machine."""
    before = {name: await chat.history_bytes() for name, chat in chats.items()}
    cpu = dict.fromkeys(chats, 0.0)
    seconds: dict[str, list[float]] = {name: [] for name in chats}
    for _ in range(SAMPLE):
        for name, chat in chats.items():
            cpu[name] -= cpu_seconds(chat.contender.process)
            seconds[name].append(await chat.turn())
            cpu[name] += cpu_seconds(chat.contender.process)
    for name, chat in chats.items():
        report(
            case=name,
            cpu_ms=round(cpu[name] / SAMPLE * 1000, 1),
            median_ms=round(statistics.median(seconds[name]) * 1000),
            bytes_a_turn=(await chat.history_bytes() - before[name]) // SAMPLE,
        )


async def age(rig: Rig) -> None:
    """The turns around the 5,000th of one conversation, beside those around the 100th of another."""
    worker = rig.turnstep("age")
    chats = {turn: Chat(worker) for turn in (100, 5000)}
    for turn, chat in chats.items():
        await chat.take(turn - SAMPLE // 2)
        await chat.history_bytes()
        report(turns=chat.turns, runs=chat.runs, worker_mb=worker.megabytes())
    await side_by_side({f"turn {turn}": chat for turn, chat in chats.items()})


async def size(rig: Rig) -> None:
    """Ten times the actions in a topic, and ten times the topics behind a router."""
    chats = {
        f"{count} {kind}": Chat(rig.turnstep(f"{kind}-{count}", orders.alike(**{kind: count})))
        for kind in ("actions", "topics")
        for count in (10, 100)
    }
    for chat in chats.values():
        await chat.take(10)
    await side_by_side(chats)


async def crowd(rig: Rig) -> None:
    """10,000 open conversations over three workers, 300 talking at a time. Each starts with a full window."""
    workers, history = [rig.turnstep("crowd") for _ in range(WORKERS)], await full_window()
    aged = [Chat(workers[0], history=history) for _ in range(SAMPLE // 5)]
    await asyncio.gather(*(chat.take(SAMPLE) for chat in aged))
    report(open=len(aged), worker_mb=[worker.megabytes() for worker in workers])
    chats = [Chat(workers[0], history=history) for _ in range(OPEN - len(aged))]
    for batch in (chats[: OPEN * 3 // 10], chats[OPEN * 3 // 10 :]):
        figures = await a_turn_each(rig, workers, batch)
        report(case="first turns", open=sum(chat.turns > 0 for chat in [*aged, *chats]), **figures)
    await alone(workers, {"1 turn, out of the cache": chats[:SAMPLE], f"{SAMPLE} turns, out of the cache": aged})
    await alone(workers, {"2 turns, in the cache": chats[:SAMPLE], f"{SAMPLE + 1} turns, in the cache": aged})
    returning = chats[SAMPLE : SAMPLE + 3 * TALKING]
    for case in ("second turns, out of the cache", "third turns, in the cache"):
        report(case=case, **await a_turn_each(rig, workers, returning))


async def a_turn_each(rig: Rig, workers: list[Contender], chats: list[Chat]) -> dict[str, Any]:
    waiting, seconds = iter(chats), list[float]()

    async def talk() -> None:
        for chat in waiting:
            seconds.append(await chat.turn())

    began, cpu, server_cpu = time.perf_counter(), cpu_of(workers), cpu_seconds(rig.server)
    await asyncio.gather(*(talk() for _ in range(TALKING)))
    return {
        "turns_a_second": round(len(chats) / (time.perf_counter() - began), 1),
        "median_s": round(statistics.median(seconds), 1),
        "longest_s": round(max(seconds), 1),
        "cpu_ms": round((cpu_of(workers) - cpu) / len(chats) * 1000, 1),
        "server_cpu_ms": round((cpu_seconds(rig.server) - server_cpu) / len(chats) * 1000, 1),
        "worker_mb": [worker.megabytes() for worker in workers],
    }


async def alone(workers: list[Contender], cases: dict[str, list[Chat]]) -> None:
    """One turn at a time, so that none waits for another."""
    for case, chats in cases.items():
        cpu = cpu_of(workers)
        median = statistics.median([await chat.turn() for chat in chats])
        report(case=case, median_ms=round(median * 1000), cpu_ms=round((cpu_of(workers) - cpu) / len(chats) * 1000))


def cpu_of(workers: list[Contender]) -> float:
    return sum(cpu_seconds(worker.process) for worker in workers)


async def full_window() -> list[Event]:
    order = "ord_00000000"
    result = await tools.get_order_status(order)
    turn: list[Event] = [
        UserMessage(text=MESSAGE.format(order)),
        ActionEvent(module_id="topic_0", action_id="get_order_status", parameters={"order_id": order}, result=result),
        AgentMessage(text=model.REPLY.format(order)),
    ]
    return (turn * orders.WINDOW_EVENTS)[-orders.WINDOW_EVENTS :]


async def start(rig: Rig) -> None:
    """The seconds until two commands have finished, and until a worker is ready."""
    for arguments in (["--help"], ["check", "examples/shop/shop.agent"]):
        seconds = [await asyncio.to_thread(seconds_to_run, arguments) for _ in range(STARTS)]
        report(command=" ".join(arguments), median_seconds=round(statistics.median(seconds), 2))
    seconds = [await seconds_until_ready(rig, f"start-{number}") for number in range(STARTS)]
    report(command="worker", median_seconds=round(statistics.median(seconds), 2))


def seconds_to_run(arguments: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run([TURNSTEP, *arguments], cwd=ROOT, check=True, capture_output=True)
    return time.perf_counter() - began


async def seconds_until_ready(rig: Rig, name: str) -> float:
    began = time.perf_counter()
    rig.turnstep(name)
    async with asyncio.timeout(60):
        while "Ready on" not in rig.log(name).read_text():  # noqa: ASYNC110 - a file has no event
            await asyncio.sleep(0.01)
    return time.perf_counter() - began


MEASURES = {measure.__name__: measure for measure in (age, size, crowd, start)}


async def main() -> None:
    listed = "\n".join(f"  {name:8}{measure.__doc__}" for name, measure in MEASURES.items())
    parser = argparse.ArgumentParser(
        description=f"{__doc__}\n\n{listed}", formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("measure", choices=MEASURES)
    measure = MEASURES[parser.parse_args().measure]
    async with open_rig() as rig:
        await measure(rig)


if __name__ == "__main__":
    asyncio.run(main())
