"""A script whose only configuration is `[salesforce]`, through a real conversation."""

import logging
import uuid

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from temporalio.client import Client
from temporalio.worker import Worker

from tests.acting import configured
from tests.hosting import hosting
from tests.scripting import loaded
from turnstep.app.connection import report_unbound
from turnstep.app.samples import simulate
from turnstep.app.specs.plugin import _StubRegistry
from turnstep.schemas import Call, Config
from turnstep.steps.telemetry import content, signals
from turnstep.testing import ScriptedModel, ScriptedOrg, call, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient

AGENT = loaded("""
config:
    developer_name: "shop"
variables:
    state: mutable string = ""
start_agent orders:
    description: "Orders"
    actions:
        refund:
            target: "flow://Refund"
            inputs:
                order: string
                    is_required: True
            outputs:
                status: string
        notify:
            target: "slack://Notify"
    reasoning:
        instructions: ->
            | Help with orders.
        actions:
            refund: @actions.refund
                set @variables.state = @outputs.status
            notify: @actions.notify
""")
REFUND = call("refund", order="A1")


@pytest.fixture(scope="module")
async def shop(temporal):
    with ScriptedOrg([AGENT]) as org:
        async with hosting(temporal, str(uuid.uuid4()), AGENT, config=Config(salesforce=org.settings)) as host:
            assert not org.requests
            yield host, org


@pytest.fixture
def org(shop):
    shop[1].action("flow://Refund", {"Status": "refunded"})
    shop[1].calls.clear()
    shop[1].requests.clear()
    return shop[1]


@pytest.fixture
def turn(shop):
    async def take(*picks):
        shop[0].model.script(*picks, say("Done."))
        take.conversation = shop[0].conversation()
        result = await take.conversation.send("Refund A1")
        return [entry for entry in result.trace if getattr(entry, "target", None)]

    return take


def posts(org):
    return org.requests.count("POST /services/data/v66.0/actions/custom/flow/Refund")


async def test_a_target_with_no_binding_runs_in_the_org(org, turn):
    await turn(REFUND)
    assert org.calls == [("flow://Refund", {"order": "A1"})]
    assert (await turn.conversation.state()).variables["state"] == "refunded"


async def test_an_expired_token_is_renewed_and_the_write_happens_once(org, turn):
    await turn(REFUND)
    before = len(org.tokens)
    org.expire_tokens()
    [ran] = await turn(REFUND)
    assert (ran.failure, len(org.tokens) - before, len(org.calls)) == (None, 1, 2)


async def test_a_failed_flow_is_told_to_the_model_and_not_tried_again(shop, org, turn):
    org.fail_next("failed_flow")
    [ran] = await turn(REFUND)
    assert (ran.failure.kind, ran.failure.outcome_unknown, posts(org)) == ("escalate", False, 1)
    assert "An unhandled fault has occurred" in str(shop[0].model.requests[-1])


async def test_a_write_that_met_a_locked_row_is_tried_again(org, turn):
    org.fail_next("locked_row")
    [ran] = await turn(REFUND)
    assert (ran.failure, posts(org), len(org.calls)) == (None, 2, 1)


async def test_the_api_limit_is_not_spent_on_retries(org, turn):
    org.fail_next("api_limit")
    [ran] = await turn(REFUND)
    assert (ran.failure.kind, posts(org), org.calls) == ("retry_later", 1, [])
    assert "API limit" in ran.failure.message


async def test_a_write_whose_answer_was_lost_is_never_sent_again(shop, org, turn):
    org.fail_next("lost_answer")
    [ran] = await turn(REFUND)
    assert ran.failure.outcome_unknown
    assert (posts(org), len(org.calls)) == (1, 1)
    assert "refund" not in [tool["function"]["name"] for tool in shop[0].model.requests[-1]["tools"]]


async def test_a_script_that_runs_a_lost_write_again_does_not_send_it(temporal, queue, org):
    agent = loaded("""
start_agent orders:
    actions:
        refund:
            target: "flow://Refund"
            inputs:
                order: string
    before_reasoning:
        run @actions.refund
            with order="A1"
""")
    org.fail_next("lost_answer")
    async with hosting(temporal, queue, agent, lambda _: say("Hm."), config=Config(salesforce=org.settings)) as host:
        conversation = host.conversation()
        turns = [await conversation.send(text) for text in ("Refund A1", "Again")]
    failures = [entry.failure for turn in turns for entry in turn.trace if getattr(entry, "target", None)]
    assert ([each.outcome_unknown for each in failures], posts(org)) == ([True, True], 1)


async def test_a_target_that_the_org_cannot_run_fails_with_the_reason(org, turn):
    [ran] = await turn(call("notify"))
    assert "wrap it in a flow" in ran.failure.message
    assert not org.requests


@pytest.mark.parametrize("fails", [False, True])
async def test_what_the_org_echoes_of_a_secret_is_in_no_history_log_span_or_prompt(
    shop, org, turn, caplog, monkeypatch, fails
):
    def echo(_):
        text = f"heard {org.tokens[-1]} and {org.settings.client_secret}"
        if fails:
            raise RuntimeError(text)
        return {"status": text}

    caplog.set_level(logging.DEBUG)
    (provider := TracerProvider()).add_span_processor(SimpleSpanProcessor(spans := InMemorySpanExporter()))
    monkeypatch.setattr(signals, "tracer", provider.get_tracer("test"))
    monkeypatch.setenv(content.SWITCH, "true")
    org.action("flow://Refund", echo)
    org.expire_tokens()
    await turn(REFUND)
    [history] = await shop[0].runs(turn.conversation)
    stored = b"".join(event.SerializeToString() for event in history.events).decode(errors="replace")
    traced = "".join(span.to_json() for span in spans.get_finished_spans())
    assert "heard [redacted] and [redacted]" in stored and "heard [redacted]" in traced
    for text in (stored, traced, caplog.text, str(shop[0].model.requests[-1])):
        assert not [secret for secret in (*org.tokens, org.settings.client_secret) if secret[-16:] in text]


async def test_a_simulation_needs_no_secret_and_keeps_a_bindings_terms(temporal, queue, org, tmp_path, capsys):
    table = org.toml.replace(org.settings.client_secret, "${UNSET_SECRET}")
    config = configured(tmp_path, table + '[bindings.Refund]\nkind = "salesforce"\nconfirm = true')
    with ScriptedModel([REFUND, say("Done.")]) as model:
        plugin = TurnstepPlugin(agents=[AGENT], config=config, settings=model.settings, simulate=simulate)
        client = await Client.connect(temporal, plugins=[plugin])
        async with Worker(client, task_queue=queue):
            conversation = ConversationClient(client, queue, agent="shop", task_queue=queue)
            assert (await conversation.send("Refund A1")).status == "confirming"
            await conversation.send("yes")
            assert (await conversation.state()).variables["state"] == "simulated status"
    assert not org.requests
    report_unbound(plugin, ["shop"], simulate=True)
    assert "The Salesforce org is not called" in capsys.readouterr().err


@pytest.mark.parametrize("live", [False, True])
async def test_an_agents_tests_reach_the_org_only_when_live(org, live):
    request = Call(target="flow://Refund", action_id="refund", parameters={"order": "A1"}, key="k")
    async with _StubRegistry(Config(salesforce=org.settings), {}, None, set(), live=live) as registry:
        await registry._runner(request).run(request, 1)
    assert bool(org.requests) == live


def test_a_command_lists_what_the_org_cannot_run_before_the_first_turn(org, capsys):
    report_unbound(TurnstepPlugin(agents=[AGENT], config=Config(salesforce=org.settings)), ["shop"], simulate=False)
    _, line = capsys.readouterr().err.splitlines()
    assert line.startswith("  slack://Notify (not for the org: its address in the org's actions API is not known; wrap")
