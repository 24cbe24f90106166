"""Consent across the first release and this checkout. `make rolling` runs it."""

import asyncio
import signal

import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.client import Client

from tests.consent.interleaving import ACTIONS, CONFIG, SCRIPT, play
from tests.hosting import Host
from tests.polling import until
from tests.promises.test_stored import replay
from tests.worker_process import worker_process
from turnstep.testing import ScriptedModel, call, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient

BINDING = '[bindings.refund]\nkind = "python"\nfunction = "bank_actions:refund"\n'
UNCONFIRMED = SCRIPT.replace("      require_user_confirmation: True\n", "")


def teller(request):
    last = request["messages"][-1]
    wanted = last["role"] == "user" and last["content"].startswith("refund")
    return call("refund", amount=int(last["content"].split()[1])) if wanted else say("Right.")


def project(folder, script, more=""):
    folder.mkdir()
    (folder / "bank.agent").write_text(script)
    (folder / "bank_actions.py").write_text(ACTIONS)
    (folder / "turnstep.toml").write_text(CONFIG.replace("= 3", "= 200") + more)
    (folder / "ledger").touch()
    return folder


def runs_in(folder):
    return len((folder / "ledger").read_text().splitlines())


@pytest.fixture
async def bank(temporal, queue):
    client = await Client.connect(temporal, plugins=[TurnstepPlugin()])
    with ScriptedModel(teller, strict=False) as model:
        host = Host(client, queue, "bank", model)
        host.environment = model.environment | {"TEMPORAL_ADDRESS": temporal, "TURNSTEP_TASK_QUEUE": queue}
        yield host


async def stop(worker):
    worker.process.send_signal(signal.SIGTERM)
    await worker.exit_status()


@pytest.mark.parametrize("lean", [False, True])
async def test_the_first_release_fails_the_test_of_interleavings(released, temporal, queue, tmp_path, lean):
    played = await play(temporal, queue, tmp_path, seed=0, lean=lean, steps=35, python=released)
    print(f"{len(played.ledger)} refunds: {dict(played.faults)}")
    assert {"yes before its question", "yes for another question", "gate closed"} <= set(played.faults)
    for history in played.runs:  # What it did wrong, it did, so that must replay too.
        await replay(history)


async def test_a_run_of_the_first_release_takes_on_todays_rules_at_its_next_step(released, bank, tmp_path):
    folder, chat = project(tmp_path / "bank", SCRIPT), bank.conversation()
    async with worker_process(folder, bank.environment, python=released) as old:
        await chat.send("refund 10")
        await chat.set_variables({"verified": False})
        await chat.send("yes")
        await chat.set_variables({"verified": True})
        await chat.send("refund 20")
        await stop(old)
    assert runs_in(folder) == 1
    async with worker_process(folder, bank.environment):
        await chat.set_variables({"verified": False})
        [entry] = [each for each in (await chat.send("yes")).trace if each.kind == "ran"]
        assert (entry.consent.outcome, runs_in(folder)) == ("withdrawn", 1)
        await chat.set_variables({"verified": True})
        await chat.send("refund 30")
        await chat.send("Yes, please")
    [history] = await bank.runs(chat)
    await replay(history)
    assert runs_in(folder) == 2


@pytest.mark.parametrize(
    "rule", [BINDING + 'confirm = "@inputs.amount > 5"', BINDING + "guarded = true", 'yes_words = ["ja"]']
)
async def test_the_first_release_takes_neither_the_configuration_nor_the_conversation(released, bank, tmp_path, rule):
    ruled, plain = project(tmp_path / "new", UNCONFIRMED, rule), project(tmp_path / "old", UNCONFIRMED)
    async with worker_process(ruled, bank.environment, python=released) as old:
        assert await old.exit_status() == 1
    chat = bank.conversation()
    async with worker_process(ruled, bank.environment) as new:
        await chat.open()
        await stop(new)

    async with worker_process(plain, bank.environment, python=released) as old:
        sending = asyncio.create_task(chat.send("refund 10"))
        await until(lambda: any("format" in line for line in old.lines))
        await stop(old)
    assert (bank.model.requests, runs_in(plain), sending.done()) == ([], 0, False)
    async with worker_process(ruled, bank.environment):
        assert (await sending).error is None


async def test_side_by_side_the_first_release_runs_no_call_that_is_under_a_rule(released, bank, tmp_path):
    ruled = project(tmp_path / "new", UNCONFIRMED, BINDING + 'confirm = "@inputs.amount > 100"')
    plain = project(tmp_path / "old", UNCONFIRMED, BINDING)
    chats = [bank.conversation() for _ in range(8)]
    async with worker_process(ruled, bank.environment):
        await asyncio.gather(*(chat.open() for chat in chats))
        async with worker_process(plain, bank.environment, python=released) as old:
            await old.logged("Ready")
            turns = await asyncio.gather(*(chat.send("refund 10") for chat in chats))
    assert ([turn.reply for turn in turns], runs_in(ruled), runs_in(plain)) == (["Right."] * 8, 8, 0)
    events = [event for chat in chats for history in await bank.runs(chat) for event in history.events]
    failed = [event for event in events if event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_FAILED]
    print(f"{len(failed)} attempts were declined")


async def test_a_client_of_the_first_release_reads_a_turn_with_a_consent(released, bank, temporal, tmp_path):
    program = f"""if True:
        import asyncio
        from temporalio.client import Client
        from turnstep.worker import TurnstepPlugin
        from turnstep.workflows import ConversationClient

        async def main():
            client = await Client.connect("{temporal}", plugins=[TurnstepPlugin()])
            chat = ConversationClient(client, "{bank.queue}", agent="bank", task_queue="{bank.queue}")
            await chat.send("refund 10")
            print((await chat.send("yes")).reply)

        asyncio.run(main())
    """
    folder = project(tmp_path / "bank", SCRIPT)
    async with (
        worker_process(folder, bank.environment),
        worker_process(folder, {}, ("-c", program), released) as customer,
    ):
        assert (await customer.exit_status(), customer.lines, runs_in(folder)) == (0, ["Right.\n"], 1)
    assert (await ConversationClient(bank.client, bank.queue).transcript()).turns[1].trace[0].consent.by == "user"


EMBEDDING = """
import asyncio, sys

from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import Worker

from turnstep.schemas import Selection
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import run_action

address, queue, role = sys.argv[1:]
PICK = Selection(module_id="m", action_id="refund", smart_chain_binding_name="refund")


@workflow.defn(sandboxed=False)
class Refunds:
    more = False

    @workflow.signal
    def go_on(self):
        self.more = True

    @workflow.run
    async def run(self):
        for amount in (10, 500):
            pick = PICK.model_copy(update={"parameters": {"amount": amount, "account": "a"}})
            text = (await run_action(pick, task_queue=queue)).text
            if not workflow.unsafe.is_replaying():
                print(text, flush=True)
            await workflow.wait_condition(lambda: self.more)


async def main():
    client = await Client.connect(address, plugins=[TurnstepPlugin()])
    async with Worker(client, task_queue=f"{queue}-own", workflows=[Refunds]):
        if role == "start":
            await client.start_workflow(Refunds.run, id=queue, task_queue=f"{queue}-own")
        else:
            await client.get_workflow_handle(queue).signal("go_on")
        await client.get_workflow_handle(queue).result()


asyncio.run(main())
"""


async def test_a_workflow_that_embeds_the_first_release_is_refused_and_applies_the_rule_once_upgraded(
    released, bank, temporal, tmp_path
):
    folder = project(tmp_path / "bank", UNCONFIRMED, BINDING + 'confirm = "@inputs.amount > 100"')
    command = ("-c", EMBEDDING, temporal, bank.queue)
    async with worker_process(folder, bank.environment):
        async with worker_process(tmp_path, bank.environment, (*command, "start"), released) as old:
            await until(lambda: any("too old to apply" in line for line in old.lines))
            await asyncio.sleep(0.5)
        async with worker_process(tmp_path, bank.environment, (*command, "go on")) as new:
            assert await new.exit_status() == 0
    assert ("did not agree" in new.lines[-1], runs_in(folder)) == (True, 0)
