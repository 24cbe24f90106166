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

from rich.console import Console
from rich.table import Table

from benchmarks.cost import plot
from benchmarks.cost.contenders.orders import WINDOW_EVENTS
from benchmarks.cost.rig import ROOT, Chat, Contender, Rig, circumstances, cpu_seconds, open_rig

TURNS = 100
TIMED_TURNS = 20
CONVERSATIONS = 20
ROUNDS, TURNS_A_ROUND = 3, 3
# A turn is three events. With the running turn's one or two, these earlier turns make a peer's window equal ours.
TURNS_KEPT = WINDOW_EVENTS // 3
OURS = ("default", "lean")
PEERS = ("agents_sdk", "pydantic_ai")
RATIOS = {"cpu": "cpu_ms", "latency": "median_ms", "throughput": "turns_a_second", "history": "history_bytes"}

Figures = dict[str, dict[str, Any]]


def contenders(rig: Rig, python: str) -> list[Contender]:
    return [
        rig.turnstep("default"),
        rig.turnstep("lean", lean=True),
        *(rig.other(peer, python, peer) for peer in PEERS),
        *(rig.other(f"{peer}_window", python, peer, turns_kept=TURNS_KEPT) for peer in PEERS),
        rig.other("agents_sdk_window_local", python, "agents_sdk", "--local", turns_kept=TURNS_KEPT),
        rig.other("floor", python, "floor"),
    ]


async def one_conversation(workers: list[Contender]) -> Figures:
    """Latency and CPU over turns 2 to 20, and the size of history up to turn 100."""
    chats = {worker.queue: Chat(worker) for worker in workers}
    seconds: dict[str, list[float]] = defaultdict(list)
    cpu: dict[str, list[float]] = defaultdict(list)
    sizes: dict[str, dict[int, int]] = defaultdict(dict)
    for turn in range(1, TURNS + 1):
        for name, chat in chats.items():
            seconds[name].append(await chat.turn())
            cpu[name].append(cpu_seconds(chat.contender.process))
            if turn % 10 == 0:
                sizes[name][turn] = await chat.history_bytes()
    return {
        name: {
            "median_ms": round(statistics.median(seconds[name][1:TIMED_TURNS]) * 1000, 1),
            "cpu_ms_alone": round((cpu[name][TIMED_TURNS - 1] - cpu[name][0]) / (TIMED_TURNS - 1) * 1000, 1),
            "history_bytes": sizes[name][TURNS],
            "history_bytes_by_turn": sizes[name],
            "runs": chat.runs,
        }
        for name, chat in chats.items()
    }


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


async def measure(python: str) -> dict[str, Any]:
    async with open_rig() as rig:
        workers = contenders(rig, python)
        print(f"{CONVERSATIONS} conversations at once…", file=sys.stderr)
        together = await many_conversations(workers, rig)
        print(f"One conversation of {TURNS} turns…", file=sys.stderr)
        alone = await one_conversation(workers)
        figures = {name: together[name] | alone[name] for name in alone}
        full, windowed = [figures[peer] for peer in PEERS], [figures[f"{peer}_window"] for peer in PEERS]
        return {
            "circumstances": await circumstances(rig),
            "ratios": {name: ratios(figures[name], full) for name in OURS},
            "ratios_with_equal_window": {name: ratios(figures[name], windowed) for name in OURS},
            "contenders": figures,
        }


def show(rows: Figures, columns: list[str]) -> None:
    table = Table("", *columns, box=None)
    for name, row in rows.items():
        table.add_row(name, *(f"{row[column]:,}" for column in columns))
    Console(width=120).print(table, "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="the Python of an environment with contenders/requirements.txt")
    parser.add_argument("--results", type=Path, default=ROOT / "benchmarks/results.json")
    parser.add_argument("--plot", type=Path, default=ROOT / "docs/figures/history.svg")
    arguments = parser.parse_args()
    results = asyncio.run(measure(str(arguments.peers.absolute())))
    arguments.results.write_text(json.dumps(results, indent=2) + "\n")
    arguments.plot.write_text(plot.history(results["contenders"]))
    show(results["contenders"], [*RATIOS.values(), "cpu_ms_alone", "server_cpu_ms"])
    show(results["ratios"], list(RATIOS))


if __name__ == "__main__":
    main()
