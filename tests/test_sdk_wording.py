"""Where Temporal's SDK gives no type or code, we match its words. Each match is tried here on the real SDK.

Two more are in `tests/steps/hosting`: a certificate that is not trusted, and Temporal going away during start-up.
"""

import asyncio
import dataclasses
import logging
import os
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import Client, TLSConfig
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.worker import Worker

from tests.acting import acting
from tests.hosting import hosting
from tests.polling import until
from tests.worker_process import worker_process, write_shop
from turnstep.app.connection import ABANDONED, _is_news
from turnstep.schemas import ActivityBinding, Agent, Topic
from turnstep.schemas.calls import Call, Outcome, Plan
from turnstep.steps import ConfigError
from turnstep.steps.hosting.lifecycle import _once_temporal_is_up
from turnstep.testing import ScriptedModel, call, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient
from turnstep.workflows.attempts import perform

BROKEN_PEM = b"-----BEGIN CERTIFICATE-----\n!!\n-----END CERTIFICATE-----\n"


async def gives_up(address, **options):
    with pytest.raises(ConfigError, match="cannot connect to Temporal"):
        await asyncio.wait_for(_once_temporal_is_up(lambda: Client.connect(address, **options)), 30)


@pytest.mark.parametrize(
    "tls",
    [
        TLSConfig(server_root_ca_cert=BROKEN_PEM),
        TLSConfig(client_cert=b"x", client_private_key=b"y"),
        TLSConfig(domain="a b"),
    ],
    ids=["certificate", "key", "name"],
)
async def test_a_worker_does_not_wait_on_tls_settings_that_cannot_work(temporal, tls):
    await gives_up(temporal, tls=tls)


@pytest.mark.parametrize("code", [grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED])
async def test_a_worker_does_not_wait_on_credentials_that_are_refused(code):
    """The development server has no authentication, so a gRPC server stands in for one that refuses."""

    async def refuse(request, context):
        await context.abort(code, "no")

    handlers = {"GetSystemInfo": grpc.unary_unary_rpc_method_handler(refuse)}
    service = grpc.method_handlers_generic_handler("temporal.api.workflowservice.v1.WorkflowService", handlers)
    server = grpc.aio.server(handlers=[service])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        await gives_up(f"127.0.0.1:{port}")
    finally:
        await server.stop(0)


@workflow.defn
class Planned:
    @workflow.run
    async def run(self, task_queue: str) -> Outcome:
        refund = Call(target="Refund", action_id="refund", key="1")
        return await perform(refund, summary="refund", task_queue=task_queue, known=Plan(kind="http", attempts=1))


async def test_a_worker_without_our_activities_is_known_to_have_run_nothing(temporal, queue):
    @activity.defn
    async def unrelated() -> None: ...

    async with (
        acting(temporal, workflows=[Planned]) as act,
        Worker(act.client, task_queue=queue, activities=[unrelated]),
    ):
        outcome = await act.client.execute_workflow(Planned.run, queue, id=queue, task_queue=act.queue)
    assert (outcome.failure.kind, outcome.failure.outcome_unknown) == ("retry_later", False)


async def test_a_command_hides_the_sdks_line_about_a_failed_activity(temporal, caplog):
    @activity.defn
    async def fail(inputs: dict) -> None:
        raise ValueError

    async with acting(temporal, bindings={"Fail": ActivityBinding(activity="fail")}, activities=[fail]) as act:
        await act("Fail")
    [record] = [
        each for each in caplog.records if each.name == "temporalio.activity" and each.levelno >= logging.WARNING
    ]
    assert not _is_news(record)


async def test_a_command_hides_the_sdks_line_about_an_abandoned_activity(temporal, queue, tmp_path):
    write_shop(tmp_path)
    (tmp_path / "hold").touch()
    client = await Client.connect(temporal, plugins=[TurnstepPlugin()])
    with ScriptedModel([call("look_up", order_id="1")]) as model:
        environment = model.environment | {"TEMPORAL_ADDRESS": temporal, "TURNSTEP_TASK_QUEUE": queue}
        async with worker_process(tmp_path, environment) as worker:
            await ConversationClient(client, queue, agent="shop", task_queue=queue).submit("Where is it?")
            await worker.logged("Looking")
            await client.get_workflow_handle(queue).terminate()
            (tmp_path / "hold").unlink()
            await until(lambda: any(ABANDONED in entry["message"] for entry in worker.log))


class Reversed(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(metadata={"encoding": b"reversed"}, data=each.SerializeToString()[::-1]) for each in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(each.data[::-1]) for each in payloads]


async def test_a_command_names_the_setting_for_a_codec_that_it_lacks(temporal, queue, tmp_path):
    agent = Agent(name="desk", start="desk", topics=[Topic(name="desk")])
    converter = dataclasses.replace(DataConverter.default, payload_codec=Reversed())
    async with hosting(temporal, queue, agent, [say("Hello.")], converter=converter) as host:
        await host.conversation(queue).send("Hello")
    command = [Path(sys.executable).with_name("turnstep"), "trace", queue]
    environment = os.environ | {"TEMPORAL_ADDRESS": temporal}
    done = await asyncio.to_thread(
        subprocess.run, command, cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, "name it in TURNSTEP_CODEC" in done.stderr) == (1, True)
