"""Time a stop and the inbox, and kill the worker under a background action.

    python -m benchmarks.people [--trials 20] [--conversations 2000] [SCENARIO ...]

The exit status is 1 if a scenario misses its target.
"""

import argparse
import asyncio
import itertools
import random
import signal
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

import httpx2
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest

from benchmarks.faults.cluster import Cluster, open_cluster, until
from benchmarks.faults.scenarios import names_of, run_command, run_each
from turnstep.app.local.temporal import SEARCH_ATTRIBUTES
from turnstep.schemas import TurnResult
from turnstep.schemas.frozen import Json
from turnstep.schemas.trace import Ran
from turnstep.testing import Answer, ScriptedModel, call, delayed, say
from turnstep.workflows import ConversationClient

CONFIG = Path(__file__).parent / "office" / "turnstep.toml"
STOP_SECONDS, LEAN_STOP_SECONDS, PAGE_SECONDS = 2, 10, 1
PATIENCE = 1500
_cases = (f"case-{number}" for number in itertools.count(1))


@dataclass
class Model:
    """Does what a message such as `pay case-3` says, and hangs on `think case-3`."""

    thinking: set[str] = field(default_factory=set)

    def __call__(self, request: Json) -> Answer:
        last = request["messages"][-1]
        match last["content"].split() if last["role"] == "user" else []:
            case ["think", case]:
                self.thinking.add(case)
                return delayed(500, say("Late."))
            case [tool, case]:
                return call(tool, case=case)
        return say("Right.")


@dataclass
class Scenarios:
    cluster: Cluster
    model: Model
    trials: int
    conversations: int
    draw: random.Random = field(default_factory=lambda: random.Random(1))

    async def stop_model_call(self) -> tuple[bool, str]:
        seconds = await self._trials(lambda: self._stop_thinking("office"))
        return max(seconds) < STOP_SECONDS, f"result after {_spread(seconds)}"

    async def stop_lean_selection(self) -> tuple[bool, str]:
        seconds = await self._trials(lambda: self._stop_thinking("lean"))
        return max(seconds) < LEAN_STOP_SECONDS, f"result after {_spread(seconds)}"

    async def stop_action(self) -> tuple[bool, str]:
        cancelled: list[float] = []

        async def trial() -> float:
            case = next(_cases)
            asked, answered, turn = await self._stop("office", "pay", case, lambda: self._times(case, "began"))
            assert (failure := _calls(turn)[-1].failure) and failure.outcome_unknown, turn
            await until(lambda: self._times(case, "cancelled"))
            cancelled.append(self._times(case, "cancelled")[0] - asked)
            return answered - asked

        seconds = await self._trials(trial)
        measured = f"result after {_spread(seconds)}; the action cancelled after {_spread(cancelled)}"
        return max(seconds + cancelled) < STOP_SECONDS, measured

    async def background(self) -> tuple[bool, str]:
        """The only worker is killed ten seconds into a repeatable action and a write."""
        talks = asyncio.gather(*map(self._talk_through, ("export", "archive")))
        await asyncio.sleep(10)
        self.cluster.replace_all(list(self.cluster.workers), signal.SIGKILL)
        met, measured = zip(*await talks, strict=True)
        return all(met), "; ".join(measured)

    async def inbox(self) -> tuple[bool, str]:
        """One conversation in ten is escalated. The worker is gone before anything is timed."""
        numbers = iter(range(self.conversations))

        async def start_some() -> None:
            for number in numbers:
                conversation = ConversationClient(self.cluster.client, next(_cases), agent="office")
                await (conversation.open() if number % 10 else conversation.take_over())

        await asyncio.gather(*(start_some() for _ in range(16)))
        url = await self.cluster.start_server()
        self.cluster.stop(self.cluster.workers[0], signal.SIGKILL)
        async with httpx2.AsyncClient(base_url=f"{url}/v1", trust_env=False, timeout=60) as http:

            async def rows(query: str, *, every_page: bool = False) -> list[Json]:
                pages = [(await http.get(f"/conversations?{query}")).raise_for_status().json()]
                while every_page and (token := pages[-1]["next_page"]):
                    pages.append((await http.get(f"/conversations?{query}&page={token}")).raise_for_status().json())
                return [row for page in pages for row in page["conversations"]]

            waiting, escalated = "status=escalated&status=confirming", len(range(0, self.conversations, 10))
            while len(await rows(waiting, every_page=True)) < escalated:  # noqa: ASYNC110 - the store lags
                await asyncio.sleep(0.5)
            listed = await rows("limit=200", every_page=True)
            assert len({row["id"] for row in listed}) == len(listed) >= self.conversations
            assert sum(bool(row["waiting_since"]) for row in listed) == escalated
            pages = {query: await _timed(lambda q=query: rows(q)) for query in ("", waiting, "agent=none", "limit=200")}
            whole = await _timed(lambda: rows("limit=200", every_page=True))
        measured = [f"?{query} {_spread(seconds)}" for query, seconds in pages.items()]
        met = max(map(max, pages.values())) < PAGE_SECONDS
        return met, "; ".join([*measured, f"all {len(listed)} in pages of 200 {_spread(whole)}"])

    async def _trials(self, trial: Callable[[], Awaitable[float]]) -> list[float]:
        """They begin a second apart."""

        async def later(seconds: int) -> float:
            await asyncio.sleep(seconds)
            return await trial()

        return await asyncio.gather(*map(later, range(self.trials)))

    async def _stop_thinking(self, agent: str) -> float:
        case = next(_cases)
        asked, answered, _ = await self._stop(agent, "think", case, lambda: case in self.model.thinking)
        return answered - asked

    async def _stop(
        self, agent: str, verb: str, case: str, begun: Callable[[], object]
    ) -> tuple[float, float, TurnResult]:
        """When the stop was sent, when the message's sender had its result, and that. The next message must work."""
        conversation = ConversationClient(self.cluster.client, case, agent=agent)
        sending = asyncio.create_task(conversation.send(f"{verb} {case}"))
        await until(begun)
        await asyncio.sleep(self.draw.uniform(0, 8))  # anywhere between two heartbeats
        asked, stopping = time.monotonic(), asyncio.create_task(conversation.stop())
        turn, answered = await sending, time.monotonic()
        await stopping
        assert turn.stopped and (await conversation.send("Hello")).reply == "Right.", turn
        return asked, answered, turn

    async def _talk_through(self, tool: str) -> tuple[bool, str]:
        """A message each second, until ten after the agent has told of the action."""
        conversation = ConversationClient(self.cluster.client, case := next(_cases), agent="office")
        began, waits, after = time.monotonic(), [], 0
        await conversation.send(f"{tool} {case}")
        while after < 10:
            await asyncio.sleep(1)
            sent = time.monotonic()
            assert (await conversation.send("Hello")).reply == "Right."
            waits.append(time.monotonic() - sent)
            after += not (await conversation.state()).background
        own = [turn for turn in (await conversation.transcript()).turns if turn.origin == "background"]
        outcomes = ["unknown" if each.failure else "done" for turn in own for each in _calls(turn)]
        runs = (await self.cluster.client.count_workflows(f"WorkflowId = '{case}'")).count
        starts, ends = len(self._times(case, "began")), len(self._times(case, "ended"))
        wanted = (["done"], 2, 1) if tool == "export" else (["unknown"], 1, 0)
        measured = (
            f"{tool}: began {starts} and ended {ends} times, announced as {outcomes} in turn {own[0].number};"
            f" {len(waits)} messages in {runs} runs and {time.monotonic() - began:.0f} s, answered in {_spread(waits)}"
        )
        return (outcomes, starts, ends) == wanted and own[0].reply == "Right." and runs > 1, measured

    def _times(self, case: str, event: str) -> list[float]:
        lines = map(str.split, (self.cluster.folder / "events").read_text().splitlines())
        return [float(words[2]) for words in lines if words[:2] == [case, event]]


def _calls(turn: TurnResult) -> list[Ran]:
    return [entry for entry in turn.trace if isinstance(entry, Ran)]


async def _timed(request: Callable[[], Awaitable[object]], times: int = 20) -> list[float]:
    seconds = []
    for _ in range(times):
        began = time.monotonic()
        await request()
        seconds.append(time.monotonic() - began)
    return seconds


def _spread(seconds: Iterable[float]) -> str:
    ordered = sorted(seconds)
    return f"{statistics.median(ordered):.3f} s (median; {ordered[-1]:.3f} at most)"


async def measure(options: argparse.Namespace, folder: Path) -> bool:
    names, answers = sorted(options.scenarios, key=names_of(Scenarios).index), Model()
    (folder / "events").touch()
    with ScriptedModel(answers) as model:
        environment = model.environment | {"TURNSTEP_CONFIG": str(CONFIG), "TURNSTEP_SEARCH_ATTRIBUTES": "true"}
        async with open_cluster(folder, environment, workers=1) as cluster:
            keywords = dict.fromkeys(SEARCH_ATTRIBUTES, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
            request = AddSearchAttributesRequest(namespace="default", search_attributes=keywords)
            await cluster.client.operator_service.add_search_attributes(request)
            scenarios = Scenarios(cluster, answers, options.trials, options.conversations)
            return await run_each(scenarios, names, cluster, PATIENCE)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.people", description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=20, help="how many stops of each kind")
    parser.add_argument("--conversations", type=int, default=2000, help="how many the inbox holds")
    run_command(parser, Scenarios, measure)


if __name__ == "__main__":
    main()
