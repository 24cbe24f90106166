"""One conversation, driven by a seeded mix of messages, answers, variable writes and restarts, and then judged.

It uses nothing that the first release lacks, so that it can be played against that release's worker too.
"""

import asyncio
import itertools
import json
import random
import signal
import threading
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.update.v1 import UpdateRef
from temporalio.api.workflowservice.v1 import PollWorkflowExecutionUpdateRequest
from temporalio.client import Client, WorkflowUpdateFailedError
from temporalio.service import RPCError

from tests.hosting import Host
from tests.polling import until
from tests.worker_process import worker_process
from turnstep.testing import ScriptedModel, call, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient, ConversationError

SCRIPT = """
config:
  developer_name: "bank"
variables:
  verified: mutable boolean = True
  account: mutable string = "a0"
start_agent desk:
  description: "Refunds"
  actions:
    refund:
      target: "flow://refund"
      require_user_confirmation: True
      inputs:
        amount: integer
        account: string
  reasoning:
    actions:
      refund: @actions.refund
        available when @variables.verified
        with account = @variables.account
"""
ACTIONS = '''
import json
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from turnstep.steps import action


@action
def refund(amount: Annotated[int, AfterValidator(lambda cents: cents + cents % 2)], account: str) -> str:
    """Refund an even amount."""
    with Path("ledger").open("a") as ledger:
        print(json.dumps({"amount": amount, "account": account}), file=ledger)
    return "Refunded."
'''
CONFIG = """
agents = ["bank.agent"]
modules = { bank = "bank_actions" }
[agent.bank]
cache_variants = 0
max_turns_per_run = 3
"""
PATIENCE = 120
STEPS = {"ask": 10, "yes": 2, "no": 1, "talk": 1, "early_yes": 4, "stale_yes": 2, "again": 1, "write": 3, "restart": 1}


@dataclass
class Yes:
    sent: float
    names: str | None


class Teller:
    """Calls for whatever refund it is asked for. Each has a ten of its own, by which it is known later."""

    def __init__(self):
        self.free, self.thinking, self.chosen = threading.Event(), threading.Event(), {}
        self.free.set()

    def __call__(self, request):
        last = request["messages"][-1]
        if last["content"] == "Take your time":
            time.sleep(0.4)
        if last["content"] == "person":
            return call("person")
        if last["role"] != "user" or not last["content"].startswith(("refund", "later")):
            return say("Right.")
        tool, amount = last["content"].split()[0], int(last["content"].split()[1])
        self.thinking.set()
        self.free.wait(60)
        self.chosen.setdefault(amount // 10, time.monotonic())
        return call(tool, amount=amount) if request.get("tools") else say("Not now.")


class Interleaving:
    script, actions, config, steps = SCRIPT, ACTIONS, CONFIG, STEPS

    def __init__(self, client, queue, folder, seed, start_worker, teller):
        self.client, self.queue, self.folder, self.random = client, queue, folder, random.Random(seed)
        self.start_worker, self.teller, self.worker = start_worker, teller, None
        self.chat = ConversationClient(client, queue, agent="bank", task_queue=queue)
        self.numbers, self.yeses, self.questions, self.taken = itertools.count(1), {}, [], Counter()
        self.waiting, self.verified, self.honest, self.in_doubt = None, True, [], []

    async def play(self, steps):
        self.worker = await self.start_worker()
        await self.chat.open()
        # Each kind of step is taken once, whatever the seed.
        names = [*self.steps, *self.random.choices(list(self.steps), list(self.steps.values()), k=steps)]
        for name in self.random.sample(names, len(names)):
            await self.take(name)
            if self.random.random() < 0.5 and self.waiting:
                await self.take("yes")

    async def take(self, name):
        self.taken[name] += 1
        async with asyncio.timeout(PATIENCE):  # Every request is answered.
            await getattr(self, name)()
        await self.look()

    async def look(self):
        self.waiting = (await self.chat.state()).confirmation
        self.questions += [self.waiting.id] if self.waiting else []

    async def ask(self):
        await self.chat.send(f"refund {next(self.numbers) * 10 + self.random.choice([0, 0, 1])}")

    async def yes(self):
        ways = ["plain", "polite", "new client", "bare", *(["named", "by id"] if self.waiting else [])]
        if self.waiting and self.verified:
            self.honest.append(self.waiting.parameters)
        await self.say_yes(self.random.choice(ways), self.waiting and self.waiting.id)

    async def no(self):
        await self.chat.send("No")

    async def talk(self):
        await self.chat.send(self.random.choice(["Hello", "Yes, but less", "yes?"]))

    async def early_yes(self):
        """A yes leaves while the model is still choosing, at times behind a message that fills the run."""
        await self.talk()
        self.teller.free.clear()
        self.teller.thinking.clear()
        sending = []
        if self.taken["early_yes"] % 2:
            while await self.turns_in_this_run() != 2:
                await self.chat.send("Hello")
            sending.append(asyncio.create_task(self.chat.send("Take your time")))
            await asyncio.sleep(0.1)
        sending.append(asyncio.create_task(self.ask()))
        await until(self.teller.thinking.is_set)
        sending.append(await self.post_yes(["named", "plain", "bare"][self.taken["early_yes"] % 3]))
        self.teller.free.set()
        await asyncio.gather(*sending)

    async def stale_yes(self):
        """The yes for an earlier question is tried again while a later one waits."""
        await self.ask()
        earlier = self.random.choice(self.questions or [""])
        await self.say_yes(self.random.choice(["named", "by id"]) if earlier else "named", earlier)

    async def again(self):
        for message_id in [each for each in self.yeses if each.startswith("m")][-1:]:
            if not self.yeses[message_id].names and (await self.arrived(message_id)):
                await self.chat.send("yes", message_id=message_id)

    async def write(self):
        values = self.random.choice([{"account": f"a{next(self.numbers)}"}, {"verified": not self.verified}])
        if values == {"verified": False} and not self.waiting:
            await self.ask()
        self.verified = (await self.chat.set_variables(values)).variables["verified"]
        if not self.verified:
            await self.yes()
            self.verified = (await self.chat.set_variables({"verified": True})).variables["verified"]

    async def restart(self):
        """With no worker running, a request for a refund and a yes may both be left waiting."""
        self.worker.process.send_signal(signal.SIGTERM)
        await self.worker.exit_status()
        sending = []
        if not self.waiting and self.random.random() < 0.7:
            sending.append(asyncio.create_task(self.ask()))
            await asyncio.sleep(0.1)
            sending.append(await self.post_yes(self.random.choice(["plain", "bare"])))
        self.worker = await self.start_worker()
        await asyncio.gather(*sending)

    async def post_yes(self, way):
        """Send a yes, and return once it has left. Another client's has left only when Temporal holds it."""
        sending = asyncio.create_task(self.say_yes(way, ""))
        await asyncio.sleep(0.1)
        while way == "bare" and not (sending.done() or await self.arrived(list(self.yeses)[-1])):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        return sending

    async def say_yes(self, way, question):
        message_id = f"yes-{question}" if way == "by id" else f"m{next(self.numbers)}"
        self.yeses.setdefault(message_id, Yes(time.monotonic(), question if way in ("named", "by id") else None))
        if way == "bare":
            with suppress(WorkflowUpdateFailedError):  # The run was full, and this client does not try again.
                await self.client.get_workflow_handle(self.queue).execute_update("send", {"text": "yes"}, id=message_id)
        elif way == "by id":
            with suppress(ConversationError):
                await self.chat.confirm(question)
        else:
            chat = ConversationClient(self.client, self.queue) if way == "new client" else self.chat
            text = "Yes, please!" if way == "polite" else "yes"
            await chat.send(text, message_id=message_id, answers=self.yeses[message_id].names)

    async def turns_in_this_run(self):
        started = await anext(self.client.get_workflow_handle(self.queue).fetch_history_events())
        carried = json.loads(started.workflow_execution_started_event_attributes.input.payloads[0].data)["continuation"]
        return (await self.chat.state()).turns - (carried["memory"]["turns"] if carried else 0)

    async def arrived(self, message_id):
        update = UpdateRef(workflow_execution=WorkflowExecution(workflow_id=self.queue), update_id=message_id)
        try:
            request = PollWorkflowExecutionUpdateRequest(namespace=self.client.namespace, update_ref=update)
            return bool(await self.client.workflow_service.poll_workflow_execution_update(request))
        except RPCError:
            return False

    async def faults(self, ledger):
        """How the runs in the action's own ledger break the rule: one yes each, after its question, for its inputs."""
        turns, found = (await self.chat.transcript()).turns, Counter()
        answered = {
            asked.confirmation.parameters["amount"] // 10: (asked.confirmation, answer)
            for asked, answer in itertools.pairwise(turns)
            if asked.confirmation
        }
        for ten, times in Counter(run["amount"] // 10 for run in ledger).items():
            question, answer = answered.get(ten, (None, None))
            yes = answer and self.yeses.get(answer.message_id)
            broken = {"ran twice": times > 1, "no yes": not yes}
            if yes:
                broken["yes before its question"] = yes.sent < self.teller.chosen[ten]
                broken["yes for another question"] = yes.names not in (None, question.id)
                broken["other inputs"] = question.parameters not in ledger
                broken["gate closed"] = not answer.variables["verified"]
            found.update(fault for fault, holds in broken.items() if holds)
        return found


@dataclass
class Played:
    faults: Counter
    ledger: list
    """The runs, less those whose yes raced with a stop."""
    honest: list
    """The calls that got a yes in good time, with their gate open."""
    taken: Counter
    runs: list


@asynccontextmanager
async def _workers(folder, environment, python):
    async with AsyncExitStack() as stack:

        async def start():
            worker = await stack.enter_async_context(worker_process(folder, environment, python=python))
            await worker.logged("Ready")
            return worker

        yield start


async def play(address, queue, folder, *, seed, lean, steps, python=None, rules=Interleaving):
    (folder / "bank.agent").write_text(rules.script)
    (folder / "bank_actions.py").write_text(rules.actions)
    (folder / "turnstep.toml").write_text(rules.config + "lean = true" * lean)
    (folder / "ledger").touch()
    client = await Client.connect(address, plugins=[TurnstepPlugin()])
    with ScriptedModel(teller := Teller(), strict=False) as model:
        environment = model.environment | {"TEMPORAL_ADDRESS": address, "TURNSTEP_TASK_QUEUE": queue}
        async with _workers(folder, environment, python) as start_worker:
            game = rules(client, queue, folder, seed, start_worker, teller)
            await game.play(steps)
            ledger = [json.loads(line) for line in (folder / "ledger").read_text().splitlines()]
            faults = await game.faults(ledger)
    runs = await Host(client, queue, "bank", model).runs(game.chat)
    return Played(faults, [run for run in ledger if run not in game.in_doubt], game.honest, game.taken, runs)
