"""What a turn costs with turnstep, with its peers and with Temporal alone. `make bench` runs this.

All take their turns in rotation on one server, so a machine that slows down slows all of them.
"""

import argparse
import asyncio
import json
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import httpx2
from rich.console import Console
from rich.table import Table

from benchmarks.cost import first_word, plot
from benchmarks.cost.billing import billed
from benchmarks.cost.contenders.orders import WINDOW_EVENTS
from benchmarks.cost.prompts import cache_figures
from benchmarks.cost.rig import ROOT, TURNSTEP, Chat, Contender, Rig, circumstances, cpu_seconds, free_port, open_rig

RUNS = 3
TURNS = 100
TIMED_TURNS = 20
CONVERSATIONS = 20
ROUNDS, TURNS_A_ROUND = 3, 3
# A turn is three events. With the running turn's one or two, these earlier turns make a peer's window equal ours.
TURNS_KEPT = WINDOW_EVENTS // 3
PEERS = ("agents_sdk", "pydantic_ai")
# Pydantic AI has no setting for local activities.
EQUALS = {
    "default": ("agents_sdk_window", "pydantic_ai_window"),
    "lean": ("agents_sdk_window_local", "pydantic_ai_window"),
}
SLOW_MODEL_SECONDS = 2
RATIOS = {"cpu": "cpu_ms", "latency": "median_ms", "throughput": "turns_a_second", "history": "history_bytes"}

Figures = dict[str, dict[str, Any]]


def equals(rig: Rig, python: str) -> list[Contender]:
    return [
        rig.turnstep("default"),
        rig.turnstep("lean", lean=True),
        *(rig.other(f"{peer}_window", python, peer, turns_kept=TURNS_KEPT) for peer in PEERS),
        rig.other("agents_sdk_window_local", python, "agents_sdk", "--local", turns_kept=TURNS_KEPT),
        rig.other("floor", python, "floor"),
    ]


def others(rig: Rig, python: str) -> list[Contender]:
    """Those whose times are not compared. With a queue of their own, selections go to whichever worker asks."""
    spread = {"TURNSTEP_SELECTION_TASK_QUEUE": "three_workers_selections"}
    three_workers, *_ = [rig.turnstep("three_workers", worker=spread) for _ in range(3)]
    whole = [rig.other(peer, python, peer) for peer in PEERS]
    return [three_workers, rig.turnstep("stepped", max_history_events=None), *whole]


async def latency(workers: list[Contender]) -> Figures:
    """Over turns 2 to 20 of one conversation."""
    chats = {worker.queue: Chat(worker) for worker in workers}
    seconds: dict[str, list[float]] = defaultdict(list)
    for _ in range(TIMED_TURNS):
        for name, chat in chats.items():
            seconds[name].append(await chat.turn())
    return {name: {"median_ms": round(statistics.median(each[1:]) * 1000, 1)} for name, each in seconds.items()}


async def sizes(worker: Contender, rig: Rig) -> dict[str, Any]:
    """What one conversation of 100 turns stores, and what it sends to the model."""
    chat, by_turn = Chat(worker), {}
    while chat.turns < TURNS:
        await chat.take(10)
        by_turn[chat.turns] = await chat.history_bytes()
    bodies = rig.model.bodies.pop(worker.queue, None)
    sent = cache_figures(bodies, TURNS, warm_up=TIMED_TURNS) if bodies else {}
    return {"history_bytes": by_turn[TURNS], "history_bytes_by_turn": by_turn, "runs": chat.runs, **sent}


async def bills(workers: list[Contender], rig: Rig) -> Figures:
    """With a model that takes two seconds, since a slower one means more heartbeats."""
    chats = {worker.queue: Chat(worker) for worker in workers}
    followed, port = Chat(workers[0]), free_port()
    rig.start("serve", [TURNSTEP, "serve", "--port", str(port)], {"TURNSTEP_TASK_QUEUE": workers[0].queue})
    for chat in [*chats.values(), followed]:
        await chat.turn()
    rig.model.seconds = SLOW_MODEL_SECONDS
    figures = {name: await billed(rig, chat) for name, chat in chats.items()}
    events = f"http://127.0.0.1:{port}/v1/conversations/{followed.id}/events"
    async with httpx2.AsyncClient(trust_env=False) as http, http.stream("GET", events) as response:
        response.raise_for_status()
        await asyncio.sleep(1)  # A new follower asks for the state.
        figures["default_followed"] = await billed(rig, followed)
    return figures


async def many_conversations(workers: list[Contender], rig: Rig) -> Figures:
    """Throughput and CPU with twenty conversations at once, over their turns 2 to 10."""
    crowds = {worker: [Chat(worker) for _ in range(CONVERSATIONS)] for worker in workers}
    for chats in crowds.values():
        await asyncio.gather(*(chat.turn() for chat in chats))
    spent: dict[Contender, list[tuple[float, ...]]] = defaultdict(list)
    for _ in range(ROUNDS):
        for worker, chats in crowds.items():
            before = time.perf_counter(), cpu_seconds(worker.process), cpu_seconds(rig.server)
            await asyncio.gather(*(chat.take(TURNS_A_ROUND) for chat in chats))
            after = time.perf_counter(), cpu_seconds(worker.process), cpu_seconds(rig.server)
            spent[worker].append(tuple(end - start for start, end in zip(before, after, strict=True)))
    turns = CONVERSATIONS * ROUNDS * TURNS_A_ROUND
    figures: Figures = {}
    for worker, rounds in spent.items():
        seconds, cpu, server_cpu = map(sum, zip(*rounds, strict=True))
        figures[worker.queue] = {
            "turns_a_second": round(turns / seconds, 1),
            "cpu_ms": round(cpu / turns * 1000, 1),
            "server_cpu_ms": round(server_cpu / turns * 1000, 1),
        }
    return figures


def ratios(ours: dict[str, Any], peers: list[dict[str, Any]]) -> dict[str, float]:
    """Each against whichever peer is the better at it."""
    return {
        ratio: round(ours[figure] / (max if ratio == "throughput" else min)(peer[figure] for peer in peers), 3)
        for ratio, figure in RATIOS.items()
    }


def medians(runs: list[Figures]) -> Figures:
    return {
        name: {figure: statistics.median(run[name][figure] for run in runs) for figure in figures}
        for name, figures in runs[0].items()
    }


async def timed(python: str) -> Figures:
    async with open_rig() as rig:
        workers = equals(rig, python)
        together, alone = await many_conversations(workers, rig), await latency(workers)
        return {name: together[name] | alone[name] for name in alone}


async def counted(python: str) -> dict[str, Any]:
    """Bytes and actions, which do not depend on the machine's speed."""
    async with open_rig() as rig:
        rig.model.recording, compared = True, equals(rig, python)
        workers = [*compared, *others(rig, python)]
        figures = await asyncio.gather(*(sizes(worker, rig) for worker in workers))
        return {
            "circumstances": await circumstances(rig),
            "contenders": {worker.queue: each for worker, each in zip(workers, figures, strict=True)},
            "billed_actions": await bills(compared, rig),
        }


async def measure(python: str) -> dict[str, Any]:
    print(f"One conversation of {TURNS} turns, and the bill…", file=sys.stderr)
    results, runs = await counted(python), []
    figures = results["contenders"]
    for number in range(1, RUNS + 1):
        print(f"Timing, run {number} of {RUNS}…", file=sys.stderr)
        runs.append(await timed(python))
    for name, times in medians(runs).items():
        figures[name] = times | figures[name]
    by_run = [
        {
            ours: ratios(figures[ours] | run[ours], [figures[peer] | run[peer] for peer in peers])
            for ours, peers in EQUALS.items()
        }
        for run in runs
    ]
    print("The first word…", file=sys.stderr)
    async with open_rig() as rig:
        waits = await first_word.first_words(rig, first_word.contenders(rig, python, PEERS, TURNS_KEPT))
    return {"equal_ratios": medians(by_run), "equal_ratios_by_run": by_run, "first_word": waits} | results


def show(rows: Figures) -> None:
    columns = list(dict.fromkeys(key for row in rows.values() for key in row if key != "history_bytes_by_turn"))
    table = Table("", *columns, box=None)
    for name, row in rows.items():
        table.add_row(name, *(f"{row[column]:,}" if column in row else "" for column in columns))
    Console(width=160).print(table, "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="the Python of an environment with contenders/requirements.txt")
    parser.add_argument("--results", type=Path, default=ROOT / "benchmarks/results.json")
    parser.add_argument("--plot", type=Path, default=ROOT / "docs/figures/history.svg")
    arguments = parser.parse_args()
    results = asyncio.run(measure(str(arguments.peers.absolute())))
    arguments.results.write_text(json.dumps(results, indent=2) + "\n")
    arguments.plot.write_text(plot.history(results["contenders"]))
    for table in ("contenders", "first_word", "billed_actions", "equal_ratios"):
        show(results[table])


if __name__ == "__main__":
    main()
