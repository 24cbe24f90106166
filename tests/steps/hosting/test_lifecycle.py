import asyncio
import signal
import sys
import threading
import uuid
from collections import Counter
from pathlib import Path

import pytest
from temporalio.api.enums.v1 import VersioningBehavior
from temporalio.api.workflowservice.v1 import SetWorkerDeploymentCurrentVersionRequest
from temporalio.client import Client
from temporalio.plugin import SimplePlugin
from temporalio.service import RPCError
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import Worker

from tests.polling import until
from tests.worker_process import free_port, worker_process, write_shop
from tests.workflows.conversation.test_client import Relay
from turnstep.app.local.programs import program
from turnstep.steps.hosting import lifecycle
from turnstep.testing import ScriptedModel, call, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient

CLI = ("-c", "from turnstep.app.cli import main; main()", "worker")
FILE = (str(Path(__file__).parents[3] / "worker.py"),)


class Clerk:
    """Looks up the order that the user names, then replies. An order named `slow-…` waits for `release`."""

    def __init__(self):
        self.release = threading.Event()

    def __call__(self, request):
        last = request["messages"][-1]
        if last["role"] != "user":
            return say("It has shipped.")
        if last["content"].startswith("slow"):
            self.release.wait(90)
        return call("look_up", order_id=last["content"])


@pytest.fixture
def clerk():
    return Clerk()


@pytest.fixture
def model(clerk):
    with ScriptedModel(clerk) as model:
        yield model
        clerk.release.set()


@pytest.fixture
def environment(temporal, queue, model, tmp_path):
    write_shop(tmp_path)
    return {**model.environment, "TEMPORAL_ADDRESS": temporal, "TURNSTEP_TASK_QUEUE": queue}


@pytest.fixture
async def client(temporal):
    return await Client.connect(temporal, plugins=[TurnstepPlugin()])


@pytest.fixture
def conversation(client, queue):
    return lambda: ConversationClient(client, str(uuid.uuid4()), agent="shop", task_queue=queue)


def ledger(folder):
    return (folder / "ledger").read_text().split() if (folder / "ledger").exists() else []


@pytest.mark.parametrize("settings", ["", "lean = true"])
async def test_a_sigterm_under_load_repeats_no_model_call_and_no_action(
    tmp_path, environment, model, clerk, conversation, settings
):
    write_shop(tmp_path, settings)
    (tmp_path / "hold").touch()
    orders = [f"{pace}-{number}" for pace in ("slow", "quick") for number in range(8)]
    async with worker_process(tmp_path, environment, CLI) as old:
        turns = asyncio.gather(*(conversation().send(order) for order in orders))
        await until(lambda: len(model.requests) == 16 and len(ledger(tmp_path)) == 8)
        old.process.terminate()
        await old.logged("Draining")
        old.process.terminate()
        assert await old.probe("/readyz") == (503, "draining")
        assert await old.probe("/healthz") == (200, "alive")
        async with worker_process(tmp_path, environment) as new:
            # Longer than the heartbeat time-out, past which Temporal would give the work to the new worker.
            await asyncio.gather(new.logged("Ready"), asyncio.sleep(5))
            clerk.release.set()
            (tmp_path / "hold").unlink()
            assert {turn.reply for turn in await turns} == {"It has shipped."}
            assert await old.exit_status() == 0
    assert Counter(request["messages"][1]["content"] for request in model.requests) == dict.fromkeys(orders, 2)
    assert sorted(ledger(tmp_path)) == sorted(orders)


async def test_a_worker_runs_no_more_activities_at_once_than_its_limit(
    tmp_path, environment, model, clerk, client, conversation
):
    async def waiting(chat):
        described = (await client.get_workflow_handle(chat.id).describe()).raw_description
        return any(not activity.HasField("last_started_time") for activity in described.pending_activities)

    async with worker_process(tmp_path, environment | {"TURNSTEP_MAX_ACTIVITIES": "1"}):
        first, second = conversation(), conversation()
        await asyncio.gather(first.open(), second.open())
        turns = [await first.submit("slow-1")]
        await until(lambda: model.requests)
        turns.append(await second.submit("slow-2"))
        while not await waiting(second):
            assert len(model.requests) == 1
        await second.state()  # time enough for a free slot to have taken it
        assert await waiting(second)
        assert len(model.requests) == 1
        clerk.release.set()
        assert [(await turn.result()).reply for turn in turns] == ["It has shipped."] * 2


async def test_a_drain_ends_at_its_limit(tmp_path, environment, model, conversation):
    async with worker_process(
        tmp_path, environment | {"TURNSTEP_DRAIN_SECONDS": "0.2"}, FILE, sys.executable
    ) as worker:
        await conversation().submit("slow")
        await until(lambda: model.requests)
        worker.process.terminate()
        assert await asyncio.wait_for(worker.exit_status(), 45) == 0


async def test_a_worker_waits_for_temporal_and_is_ready_only_while_it_answers(tmp_path, environment):
    port = free_port()
    async with worker_process(tmp_path, environment | {"TEMPORAL_ADDRESS": f"127.0.0.1:{port}"}) as worker:
        await worker.logged("Waiting for Temporal")
        assert await worker.probe("/readyz") == (503, "waiting for Temporal")
        assert await worker.probe("/healthz?verbose") == (200, "alive")
        assert (await worker.probe("/"))[0] == 404
        server = WorkflowEnvironment.start_local(
            port=port, dev_server_existing_path=str(program("temporal")), dev_server_log_level="never"
        )
        async with await server:
            await worker.logged("Ready")
            assert await worker.probe("/readyz") == (200, "ready")
        assert await worker.probe("/readyz") == (503, "Temporal does not answer")
        assert await worker.probe("/healthz") == (200, "alive")


async def test_a_worker_that_loses_temporal_as_it_starts_waits_again(temporal, queue, model, tmp_path, conversation):
    write_shop(tmp_path)
    settings = model.settings.model_copy(update={"task_queue": queue, "config": tmp_path / "turnstep.toml"})
    plugin, relay, clients = TurnstepPlugin(settings=settings), Relay(temporal), []

    class Outage(SimplePlugin):
        def configure_worker(self, config):
            relay.close()
            return config

    async def connect():
        if clients:
            clients.append(await Client.connect(temporal, plugins=[plugin]))
        else:
            clients.append(await relay.client(plugins=[plugin, Outage("outage")]))
        return clients[-1]

    living = asyncio.create_task(lifecycle._Process(settings, lambda: None).live(connect))
    await until(lambda: living.done() or len(clients) == 2)
    assert not living.done()
    assert (await conversation().send("A1")).reply == "It has shipped."
    signal.raise_signal(signal.SIGTERM)
    await living


async def test_a_plugin_serves_one_worker_after_another(temporal, queue, model, tmp_path, conversation):
    write_shop(tmp_path)
    plugin = TurnstepPlugin(settings=model.settings, config=tmp_path / "turnstep.toml")
    client = await Client.connect(temporal, plugins=[plugin])
    for order in ("A1", "A2"):
        async with Worker(client, task_queue=queue):
            assert (await conversation().send(order)).reply == "It has shipped."


async def test_a_bad_script_stops_start_up_though_temporal_is_down(tmp_path, environment):
    (tmp_path / "shop.agent").write_text("start_agent orders:\n    descripton: 1\n")
    async with worker_process(tmp_path, environment | {"TEMPORAL_ADDRESS": f"127.0.0.1:{free_port()}"}) as worker:
        assert await worker.exit_status() == 1
    assert "shop.agent:2:" in worker.log[-1]["message"]


async def test_an_unknown_namespace_stops_start_up(tmp_path, environment):
    async with worker_process(
        tmp_path, environment | {"TEMPORAL_NAMESPACE": "nowhere"}, python=sys.executable
    ) as worker:
        assert await worker.exit_status() == 1
    assert "Check TEMPORAL_NAMESPACE" in worker.log[-1]["message"]


async def test_selections_are_served_apart_from_actions(tmp_path, environment, queue, conversation):
    environment |= {"TURNSTEP_SELECTION_TASK_QUEUE": f"{queue}-selections"}
    no_model = {"OPENAI_BASE_URL": f"http://127.0.0.1:{free_port()}"}
    async with (
        worker_process(tmp_path, environment | no_model | {"TURNSTEP_ROLE": "conversations"}) as talking,
        worker_process(tmp_path, environment | {"TURNSTEP_ROLE": "selections"}) as selecting,
    ):
        chat = conversation()
        assert (await chat.send("ord_1")).reply == "It has shipped."
        assert (await talking.logged("Looking"))["conversation_id"] == chat.id
        assert (await selecting.logged("Ready"))["message"] == f"Ready on {queue}-selections"


async def test_a_build_id_turns_versioning_on_for_both_queues(tmp_path, environment, queue, client, conversation):
    environment |= {
        "TURNSTEP_SELECTION_TASK_QUEUE": f"{queue}-selections",
        "TURNSTEP_DEPLOYMENT_NAME": queue,
        "TURNSTEP_BUILD_ID": "v7",
    }
    promote = SetWorkerDeploymentCurrentVersionRequest(namespace="default", deployment_name=queue, build_id="v7")
    async with worker_process(tmp_path, environment) as worker:
        await worker.logged("Ready")
        for _ in range(300):  # Temporal learns of a version from its first poll.
            try:
                await client.workflow_service.set_worker_deployment_current_version(promote)
                break
            except RPCError:
                await asyncio.sleep(0.1)
        chat = conversation()
        assert (await chat.send("ord_1")).reply == "It has shipped."
    info = (await client.get_workflow_handle(chat.id).describe()).raw_description.workflow_execution_info
    assert info.versioning_info.deployment_version.build_id == "v7"
    assert info.versioning_info.behavior == VersioningBehavior.VERSIONING_BEHAVIOR_AUTO_UPGRADE
