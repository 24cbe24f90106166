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
from benchmarks.cost.rig import ROOT, TURNSTEP, Chat, Rig, cpu_seconds, open_rig
from turnstep.schemas import ActionEvent, AgentMessage, Event, UserMessage

SAMPLE = 50
AT_ONCE = 20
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
    """The turns around the 1,000th of one conversation, beside those around the 50th of another."""
    worker = rig.turnstep("age")
    chats = {turn: Chat(worker) for turn in (1000, 50)}
    for turn, chat in chats.items():
        await chat.take(turn - SAMPLE // 2)
    await side_by_side({f"turn {turn}": chat for turn, chat in chats.items()})


async def length(rig: Rig) -> None:
    """One conversation of 5,000 turns."""
    chat, stretch, size = Chat(rig.turnstep("length")), 500, 0
    while chat.turns < 5000:
        await chat.take(stretch)
        size, before = await chat.history_bytes(), size
        megabytes = chat.contender.megabytes()
        report(turns=chat.turns, runs=chat.runs, bytes_a_turn=(size - before) // stretch, worker_mb=megabytes)


async def size(rig: Rig) -> None:
    """Ten times the actions in a topic, and ten times the topics behind a router."""
    chats = {
        f"{count} {kind}": Chat(rig.turnstep(f"{kind}-{count}", **{kind: count}))
        for kind in ("actions", "topics")
        for count in (10, 100)
    }
    for chat in chats.values():
        await chat.take(10)
    await side_by_side(chats)


async def crowd(rig: Rig) -> None:
    """A hundred open conversations in one worker, then a thousand. Each starts with a full window."""
    worker, history = rig.turnstep("crowd"), await full_window()
    chats = [Chat(worker, history=history) for _ in range(1000)]
    await chats[0].turn()
    report(open=1, worker_mb=worker.megabytes())
    for count in (100, 1000):
        await a_turn_each([chat for chat in chats[:count] if not chat.turns])
        cpu = cpu_seconds(worker.process)
        await a_turn_each(chats[:count])
        cpu_ms = round((cpu_seconds(worker.process) - cpu) / count * 1000, 1)
        report(open=count, worker_mb=worker.megabytes(), cpu_ms=cpu_ms)


async def a_turn_each(chats: list[Chat]) -> None:
    await asyncio.gather(*(in_order(chats[lane::AT_ONCE]) for lane in range(AT_ONCE)))


async def in_order(chats: list[Chat]) -> None:
    for chat in chats:
        await chat.turn()


async def full_window() -> list[Event]:
    order = "ord_00000000"
    result = await tools.get_order_status(order)
    turn: list[Event] = [
        UserMessage(text=f"Hello, could you please look into my order {order} for me?"),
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


MEASURES = {measure.__name__: measure for measure in (age, length, size, crowd, start)}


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
