"""What Temporal stores, when the codec is the one in docs/guides/protect-customer-data.md."""

import asyncio
import os
import re
import runpy
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

import httpx2
import pytest
from google.protobuf.message import Message
from opentelemetry import baggage, context
from opentelemetry.sdk.trace import TracerProvider
from temporalio import activity, workflow
from temporalio.api.common.v1 import Header, Payload, SearchAttributes
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.exceptions import ApplicationError
from temporalio.testing import WorkflowEnvironment
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from tests import forks
from tests.worker_process import free_port, until, worker_process, write_shop
from turnstep.app.local.programs import program
from turnstep.schemas.bindings import ActivityBinding, WorkflowBinding
from turnstep.schemas.config import AgentSettings, Config
from turnstep.steps import ActionFailed, action
from turnstep.steps.config.references import ConfigError
from turnstep.testing import ScriptedModel, call, raw, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient, ConversationError

PAGE = (Path(__file__).parents[1] / "docs/guides/protect-customer-data.md").read_text(encoding="utf-8")
CLI = ("-c", "from turnstep.app.cli import main; main()")
TOOLS = ["pay", "chain", "errand"]
# Everything that anyone says or names has this word in it.
WORD = "hush"


def tool(name):
    return f"""
        {name}:
            description: "hush description"
            target: "flow://{name}"
            require_user_confirmation: {name == "chain"}
            inputs:
                card: string"""


SCRIPT = f"""
config:
    developer_name: "hush_agent"
variables:
    hush_note: mutable string = ""
start_agent hush_topic:
    description: "hush description"
    actions:{"".join(map(tool, TOOLS))}
    reasoning:
        instructions: ->
            | hush instructions {{!@variables.hush_note}}
        actions:
            hush_person: @utils.escalate
""" + "".join(f"            hush_{name}: @actions.{name}\n" for name in TOOLS)


@action(attempts=1)
async def pay(card: str) -> str:
    """Pay."""
    if card == "hush refused":
        raise ActionFailed("ask_user", "hush refusal")
    if card == "hush crash":
        raise ValueError("hush crash")
    return "hush receipt"


@activity.defn
async def errand(inputs: dict) -> dict:
    raise ValueError(inputs["card"])


@workflow.defn
class Chain:
    @workflow.run
    async def run(self, inputs: dict) -> dict:
        raise ApplicationError(inputs["card"], inputs)


@pytest.fixture
def codec(tmp_path, monkeypatch):
    (tmp_path / "sealed.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    monkeypatch.setenv("PAYLOAD_KEY", os.urandom(32).hex())
    return runpy.run_path(str(tmp_path / "sealed.py"))["Codec"]()


async def converse(address, conversation_id, folder, codec, *, lean):
    """A conversation in which all that can fail does."""
    (folder / "hush.agent").write_text(SCRIPT)
    with ScriptedModel() as model:
        plugin = TurnstepPlugin(
            agents=[folder / "hush.agent"],
            modules={"till": [pay]},
            bindings={"chain": WorkflowBinding(workflow="Chain"), "errand": ActivityBinding(activity="errand")},
            config=Config(agent={"hush_agent": AgentSettings(lean=lean, max_turns_per_run=4)}),
            settings=model.settings,
        )
        client = await Client.connect(address, plugins=[plugin], data_converter=DataConverter(payload_codec=codec))
        chat = ConversationClient(client, conversation_id, agent="hush_agent", variables={"hush_note": "hush value"})
        async with Worker(
            client,
            task_queue="turnstep",
            workflows=[Chain],
            activities=[errand],
            workflow_runner=UnsandboxedWorkflowRunner(),
        ):
            model.script(*(call("hush_pay", card=f"hush {fate}") for fate in ("card", "refused", "crash")))
            model.script(call("hush_errand", card="hush card"), say("hush reply"))
            with TracerProvider(shutdown_on_exit=False).get_tracer("caller").start_as_current_span("request"):
                token = context.attach(baggage.set_baggage("user", "hush baggage"))
                turn = await chat.send("hush message")
                context.detach(token)
            assert [entry.failure is None for entry in turn.trace if entry.kind == "ran"] == [True, False, False, False]

            model.script(raw(401, {"error": {"message": "hush rejection"}}), *[call("hush_unknown")] * 3)
            assert "hush rejection" in (await chat.send("hush again")).error
            assert "hush_unknown" in (await chat.send("hush once more")).error

            model.script(call("hush_chain", card="hush card"), call("hush_person"))
            turn = await chat.confirm((await chat.send("hush chain")).confirmation.id)
            assert turn.status == "escalated"
            await chat.reply_as_person("hush person")
            with pytest.raises(ConversationError, match="hush_missing"):
                await chat.set_variables({"hush_missing": "hush value"})
            await chat.end()
    return client


async def stored(client, runs, query=None):
    """As the server gives them, with nothing decoded: the visibility record, description and events of each run."""
    async with asyncio.timeout(60):
        while len(found := [run async for run in client.list_workflows(query)]) < runs:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    records = []
    for run in found:
        handle = client.get_workflow_handle(run.id, run_id=run.run_id)
        records += [run.raw_info, (await handle.describe()).raw_description, *(await handle.fetch_history()).events]
    return records


def payloads_in(message):
    """Headers and search attributes never pass a codec."""
    if isinstance(message, Payload):
        yield message
    elif not isinstance(message, Header | SearchAttributes):
        for _, value in message.ListFields():
            parts = value.values() if hasattr(value, "values") else value if hasattr(value, "append") else [value]
            for part in parts:
                if isinstance(part, Message):
                    yield from payloads_in(part)


def readable(data):
    return re.findall(rf".{{0,40}}{WORD}[ _]\w+".encode(), data, re.DOTALL)


async def test_nothing_that_was_said_is_readable_in_what_temporal_stores(tmp_path, codec):
    (disk := tmp_path / "disk").mkdir()
    async with await WorkflowEnvironment.start_local(
        dev_server_existing_path=str(program("temporal")),
        dev_server_database_filename=str(disk / "temporal.db"),
        dev_server_log_level="never",
    ) as server:
        address = server.client.service_client.config.target_host
        await converse(address, "usual", tmp_path, codec, lean=False)
        await converse(address, "lean", tmp_path, codec, lean=True)
        records = await stored(server.client, runs=6)  # each has two runs and a child
        history = b"".join(record.SerializeToString() for record in records)
        assert b"traceparent" in history and b"ModelRejected" in history
        assert not readable(history)
        assert not readable(b"".join(file.read_bytes() for file in disk.iterdir()))

        payloads = [payload for record in records for payload in payloads_in(record)]
        # The SDK's core keeps a local activity's name, attempt and time in a payload of its own, and so a patch's id.
        clear = [each.data for each in payloads if each.metadata.get("encoding") != b"binary/encrypted"]
        assert all(data.startswith((b'{"seq":', b'{"id":"revision-', b'["revision-')) for data in clear), clear
        opened = b"".join(payload.data for payload in await codec.decode(payloads))
        assert all(f"hush {what}".encode() in opened for what in ("message", "instructions", "card", "rejection"))

        # The same search does find a conversation that had no codec.
        await converse(address, "bare", tmp_path, None, lean=False)
        assert readable(b"".join(record.SerializeToString() for record in await stored(server.client, runs=9)))
        assert readable(b"".join(file.read_bytes() for file in disk.iterdir()))


async def turnstep(folder, environment, *arguments, typed=""):
    done = await asyncio.to_thread(forks.run, *CLI, *arguments, cwd=folder, env=os.environ | environment, typed=typed)
    return done.returncode, done.stdout + done.stderr


@asynccontextmanager
async def serving(folder, environment):
    port = free_port()
    async with (
        worker_process(folder, environment, (*CLI, "serve", "--port", str(port))) as server,
        httpx2.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=90) as http,
    ):
        await until(lambda: server.reading.done() or any("/openapi.json" in line for line in server.lines))
        yield http


async def test_every_command_takes_the_codec_from_its_variable(temporal, queue, tmp_path, codec):
    write_shop(tmp_path)
    (tmp_path / "spec.yaml").write_text("subjectName: shop\ntestCases:\n  - utterance: hush message\n")
    from_now = f"StartTime > '{datetime.now(UTC).isoformat()}'"
    with ScriptedModel(lambda _: say("hush reply")) as model:
        bare = model.environment | {"TEMPORAL_ADDRESS": temporal, "TURNSTEP_TASK_QUEUE": queue}
        environment = bare | {"TURNSTEP_CODEC": "sealed:Codec"}
        async with (
            worker_process(tmp_path, environment, (*CLI, "worker")) as worker,
            serving(tmp_path, environment) as http,
        ):
            await worker.logged("Ready on")
            response = await http.post(f"/v1/conversations/{queue}/messages", json={"text": "hush message"})
            assert response.status_code == 200, response.text
        chatted, tested, traced, captured, replayed, *locked_out = await asyncio.gather(
            turnstep(tmp_path, environment, "chat", "shop.agent", "--json", typed="hush message\n"),
            turnstep(tmp_path, environment, "test", "spec.yaml"),
            turnstep(tmp_path, environment, "trace", queue),
            turnstep(tmp_path, environment, "capture", queue),
            turnstep(tmp_path, environment, "replay", "shop.agent", queue),
            turnstep(tmp_path, bare, "trace", queue),
            turnstep(tmp_path, bare, "capture", queue),
            turnstep(tmp_path, bare, "replay", "shop.agent", queue),
        )
    for status, output in (chatted, tested, traced, captured, replayed):
        assert status == 0, output
    assert "hush reply" in chatted[1] and "hush reply" in traced[1] and "hush message" in captured[1]
    for status, output in locked_out:
        assert status == 1 and output.startswith("error: ") and "TURNSTEP_CODEC" in output, output
    records = await stored(await Client.connect(temporal), runs=3, query=from_now)
    assert not readable(b"".join(record.SerializeToString() for record in records))


async def test_an_embedded_client_takes_the_variables_codec_unless_it_has_its_own(
    temporal, tmp_path, codec, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TURNSTEP_CODEC", "sealed:Codec")
    named = await Client.connect(temporal, plugins=[TurnstepPlugin()])
    assert await named.data_converter.payload_codec.decode(await codec.encode([Payload(data=b"x")])) == [
        Payload(data=b"x")
    ]
    own = await Client.connect(temporal, plugins=[TurnstepPlugin()], data_converter=DataConverter(payload_codec=codec))
    assert own.data_converter.payload_codec is codec
    monkeypatch.setenv("TURNSTEP_CODEC", "sealed:SEALED")
    with pytest.raises(ConfigError, match='TURNSTEP_CODEC: "sealed:SEALED" gives a bytes'):
        await Client.connect(temporal, plugins=[TurnstepPlugin()])
