"""The blows that fall on the cluster, in a seeded order."""

import asyncio
import random
import signal
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Literal

from benchmarks.faults.cluster import DATABASE, Cluster, until

Blow = Literal["SIGKILL", "SIGTERM", "Temporal restart", "Valkey restart"]

LAST_BLOW_AT = 0.8


class Chaos:
    def __init__(self, cluster: Cluster, seed: int, outages: list[float], *, lose_data: bool) -> None:
        self._cluster, self._random = cluster, random.Random(seed)
        self._outages, self._lose_data = iter(outages), lose_data
        self.dealt: Counter[Blow] = Counter()
        """The blows that fell while messages were still unanswered."""

    async def deal(self, blows: Mapping[Blow, int], progress: Callable[[], float]) -> None:
        """Blows are spaced by the share of messages settled, not by time, so a slow machine gets the same run."""
        order = list(Counter(blows).elements())
        self._random.shuffle(order)
        async with asyncio.TaskGroup() as background:
            for number, blow in enumerate(order):
                await _advance(progress, (LAST_BLOW_AT - progress()) / (len(order) - number))
                victim, *_ = await self._cluster.ready_workers(1)  # the older, since a new one may hold no work yet
                if progress() == 1:
                    return
                self.dealt[blow] += 1
                print(f"{progress():4.0%} {blow}", flush=True)
                if blow == "Temporal restart":
                    await self._restart_temporal()
                elif blow == "Valkey restart":
                    background.create_task(self._restart_valkey())
                else:
                    self._cluster.replace(victim, signal.Signals[blow])

    async def _restart_temporal(self) -> None:
        self._cluster.temporal.send(signal.SIGKILL)
        await asyncio.sleep(next(self._outages))
        if self._lose_data:
            for file in self._cluster.folder.glob(f"{DATABASE}*"):
                file.unlink()
        await self._cluster.start_temporal()

    async def _restart_valkey(self) -> None:
        if not self._cluster.valkey.sent:  # or else it is still down from the last time
            self._cluster.valkey.send(signal.SIGKILL)
            await asyncio.sleep(2)
            self._cluster.start_valkey()


async def _advance(progress: Callable[[], float], share: float) -> None:
    goal = progress() + share
    await until(lambda: progress() >= goal)
