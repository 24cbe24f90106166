"""Time the recovery from a killed worker, and count the retries that no fault called for.

    python -m benchmarks.faults.recovery [--trials 5] [--seed 1] [--heartbeat 4] [SCENARIO ...]

The exit status is 1 if anything is repeated without cause, or if after a kill a turn takes 4 s more than the
heartbeat time-out.
"""

import argparse
import asyncio
import itertools
import random
import signal
import statistics
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.faults.cluster import Cluster, Process, open_cluster, until
from benchmarks.faults.history import read_history
from benchmarks.faults.ledger import Effect, open_ledger
from benchmarks.faults.model import Question
from benchmarks.faults.scenarios import run_command, run_each
from benchmarks.faults.traffic import User
from turnstep.schemas.frozen import Json
from turnstep.testing import Answer, ScriptedModel, delayed
from turnstep.workflows.heartbeat import HEARTBEAT

PATIENCE = 300
_accounts = itertools.count(1)


@dataclass
class World:
    """A model and a ledger that never fail. They count what they are asked, and take as long as they are told."""

    model_seconds: float = 0
    action_seconds: float = 0
    model_calls: Counter[Question] = field(default_factory=Counter)
    actions: Counter[Effect] = field(default_factory=Counter)

    def reset(self, *, model_seconds: float = 0, action_seconds: float = 0) -> None:
        self.model_seconds, self.action_seconds = model_seconds, action_seconds
        self.model_calls, self.actions = Counter(), Counter()

    def answer(self, request: Json) -> Answer:
        question, seconds = Question.of(request), self.model_seconds
        self.model_calls[question] += 1
        return delayed(seconds, question.answer())

    def act(self, effect: Effect, earlier: int) -> bool:
        seconds = self.action_seconds
        self.actions[effect] += 1
        time.sleep(seconds)
        return True


@dataclass
class Scenarios:
    cluster: Cluster
    world: World
    trials: int
    draw: random.Random
    heartbeat: float

    async def kill_in_model_call(self) -> tuple[bool, str]:
        return self._timings([await self._kill(model_seconds=PATIENCE) for _ in range(self.trials)])

    async def kill_in_action(self) -> tuple[bool, str]:
        return self._timings([await self._kill(action_seconds=PATIENCE) for _ in range(self.trials)])

    async def slow_model(self) -> tuple[bool, str]:
        """Each call takes many times the heartbeat time-out."""
        self.world.reset(model_seconds=20, action_seconds=20)
        return await self._repeats(_users(10, turns=1))

    async def busy_worker(self) -> tuple[bool, str]:
        """One worker gets more selections at once than it has slots."""
        self.world.reset(model_seconds=5, action_seconds=1)
        _, second = await self.cluster.ready_workers(2)
        self.cluster.stop(second, signal.SIGTERM)
        await until(second.has_exited)
        outcome = await self._repeats(_users(150, turns=2))
        self.cluster.start_worker()
        return outcome

    async def sigterm_under_load(self) -> tuple[bool, str]:
        self.world.reset(model_seconds=1, action_seconds=0.2)
        users = _users(25, turns=2 * self.trials + 2)
        repeats = asyncio.create_task(self._repeats(users))
        for trial in range(self.trials):
            await self._until_settled(users, (2 * trial + 1) * len(users))
            oldest, *_ = await self.cluster.ready_workers(1)
            self.cluster.replace(oldest, signal.SIGTERM)
        under_load = not repeats.done()
        met, counts = await repeats
        return met and under_load, f"{self.trials} drains; {counts}"

    async def _kill(self, **held: float) -> float:
        """Hold one call, kill the worker that makes it, and time the rest of the turn."""
        await self.cluster.ready_workers(2)
        world, [user] = self.world, _users(1, turns=1)
        world.reset(**held)
        talk = asyncio.create_task(user.talk(self.cluster.client, PATIENCE))
        await until(lambda: world.model_calls if world.model_seconds else world.actions)
        victim = await self._worker_of(user)
        await asyncio.sleep(self.draw.uniform(0, 2))  # anywhere between two heartbeats
        world.reset()
        self.cluster.stop(victim, signal.SIGKILL)
        began = time.monotonic()
        await until(lambda: user.settled)
        seconds = time.monotonic() - began
        await talk
        _require_success([user])
        self.cluster.start_worker()  # only now, so that it was the other worker that finished the turn
        return seconds

    def _timings(self, seconds: list[float]) -> tuple[bool, str]:
        each = " ".join(f"{trial:.1f}" for trial in seconds)
        return max(seconds) <= self.heartbeat + 4, f"median {statistics.median(seconds):.1f} s; each: {each}"

    async def _worker_of(self, user: User) -> Process:
        description = await self.cluster.client.get_workflow_handle(user.account).describe()
        [activity] = description.raw_description.pending_activities
        pid = int(activity.last_worker_identity.partition("@")[0])
        return next(worker for worker in self.cluster.workers if worker.popen.pid == pid)

    async def _until_settled(self, users: list[User], turns: int) -> None:
        await until(lambda: sum(user.settled for user in users) >= turns)

    async def _repeats(self, users: list[User]) -> tuple[bool, str]:
        await asyncio.gather(*(user.talk(self.cluster.client, PATIENCE) for user in users))
        _require_success(users)
        mishaps = Counter[str]()
        for user in users:
            mishaps += (await read_history(self.cluster.client, user.account)).mishaps
        calls, actions = self.world.model_calls, self.world.actions
        calls_again, actions_again = calls.total() - len(calls), actions.total() - len(actions)
        seen = ", ".join(f"{name} {count}" for name, count in mishaps.items()) or "no retry or time-out"
        return calls_again == actions_again == 0, (
            f"repeated {calls_again} of {len(calls)} model calls and {actions_again} of {len(actions)} actions; "
            f"in history: {seen}"
        )


def _users(count: int, turns: int) -> list[User]:
    return [User(f"account-{n}", str(n), turns, in_flight=1) for n in itertools.islice(_accounts, count)]


def _require_success(users: list[User]) -> None:
    """Failing must never be a way to be quick, or to repeat nothing."""
    for user in users:
        wrong = [result.reply for result in user.results.values() if "receipt" not in result.reply]
        if user.gave_up or wrong:
            raise AssertionError(f"{user.account}: {user.gave_up or wrong}")


async def measure(options: argparse.Namespace, folder: Path) -> bool:
    world, heartbeat = World(), options.heartbeat
    with ScriptedModel(world.answer) as model, open_ledger(world.act) as ledger:
        environment = model.environment | {"LEDGER_URL": ledger.url, "TURNSTEP_HEARTBEAT_SECONDS": str(heartbeat)}
        async with open_cluster(folder, environment) as cluster:
            scenarios = Scenarios(cluster, world, options.trials, random.Random(options.seed), heartbeat)
            return await run_each(scenarios, options.scenarios, cluster)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults.recovery", description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=5, help="how many kills, and how many drains")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--heartbeat", type=float, default=HEARTBEAT.total_seconds(), help="TURNSTEP_HEARTBEAT_SECONDS")
    run_command(parser, Scenarios, measure)


if __name__ == "__main__":
    main()
