"""A rolling deployment from the first release to this checkout. `make rolling` installs that release and runs it."""

import asyncio
import signal
import threading
from collections import Counter
from contextlib import AsyncExitStack

from temporalio.client import Client

from tests.polling import until
from tests.worker_process import worker_process
from turnstep.testing import ScriptedModel, call, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient
from turnstep.workflows.conversation.transcript import histories

SCRIPT = """
config:
    developer_name: "NAME"
variables:
    city: mutable string
start_agent desk:
    description: "Accounts"
    actions:
        note:
            target: "flow://note"
            inputs:
                reference: string
        pay:
            target: "flow://note"
            require_user_confirmation: True
            inputs:
                reference: string
        lose:
            target: "flow://lose"
            inputs:
                reference: string
    reasoning:
        actions:
            note: @actions.note
            pay: @actions.pay
            lose: @actions.lose
            move: @utils.transition to @subagent.moving
            person: @utils.escalate
            bye: @utils.end_session
subagent moving:
    description: "Takes a new address"
    reasoning:
        instructions: ->
            collect @variables.city
                message: "Which city?"
"""

ACTIONS = '''
import asyncio
from pathlib import Path

from turnstep.steps import ActionFailed, action


@action(timeout=150)
async def note(reference: str) -> str:
    """Write the reference in the ledger. One that starts with "held" then waits for the file `go`."""
    with Path("ledger").open("a") as ledger:
        print(reference, file=ledger)
    while reference.startswith("held") and not Path("go").exists():
        await asyncio.sleep(0.02)
    return "Noted."


@action
async def lose(reference: str) -> str:
    """Take effect, and lose the answer."""
    await note(reference)
    raise ActionFailed("escalate", "No answer.", outcome_unknown=True)
'''

AGENTS = ["full", "lean"]
CONFIG = """
agents = ["full.agent", "lean.agent"]
modules = { bank = "bank_actions" }
agent.full = { cache_variants = 0, max_turns_per_run = 2 }
agent.lean = { cache_variants = 0, max_turns_per_run = 2, lean = true }
"""


class Teller:
    """Reads a message as `TOOL REFERENCE`. A reference that starts with "slow" waits for `go`."""

    def __init__(self):
        self.go, self.waiting = threading.Event(), set()

    def __call__(self, request):
        last, tools = request["messages"][-1], [tool["function"]["name"] for tool in request["tools"]]
        tool, _, reference = last["content"].partition(" ")
        if last["role"] == "user" and tool == "city":
            return call("capture_moving_fields", city=reference)
        if last["role"] != "user" or tool not in tools:
            return say("Done.")
        if reference.startswith("slow"):
            self.waiting.add(reference)
            self.go.wait(150)
        return call(tool, reference=reference) if reference else call(tool)


class Customer:
    """One conversation, with every result that it was given and every action that it should have caused."""

    def __init__(self, client, queue, agent, name):
        self.name = f"{name}-{agent}"
        self.chat = ConversationClient(client, f"{queue}-{self.name}", agent=agent, task_queue=queue)
        self.results, self.effects = [], []

    def reference(self, *, runs=True):
        reference = f"{self.name}-{len(self.results)}-{len(self.effects)}"
        self.effects += [reference] * runs
        return reference

    async def got(self, result, status="open"):
        self.results.append(turn := await result)
        assert (turn.status, turn.error) == (status, None), self.name
        return turn

    async def send(self, text, status="open"):
        return await self.got(self.chat.send(text), status)


# Each conversation is brought to its state on the old workers, yields, and is finished on the new.


async def idle(customer):
    for _ in range(5):  # across continue-as-new
        await customer.send(f"note {customer.reference()}")
    yield
    await customer.send(f"note {customer.reference()}")


async def approved_in_words(customer):
    await customer.send(f"pay {customer.reference()}", "confirming")
    yield
    await customer.send("Yes")


async def approved_by_id(customer):
    asked = await customer.send(f"pay {customer.reference()}", "confirming")
    before = await customer.chat._standing()  # The old workers lack its query.
    yield
    assert (await customer.chat._standing()).state.confirmation.id == before.state.confirmation.id
    answered = await customer.got(customer.chat.confirm(asked.confirmation.id))
    assert await customer.chat.confirm(asked.confirmation.id) == answered


async def declined(customer):
    await customer.send(f"pay {customer.reference(runs=False)}", "confirming")
    yield
    await customer.send("No")


async def collecting(customer):
    await customer.send("move")
    yield
    assert (await customer.send("city Oslo")).variables == {"city": "Oslo"}


async def unsettled(customer):
    await customer.send(f"lose {customer.reference()}")
    yield
    assert "lose" in (await customer.send("Hello")).trace[-1].withheld


async def escalated(customer):
    await customer.send("person", "escalated")
    yield
    await customer.got(customer.chat.reply_as_person("Here."), "escalated")
    await customer.chat.hand_back()
    await customer.send(f"note {customer.reference()}")


async def ended(customer):
    await customer.send("bye", "ended")
    yield
    assert (await customer.chat.state()).status == "ended"


async def in_a_turn(customer):
    """The old workers are told to stop with this turn in an action or a selection, and another message queued."""
    pending = [await customer.chat.submit(f"note {customer.reference()}")]
    queued = asyncio.create_task(customer.chat.submit(f"note {customer.reference()}"))
    yield
    for each in [*pending, await queued]:
        await customer.got(each.result())


STATES = {each.__name__: each for each in (idle, approved_in_words, approved_by_id, declined, collecting, unsettled)}
STATES |= {"escalated": escalated, "ended": ended, "held": in_a_turn, "slow": in_a_turn}


async def busy(customer, stop):
    while not stop.is_set():
        await customer.send(f"note {customer.reference()}")
        await customer.send(f"pay {customer.reference()}", "confirming")
        await customer.send("Yes")


async def workers_of(client, customer):
    """The process ids that have done one of the conversation's workflow tasks or activities."""
    found = set()
    for run in await histories(client, customer.chat.id):
        for event in run.events:
            found |= {event.workflow_task_completed_event_attributes.identity.partition("@")[0]}
            found |= {event.activity_task_completed_event_attributes.identity.partition("@")[0]}
    return {int(each) for each in found if each}


async def test_every_message_gets_one_result_and_no_action_runs_twice(released, temporal, queue, tmp_path):
    for name in AGENTS:
        (tmp_path / f"{name}.agent").write_text(SCRIPT.replace("NAME", name))
    (tmp_path / "bank_actions.py").write_text(ACTIONS)
    (tmp_path / "turnstep.toml").write_text(CONFIG)
    (ledger := tmp_path / "ledger").touch()
    client = await Client.connect(temporal, plugins=[TurnstepPlugin()])
    plays = {
        (one := Customer(client, queue, agent, name)): play(one) for agent in AGENTS for name, play in STATES.items()
    }
    talkers = [Customer(client, queue, agent, f"busy{number}") for agent in AGENTS for number in range(2)]

    async with AsyncExitStack() as stack:
        # The first release's requests begin with the welcome.
        model = stack.enter_context(ScriptedModel(teller := Teller(), strict=False))
        stack.callback(teller.go.set)
        environment = model.environment | {"TEMPORAL_ADDRESS": temporal, "TURNSTEP_TASK_QUEUE": queue}

        async def start(**python):
            workers = [await stack.enter_async_context(worker_process(tmp_path, environment, **python)) for _ in "ab"]
            await asyncio.gather(*(worker.logged("Ready") for worker in workers))
            return workers

        old = await start(python=released)
        await asyncio.gather(*map(anext, plays.values()))
        await until(lambda: len(teller.waiting) == ledger.read_text().count("held") == len(AGENTS))

        new = await start()
        stop = asyncio.Event()
        talking = asyncio.gather(*(busy(talker, stop) for talker in talkers))
        await until(lambda: talking.done() or all(len(talker.results) >= 18 for talker in talkers))
        shared = [await workers_of(client, talker) for talker in talkers]

        for worker in old:
            worker.process.send_signal(signal.SIGTERM)
            await worker.logged("Draining")
        teller.go.set()
        (tmp_path / "go").touch()
        assert [await worker.exit_status() for worker in old] == [0, 0]

        await asyncio.gather(*(anext(play, None) for play in plays.values()))
        stop.set()
        await talking

    for release in (old, new):
        assert all(done & {worker.process.pid for worker in release} for done in shared)
    assert [entry for worker in [*old, *new] for entry in worker.log if entry["level"] == "error"] == []
    customers = [*plays, *talkers]
    assert Counter(ledger.read_text().split()) == Counter(effect for each in customers for effect in each.effects)
    for customer in customers:
        assert (await customer.chat.transcript()).turns == customer.results, customer.name
