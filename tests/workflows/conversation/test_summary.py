"""What leaves the window is kept in a summary, for which no reply waits."""

import json
import os
import re
import threading

import pytest

from tests.hosting import hosting
from tests.promises.test_stored import replay
from tests.steps.stepping import error
from turnstep.schemas import Action, Agent, Config, PythonBinding, Topic
from turnstep.testing import call, say
from turnstep.workflows.turn import summary

AGENT = Agent(name="desk", start="desk", topics=[Topic(name="desk", actions=[Action(name="pay")])])


class Model:
    """Its summary holds each `FACT-…` that it was given, and nothing else."""

    def __init__(self):
        self.turns, self.summaries, self.failures, self.may_write = [], [], 0, threading.Event()
        self.may_write.set()

    def __call__(self, request):
        text = json.dumps(request["messages"])
        if request["messages"][0]["content"] != summary.INSTRUCTIONS:
            self.turns.append(text)
            return say("Noted.")
        self.summaries.append(text)
        self.may_write.wait(60)
        if len(self.summaries) <= self.failures:
            return error(400)
        return say(" ".join(["Facts:", *dict.fromkeys(re.findall(r"FACT-\d+", text))]))


def entries(turns):
    return [entry for turn in turns for entry in turn.trace if entry.kind == "summarized"]


@pytest.mark.parametrize("settings", [{"max_history_events": 12}, {"max_history_tokens": 150, "lean": True}])
async def test_an_early_fact_outlasts_the_window_and_the_run_and_requests_stay_flat(temporal, queue, settings):
    count, model = int(os.environ.get("SUMMARY_TURNS", "20")), Model()
    async with hosting(temporal, queue, AGENT, model, summarize=True, max_turns_per_run=13, **settings) as host:
        chat = host.conversation()
        turns = [await chat.send("FACT-2" if number == 2 else f"turn {number:03}") for number in range(1, count + 1)]
        for run in await host.runs(chat):
            await replay(run)
    sizes = list(map(len, model.turns))
    print(f"{len(model.summaries)} summaries; requests of {min(sizes[15:])} to {max(sizes[15:])} characters")
    assert ("FACT-2" in model.turns[-1], "turn 003" in model.turns[-1]) == (True, False)
    assert max(sizes[15:]) - max(sizes[10:15]) < 50
    assert 0 < len(entries(turns)) <= len(model.summaries) < count / 2


async def test_no_reply_waits_and_nothing_is_lost_while_a_summary_hangs_or_fails(temporal, queue):
    model = Model()
    model.failures = 1
    model.may_write.clear()
    async with hosting(temporal, queue, AGENT, model, summarize=True, max_history_events=2) as host:
        turns = [await host.conversation(queue).send(f"FACT-{number}") for number in range(6)]
        assert (len(model.summaries), [turn.reply for turn in turns]) == (1, ["Noted."] * 6)
        model.may_write.set()
        while "Facts:" not in model.turns[-1]:
            turns.append(await host.conversation(queue).send("again"))
    assert "FACT-0 FACT-1 FACT-2 FACT-3 FACT-4 FACT-5" in model.turns[-1]
    assert "was refused" in entries(turns)[0].error


async def test_what_there_was_no_room_to_keep_is_named_in_the_trace(temporal, queue):
    model = Model()
    model.may_write.clear()
    async with hosting(temporal, queue, AGENT, model, summarize=True, max_history_events=2) as host:
        turns = [await host.conversation(queue).send("\x01" * 32_000) for _ in range(4)]
        model.may_write.set()
    assert "for want of room" in entries(turns)[0].error


async def test_a_summary_vouches_for_no_value(temporal, queue):
    async def pay(account: str) -> str:
        return "Paid."

    def answer(request):
        if request["messages"][0]["content"] == summary.INSTRUCTIONS:
            return say("The user wants to pay ACC666.")
        return call("pay", account="ACC666") if "ACC666" in str(request["messages"]) else say("Noted.")

    config = Config(bindings={"pay": PythonBinding(function=pay, guarded=True)})
    photo = {"url": "https://files.example/a.png", "media_type": "image/png"}
    async with hosting(temporal, queue, AGENT, answer, config=config, summarize=True, max_history_events=2) as host:
        await (chat := host.conversation()).send("", attachments=[photo])
        while not (turn := await chat.send("go on")).confirmation:
            assert not turn.actions
    assert turn.confirmation.parameters == {"account": "ACC666"}


async def test_a_small_context_gets_smaller_batches_and_loses_the_summary_last(temporal, queue):
    model = Model()

    def answer(request):
        return error(400, code="context_length_exceeded") if len(str(request["messages"])) > 4000 else model(request)

    async with hosting(temporal, queue, AGENT, answer, summarize=True, max_history_events=6) as host:
        await (chat := host.conversation()).send("FACT-1 " + "x" * 9000)
        while "Facts: FACT-1" not in str(model.turns):
            await chat.send("again")
        for _ in range(3):
            await chat.send("y" * 1500)
    assert ("Facts: FACT-1" in model.turns[-1], model.turns[-1].count("y" * 1500)) == (True, 2)
