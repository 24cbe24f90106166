"""An agent that does whatever its customer's message spells out, at any size, and the measures of its history."""

import asyncio
import re
from collections import Counter

from temporalio.api.enums.v1 import EventType, WorkflowTaskFailedCause

from tests.hosting import hosting
from tests.scripting import loaded
from turnstep.schemas import Config, PythonBinding
from turnstep.schemas.limits import KIB, RESULT_BYTES
from turnstep.steps import ActionFailed
from turnstep.testing import call, delayed, raw, say

SCRIPT = """
config:
  developer_name: "depot"
variables:
  text: mutable string = ""
  data: mutable object = None
  growing: mutable boolean = False
start_agent desk:
  description: "The desk"
  actions:
    fetch:
      target: "flow://fetch"
      inputs:
        size: integer
    store:
      target: "flow://store"
      inputs:
        first: string
        second: string
        third: string
        data: object
        fails: boolean
    pay:
      target: "flow://pay"
      inputs:
        note: string
    wire:
      target: "flow://wire"
      inputs:
        note: string
    ship:
      target: "flow://ship"
      inputs:
        note: string
        number: integer
  before_reasoning:
    if @variables.growing:
      set @variables.data = [[@variables.data]]
  reasoning:
    actions:
      fetch: @actions.fetch
      store: @actions.store
        with first = @variables.text
        with second = @variables.text
        with third = @variables.text
        with data = [[@variables.data]]
        with fails = ...
      pay: @actions.pay
      wire: @actions.wire
      ship: @actions.ship
      person: @utils.escalate
      bye: @utils.end_session
"""
LARGE = "x" * 500 * KIB


async def fetch(size: int) -> str:
    return "f" * size


async def store(first: str, second: str, third: str, fails: bool, data: object = None, shelf: int = 1) -> str:
    if fails:
        raise ActionFailed("retry_later", "The shelf is in use.", retry_after=0)
    return "Stored."


async def pay(note: str = "") -> str:
    return "Paid."


async def ship(note: str, number: int) -> str:
    """A long note gets the largest result."""
    await asyncio.sleep(1)
    return "s" * min(8 * len(note), RESULT_BYTES - 4)


async def page(text: str) -> None:
    await asyncio.sleep(0.3)


def answer(request):
    """Do as the newest message says, in words such as `fetch 1000 3` for three calls that fetch 1,000 bytes."""
    messages = request["messages"]
    if "has just ended. Tell the user" in messages[0]["content"]:
        return say("It has ended.")
    start = max(index for index, message in enumerate(messages) if message["role"] == "user")
    verb, size, times = re.match(r"(\w*) ?(\d*) ?(\d*)", messages[start]["content"]).groups()
    size, made = int(size or 1), sum(message["role"] == "tool" for message in messages[start:])
    if made >= int(times or 1):
        return say("Done.")
    return {
        "say": say("s" * size),
        "wait": delayed(size / 10, say("Done.")),
        "fail": raw(401, {}),
        "fetch": call("fetch", size=size),
        "store": call("store", fails=False),
        "stall": call("store", fails=True),
        "pay": call("pay", note="n" * size),
        "wire": call("wire", note="n" * size),
        "ship": call("ship", note="n" * size, number=made),
        "person": call("person"),
        "bye": call("bye"),
    }.get(verb, say("Hello."))


def depot(address, queue, *, attempts=2, **settings):
    bindings = {
        "fetch": PythonBinding(function=fetch, read_only=True),
        "store": PythonBinding(function=store, repeatable=True, attempts=attempts),
        "pay": PythonBinding(function=pay, confirm=True),
        "wire": PythonBinding(function=pay, confirm=True, approver="staff"),
        "ship": PythonBinding(function=ship, background=True, repeatable=True),
        "page": PythonBinding(function=page),
    }
    return hosting(address, queue, loaded(SCRIPT), answer, config=Config(bindings=bindings), **settings)


def nested(depth):
    return [nested(depth - 1)] if depth else 1


def run_bytes(history):
    return sum(event.ByteSize() for event in history.events)


def task_bytes(history):
    """The most that one workflow task sent, of what history keeps."""
    sent, task = Counter({0: 0}), None
    for event in history.events:
        attributes = getattr(event, event.WhichOneof("attributes"))
        if event.HasField("workflow_task_completed_event_attributes"):
            task = event.event_id
        elif hasattr(attributes, "workflow_task_completed_event_id") or "_UPDATE_" in EventType.Name(event.event_type):
            sent[task] += event.ByteSize()
    return max(sent.values())


def mishaps(history):
    """What went wrong in a run. A task that is told to take in a newer event first has not."""
    passing = (0, WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND)
    failed = (event.workflow_task_failed_event_attributes for event in history.events)
    found = [f"{WorkflowTaskFailedCause.Name(t.cause)}: {t.failure.message}" for t in failed if t.cause not in passing]
    last = EventType.Name(history.events[-1].event_type)
    return found + [last] * bool(re.search("EXECUTION_(TERMINATED|FAILED|TIMED_OUT)", last))
