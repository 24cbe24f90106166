"""Conversations driven by a seeded mix of all that the client offers, at sizes up to the limits, and then judged."""

import asyncio
import itertools
import json
import random
from collections import Counter
from contextlib import AsyncExitStack

from tests.limits.depot import depot, mishaps, nested, run_bytes, task_bytes
from tests.promises.test_stored import replay
from turnstep.schemas import AgentMessage, UserMessage, limits
from turnstep.schemas.background import RECORD_TURN
from turnstep.workflows import ConversationError

PATIENCE = 120
REQUESTS = {
    "send": 10,
    "submit": 4,
    "again": 1,
    "yes": 2,
    "confirm": 3,
    "reply_as_person": 1,
    "set_variables": 8,
    "hand_back": 4,
    "stop": 1.5,
    "take_over": 0.5,
    "announce": 2,
    "ship": 3,
    "upgrade": 1,
    "open": 1,
    "state": 1,
    "progress": 1,
    "transcript": 1,
}
STEPS = {"one": 12, "burst": 4, "burst_with_no_worker": 1, "restart_in_burst": 1, "restart": 1, "end_in_burst": 0.4}
VERBS = {"say": 3, "wait": 2, "fail": 1, "fetch": 3, "store": 2, "stall": 1, "pay": 3, "wire": 1, "person": 0.5}
# In JSON these take one, two, four and six bytes.
CHARACTERS = 'x"\N{PACKAGE}\x01'


class Stress:
    def __init__(self, address, queue, seed):
        self.address, self.queue, self.random = address, queue, random.Random(seed)
        self.numbers, self.workers = itertools.count(), AsyncExitStack()
        self.taken, self.largest = Counter(), Counter()

    async def play(self, steps):
        """Each kind of step and of request is taken once, whatever the seed."""
        self.requests = self.random.sample(list(REQUESTS), len(REQUESTS))
        async with self.workers:
            await self.start_worker()
            await self.begin()
            for name in self.random.sample([*STEPS, *self.draw(STEPS, steps)], len(STEPS) + steps):
                self.taken[name] += 1
                async with asyncio.timeout(PATIENCE):
                    await getattr(self, name)()
            async with asyncio.timeout(PATIENCE):
                while (await self.chat.state()).background:
                    await self.chat.stop() if (await self.chat.state()).confirmation else await asyncio.sleep(0.1)
            await self.finish()

    def draw(self, weights, count=1):
        return self.random.choices(list(weights), list(weights.values()), k=count)

    def size(self, limit):
        """Small, anything, at the limit, or just past it."""
        return self.random.choices([1, self.random.randint(1, limit), limit, limit + 1], [4, 3, 3, 1])[0]

    async def start_worker(self):
        """Each has other settings, which a conversation takes when it begins or is upgraded."""
        settings = {
            "lean": self.random.random() < 0.4,
            "max_turns_per_run": self.random.choice([1, 5, 1000]),
            "confirm_seconds": self.random.choice([1, 900, float("inf")]),
            "on_waiting": "page",
            "worker_settings": {"search_attributes": self.random.random() < 0.5},
        }
        self.host = await self.workers.enter_async_context(depot(self.address, self.queue, **settings))

    async def begin(self):
        history = [UserMessage(text=self.text("hello")), AgentMessage(text="a" * self.size(limits.WINDOW_BYTES))]
        variables = {"text": "v" * self.size(limits.VARIABLES_BYTES - 1000)}
        self.chat = self.host.conversation(history=history, variables=variables)
        self.turns, self.question, self.ending = {}, "none", False
        await self.chat.open()

    # Steps. Each request is drawn before any is sent, so that timing does not change what a seed means.

    async def one(self):
        await asyncio.gather(*self.sent(1))

    async def burst(self):
        await asyncio.gather(*self.sent(self.random.randint(2, 24)))

    async def burst_with_no_worker(self):
        await self.workers.aclose()
        requests = self.sent(self.random.randint(2, 14))
        await asyncio.sleep(0.5)
        await self.start_worker()
        await asyncio.gather(*requests)

    async def restart_in_burst(self):
        requests = self.sent(self.random.randint(2, 14))
        await asyncio.sleep(self.random.random())
        await self.restart()
        await asyncio.gather(*requests)

    async def restart(self):
        await self.workers.aclose()
        await self.start_worker()

    async def end_in_burst(self):
        requests = self.sent(self.random.randint(2, 14))
        await asyncio.sleep(self.random.random())
        await self.finish(requests)
        await self.begin()

    # Requests

    def sent(self, count):
        names = [self.requests.pop() if self.requests else name for name in self.draw(REQUESTS, count)]
        self.taken.update(names)
        return [asyncio.create_task(self.answered(getattr(self, name)())) for name in names]

    async def answered(self, request):
        try:
            result = await request
        except ConversationError as error:
            assert error.kind == "conflict" or "limit" in str(error) or (error.kind == "ended" and self.ending), error
            self.taken[f"refused as {error.kind}"] += 1
        else:
            if question := getattr(result, "confirmation", None):
                self.question = question.id
            if hasattr(result, "replies"):
                assert self.turns.setdefault(result.message_id, result) == result

    def text(self, start):
        return f"{start} ".ljust(self.size(limits.MESSAGE_CHARACTERS), self.random.choice(CHARACTERS))

    def message(self):
        [verb] = self.draw(VERBS)
        limit = {"wait": 5, "pay": limits.QUESTION_BYTES // 2 - 200, "wire": 1000}.get(verb, limits.RESULT_BYTES - 4)
        times = self.random.choice([1, 1, 2, 4]) if verb in ("fetch", "store") else 1
        return self.text(f"{verb} {self.size(limit)} {times}")

    def message_id(self):
        return f"m{next(self.numbers)}".ljust(self.size(limits.MESSAGE_ID_BYTES - 1), "-")

    def send(self):
        return self.chat.send(self.message(), message_id=self.message_id())

    def submit(self):
        async def result(submitting):
            return await (await submitting).result()

        return result(self.chat.submit(self.message(), message_id=self.message_id()))

    def again(self):
        sent = [each for each, turn in self.turns.items() if turn.message]
        return self.chat.send("hello", message_id=sent[-1] if sent else None)

    def yes(self):
        return self.chat.send(self.random.choice(["yes", "no"]), answers=self.question)

    def confirm(self):
        return self.chat.confirm(self.question, approved=self.random.random() < 0.7, actor="a" * self.size(199))

    def reply_as_person(self):
        return self.chat.reply_as_person(self.text("hello"), message_id=self.message_id())

    def announce(self):
        return self.chat.announce(self.text("hello"), message_id=self.message_id(), actor="a" * self.size(199))

    def ship(self):
        """Background actions, at times more or larger ones than there is room for."""
        size, times = self.size(limits.BACKGROUND_BYTES // 2 - 600), self.random.choice([1, 2, 4, 12])
        return self.chat.send(self.text(f"ship {size} {times}"), message_id=self.message_id())

    def set_variables(self):
        choices = [
            {"text": "v" * self.size(limits.VARIABLES_BYTES - 1000)},
            {"text": "v" * self.size(limits.VARIABLES_BYTES - len('{"text":""}'))},
            {"data": nested(self.size(limits.VALUE_NESTING))},
            {"growing": self.random.random() < 0.3},
        ]
        return self.chat.set_variables(self.random.choice(choices))

    def transcript(self):
        return self.chat.transcript(last=3)

    def __getattr__(self, name):
        return getattr(self.chat, name) if name in REQUESTS else object.__getattribute__(self, name)

    # The judge

    async def finish(self, requests=()):
        self.ending = True
        await self.chat.end()
        await asyncio.gather(*requests)
        runs, turns = await self.host.runs(self.chat), (await self.chat.transcript()).turns
        assert not (found := [mishap for run in runs for mishap in mishaps(run)]), found
        accepted, completed = Counter(), Counter()
        for event in (event for run in runs for event in run.events):
            accepted[event.workflow_execution_update_accepted_event_attributes.protocol_instance_id] += 1
            completed[event.workflow_execution_update_completed_event_attributes.meta.update_id] += 1
        del accepted[""], completed[""]
        assert accepted == completed == Counter(set(accepted))
        assert [turn.number for turn in turns] == list(range(1, len(turns) + 1))
        assert {turn.message_id: turn for turn in turns if turn.origin != "background"} == self.turns
        await self.judge_the_background(runs, turns)
        assert [turn.error for turn in turns if any(entry.kind == "crashed" for entry in turn.trace)] == []
        for run in runs:
            await replay(run)
        self.taken.update(f"ran {use.name}" for turn in turns for use in turn.actions)
        self.taken.update(f"left {turn.status}" for turn in turns)
        self.taken.update("stopped turns" for turn in turns if turn.stopped)
        self.taken.update(conversations=1, runs=len(runs), accepted=len(accepted), turns=len(turns))
        self.largest |= Counter(task=max(map(task_bytes, runs)), run=max(map(run_bytes, runs)))

    async def judge_the_background(self, runs, turns):
        """Each action that started has one turn, unless the conversation ended first. Each wait calls staff once."""
        running, started, pages = set(), Counter(), 0
        for event in (event for run in runs for event in run.events):
            child = event.start_child_workflow_execution_initiated_event_attributes
            activity = event.activity_task_scheduled_event_attributes
            pages += child.workflow_id.startswith("page-")
            if child.workflow_id.startswith("ship-"):
                started[job := child.workflow_id.removeprefix("ship-")] += 1
                running.add(job)
                self.largest |= Counter(background=len(running))
            elif activity.activity_type.name == RECORD_TURN:
                running.remove(json.loads(activity.input.payloads[0].data)["message_id"].removeprefix("background-"))
        assert self.largest["background"] <= limits.BACKGROUND_ACTIONS
        assert running == {job.id for job in (await self.chat.state()).background}
        assert sum(turn.origin == "background" for turn in turns) == started.total() - len(running)
        asked = {turn.confirmation.id for turn in turns if turn.confirmation and turn.confirmation.approver == "staff"}
        assert pages == len(asked) + sum(use.name == "person" for turn in turns for use in turn.actions)
        self.taken.update(background=started.total(), pages=pages)
