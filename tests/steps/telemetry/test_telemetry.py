import asyncio
import json
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest
from opentelemetry.sdk.trace import TracerProvider
from temporalio.api.common.v1 import Payload
from temporalio.client import Client

from tests.polling import until
from tests.steps.telemetry.receiver import receiving_grpc, receiving_http
from tests.worker_process import SCRIPT, free_port, worker_process, write_shop
from turnstep.steps.config.references import ConfigError
from turnstep.steps.telemetry import content, headers
from turnstep.steps.telemetry.exporting import start_exporting
from turnstep.testing import ScriptedModel, call, raw, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient

SELECTION = ["select_tool", ["chat scripted"]]
WHOLE_TURN = ["invoke_agent shop", [*SELECTION, "execute_tool look_up", *SELECTION]]
LOOK_UP = call("look_up", order_id="ord_private")


@pytest.fixture
def receiver():
    with receiving_http() as receiver:
        yield receiver


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def environment(temporal, queue, model, receiver, tmp_path):
    write_shop(tmp_path)
    telemetry = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_BSP_SCHEDULE_DELAY": "20"}
    return {**model.environment, **telemetry, "TEMPORAL_ADDRESS": temporal, "TURNSTEP_TASK_QUEUE": queue}


@pytest.fixture
async def client(temporal):
    return await Client.connect(temporal, plugins=[TurnstepPlugin()])


@pytest.fixture
def conversation(client, queue):
    return lambda: ConversationClient(client, str(uuid.uuid4()), agent="shop", task_queue=queue)


@contextmanager
def calling():
    """Inside a span of the caller's, whose id this gives."""
    with TracerProvider(shutdown_on_exit=False).get_tracer("caller").start_as_current_span("request") as span:
        yield f"{span.get_span_context().span_id:016x}"


async def stop(worker):
    worker.process.terminate()
    assert await worker.exit_status() == 0


async def test_each_message_has_one_trace_and_the_metrics_add_up(tmp_path, environment, model, receiver, conversation):
    (tmp_path / "turnstep.toml").write_text('agents = ["shop.agent"]\n[modules]\nshop = "shop_actions"\n')
    model.script(raw(500, {}), call("look_up"), LOOK_UP, say("private reply"), raw(401, {"error": "private"}))
    port = free_port()
    prometheus = {"OTEL_METRICS_EXPORTER": "otlp, prometheus", "OTEL_EXPORTER_PROMETHEUS_PORT": str(port)}
    async with worker_process(
        tmp_path, environment | prometheus | {"OTEL_EXPORTER_PROMETHEUS_HOST": "127.0.0.1"}
    ) as worker:
        chat = conversation()
        with calling() as first:
            await chat.send("private question")
        with calling() as second:
            await chat.send("private again")
        await conversation().send("private question")  # from the cache, and with no span of the caller's
        async with httpx2.AsyncClient(trust_env=False) as http:
            scraped = (await http.get(f"http://127.0.0.1:{port}/metrics")).text
        await stop(worker)

    repaired = ["select_tool", ["chat scripted"] * 3]
    assert receiver.tree(first) == ["invoke_agent shop", [*repaired, "execute_tool look_up", *SELECTION]]
    assert receiver.tree(second) == ["invoke_agent shop", SELECTION]
    assert receiver.tree("") == ["invoke_agent shop", ["select_tool", "execute_tool look_up", "select_tool"]]
    assert len({span.trace for span in receiver.spans}) == 3
    assert [(span.name, span.attributes["error.type"]) for span in receiver.spans if span.failed] == [
        ("chat scripted", "passing"),
        ("invoke_agent shop", "TurnFailed"),
        ("select_tool", "ModelRejected"),
        ("chat scripted", "rejected"),
    ]
    turn, *steps = [span for span in receiver.spans if span.trace == receiver.spans[0].trace]
    assert all(turn.start <= step.start and step.end <= turn.end for step in steps)
    assert {span.attributes["gen_ai.conversation.id"] for span in (turn, *steps)} == {chat.id}
    assert {"gen_ai.provider.name": "openai", "server.address": "127.0.0.1"}.items() <= steps[-1].attributes.items()
    assert turn.service == "turnstep"
    assert not any(b"private" in request.SerializeToString() for request in receiver.requests)

    for entry in (await worker.logged("Looking"), await worker.logged("Turn 1")):
        assert (entry["conversation_id"], entry["trace_id"]) == (chat.id, turn.trace)

    def total(name, field, labels=None):
        return sum(getattr(point, field) for point in receiver.points(name, labels or {}))

    spent = sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in receiver.spans)
    assert total("gen_ai.client.token.usage", "sum", {"gen_ai.token.type": "input"}) == spent > 0
    assert total("gen_ai.client.operation.duration", "count") == len(model.requests)
    assert total("gen_ai.invoke_agent.duration", "count") == 3
    assert total("gen_ai.execute_tool.duration", "count", {"gen_ai.tool.name": "look_up"}) == 2
    assert total("turnstep.selections", "as_int", {"turnstep.action.id": "look_up"}) == 2
    assert (total("turnstep.cache.hits", "as_int"), total("turnstep.repairs", "as_int")) == (2, 1)
    assert total("turnstep.failures", "as_int", {"turnstep.stage": "selection", "error.type": "ModelRejected"}) == 1
    assert "turnstep_cache_hits_total{" in scraped and "gen_ai_client_operation_duration_seconds_bucket{" in scraped


async def test_a_turn_that_another_worker_replays_and_ends_has_each_span_once(
    tmp_path, environment, model, receiver, conversation
):
    model.script(say("Hello."), LOOK_UP, say("It has shipped."))
    (tmp_path / "hold").touch()
    chat = conversation()
    async with worker_process(tmp_path, environment) as killed:
        with calling() as first:
            await chat.send("Hello")
        pending = await chat.submit("Where is it?")
        await killed.logged("Looking")
        await until(lambda: len(receiver.spans) == 5)
    (tmp_path / "hold").unlink()
    async with worker_process(tmp_path, environment) as worker:
        assert (await pending.result()).reply == "It has shipped."
        await stop(worker)
    assert receiver.tree(first) == ["invoke_agent shop", SELECTION]
    assert receiver.tree("") == WHOLE_TURN
    assert len(receiver.spans) == 9
    assert sum(point.count for point in receiver.points("gen_ai.invoke_agent.duration", {})) == 1


async def test_an_answer_to_a_confirmation_has_its_own_trace_and_content_is_opt_in(
    tmp_path, environment, model, conversation
):
    write_shop(tmp_path, "lean = true")
    confirmed = SCRIPT.replace("inputs:", "require_user_confirmation: True\n            inputs:")
    (tmp_path / "shop.agent").write_text(confirmed)
    model.script(LOOK_UP, say("It has shipped."))
    with receiving_grpc() as receiver:
        environment |= {
            "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
            content.SWITCH: "span_only",
        }
        async with worker_process(tmp_path, environment) as worker:
            chat = conversation()
            with calling() as asking:
                asked = await chat.send("Where is it?")
            with calling() as answering:
                await chat.confirm(asked.confirmation.id)
            await stop(worker)
    assert receiver.tree(asking) == ["invoke_agent shop", SELECTION]
    assert receiver.tree(answering) == ["invoke_agent shop", ["execute_tool look_up", *SELECTION]]
    last = {span.name: span.attributes for span in receiver.spans}
    assert json.loads(last["execute_tool look_up"]["gen_ai.tool.call.arguments"]) == {"order_id": "ord_private"}
    parts = [message["parts"][0]["type"] for message in json.loads(last["chat scripted"]["gen_ai.input.messages"])]
    assert parts == ["text", "text", "tool_call", "tool_call_response"]
    assert "It has shipped." in last["invoke_agent shop"]["gen_ai.output.messages"]


async def test_a_host_keeps_its_provider_and_its_interceptor(
    tmp_path, environment, model, receiver, client, queue, conversation
):
    binding = '[bindings.look_up]\nkind = "activity"\nactivity = "find_parcel"\n'
    (tmp_path / "turnstep.toml").write_text(f'agents = ["shop.agent"]\n{binding}')
    model.script(say("Hello."), LOOK_UP, say("It has shipped."), say("Welcome."))
    async with worker_process(tmp_path, environment, [str(Path(__file__).with_name("host.py"))]) as host:
        chat = conversation()
        with calling():
            await asyncio.wait_for(chat.send("Hello"), 90)
        with calling() as second:
            assert (await chat.send("Where is it?")).reply == "It has shipped."
        with calling() as embedding:
            await client.execute_workflow("Embedding", id=str(uuid.uuid4()), task_queue=queue)
        await stop(host)
    assert not host.lines
    assert {span.service for span in receiver.spans} == {"host"}
    assert receiver.tree(second) == WHOLE_TURN
    assert str(["RunActivity:conversational_tool_selection", SELECTION]) in str(receiver.tree(embedding))
    assert [span.attributes for span in receiver.spans if span.name == "chat scripted"][-1][
        "gen_ai.conversation.id"
    ] == "c-1"


BROKEN_WORKER = """
from turnstep import schemas, worker

def a_bug(_):
    return {}["missing"]

schemas.Selection.is_reply = property(a_bug)
worker.main()
"""


async def test_a_bug_of_ours_is_in_the_log_the_trace_and_a_metric(tmp_path, environment, model, receiver, conversation):
    model.script(say("Hello."))
    chat = conversation()
    async with worker_process(tmp_path, environment, ("-c", BROKEN_WORKER)) as worker:
        turn = await chat.send("Hello")
        await stop(worker)
    assert (turn.status, turn.error) == ("open", "KeyError: 'missing'")
    [logged] = [entry for entry in worker.log if entry["level"] == "error"]
    assert logged["conversation_id"] == chat.id and "in a_bug" in logged["exception"]
    assert turn.trace[-1].model_dump() == {"kind": "crashed", "error": "KeyError"}
    labels = {"turnstep.stage": "turn", "error.type": "InternalError"}
    assert sum(point.as_int for point in receiver.points("turnstep.failures", labels)) == 1


async def test_a_request_to_the_server_continues_its_callers_trace(tmp_path, environment, model, receiver, queue):
    model.script(say("Hello."))
    port, caller = free_port(), "00f067aa0ba902b7"
    serve = ("-c", "from turnstep.app.cli import main; main()", "serve", "--port", str(port))
    async with (
        worker_process(tmp_path, environment) as worker,
        worker_process(tmp_path, environment | {"OTEL_SERVICE_NAME": "server"}, serve) as server,
        httpx2.AsyncClient(trust_env=False, timeout=90) as http,
    ):
        await until(lambda: server.reading.done() or any("/openapi.json" in line for line in server.lines))
        await worker.logged("Ready on")  # or the server answers that no worker polls
        response = await http.post(
            f"http://127.0.0.1:{port}/v1/conversations/{queue}/messages",
            json={"text": "private question"},
            headers={"traceparent": f"00-{'ab' * 16}-{caller}-01"},
        )
        assert response.status_code == 200, response.text
        await asyncio.gather(stop(server), stop(worker))
    [request] = [span for span in receiver.spans if span.parent == caller]
    assert (request.service, receiver.tree(request.id)) == ("server", ["invoke_agent shop", SELECTION])
    assert not any(b"private" in request.SerializeToString() for request in receiver.requests)


async def test_without_telemetry_history_holds_no_header(tmp_path, environment, model, client, conversation):
    del environment["OTEL_EXPORTER_OTLP_ENDPOINT"]
    model.script(LOOK_UP, say("It has shipped."))
    async with worker_process(tmp_path, environment):
        chat = conversation()
        await chat.send("Where is it?")
    history = await client.get_workflow_handle(chat.id).fetch_history()
    stored = b"".join(event.SerializeToString() for event in history.events)
    assert b"It has shipped." in stored and b"traceparent" not in stored


@pytest.mark.parametrize("data", [b"", b"\xff", b"[]", b"7", b'{"traceparent": 7}', b'{"traceparent": "x"}'])
def test_a_header_that_cannot_be_read_is_as_none(data):
    assert not headers.context_of(Payload(data=data))


@pytest.mark.parametrize("variable", ["OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_PROTOCOL"])
def test_an_exporter_that_cannot_be_had_is_named(monkeypatch, receiver, variable):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
    monkeypatch.setenv(variable, "pigeon")
    with pytest.raises(ConfigError, match=variable):
        start_exporting()


def test_a_request_to_responses_is_recorded_without_its_reasoning():
    items = [
        {"role": "user", "content": "Hi"},
        {"type": "reasoning", "encrypted_content": "opaque"},
        {"type": "function_call", "call_id": "c", "name": "look_up", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "shipped"},
    ]
    messages = json.loads(content.asked({"instructions": "Help.", "input": items}))
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool"]
