"""Cases go through the real workflow. Only the model's answers are scripted."""

import io
import json
from pathlib import Path

import pytest
from rich.console import Console
from temporalio.client import Client, WorkflowExecutionStatus

from turnstep.app.specs.suite import load_suite, play_suite
from turnstep.testing import ScriptedModel, call, raw, say

BALANCE = [call("to_money"), call("show_balance", account="12"), say("Here it is.")]
CHAT = [call("to_chat"), say("Hello.")]


@pytest.fixture
def model(monkeypatch, temporal):
    with ScriptedModel() as model:
        for name, value in {**model.environment, "TEMPORAL_ADDRESS": temporal}.items():
            monkeypatch.setenv(name, value)
        yield model


async def play(path, **options):
    options = {"repeat": 1, "jobs": 1, "live": False, "judged": True, "judge_model": None} | options
    [run], _ = await play_suite(load_suite(path), Console(file=io.StringIO()), **options)
    return run


def configure(text):
    with Path("turnstep.toml").open("a") as config:
        config.write(text)


async def test_each_expectation_can_pass_and_can_fail(write_spec, model):
    cases = """
    - utterance: Balance?
      stubbedOutputs: {read_balance: {amount: 7}}
      expectedTopic: money
      expectedStatus: open
      expectedActions: [show_balance]
      forbiddenActions: [pay]
      expectedParameters: {show_balance: {account: 12, day: null}}
      expectedVariables: {balance: 7}
      expectedReply: {contains: here}
      expectedOutcome: The balance is given.
    - utterance: Balance?
      expectedTopic: chat
      expectedStatus: ended
      expectedActions: [pay]
      forbiddenActions: [to_money]
      expectedParameters: {show_balance: {account: 012}}
      expectedVariables: {balance: 7}
      expectedReply: Here
      expectedOutcome: A joke is told.
    """
    model.script(*BALANCE, call("verdict", reason="It is.", achieved=True))
    model.script(*BALANCE, call("verdict", reason="No joke.", achieved=False))
    run = await play(write_spec(cases), judge_model="strict")
    good, bad = run.trials
    assert [check.verdict for check in good.checks] == ["passed"] * 8
    assert [check.verdict for check in bad.checks] == ["failed"] * 8
    assert str(bad.checks[-1]) == 'outcome (model-judged): expected "A joke is told."; the judge said: No joke.'
    assert run.confusion == {("money", "money"): 1, ("chat", "money"): 1}
    judged = json.loads(model.requests[-1]["messages"][-1]["content"])
    assert (model.requests[-1]["model"], judged["conversation"][0]["agent"]) == ("strict", "Here it is.")


async def test_a_simulated_binding_keeps_its_terms_and_needs_no_secret(write_spec, model, tmp_path):
    configure('[bindings.x]\nkind = "http"\nurl = "https://x.example"\nheaders = {key = "${UNSET_SECRET}"}\n')
    cases = """
    - turns:
      - {utterance: Pay, expectedActions: [pay], expectedStatus: confirming}
      - {utterance: yes, expectedParameters: {pay: {amount: 5}}, expectedStatus: open}
    """
    model.script(*BALANCE[:2], call("pay", amount=5), say("Paid."))
    assert (await play(write_spec(cases))).pass_rate == 1
    tools = {tool["function"]["name"]: tool["function"] for tool in model.requests[1]["tools"]}
    assert tools["show_balance"]["description"].startswith("Read a balance from the ledger.")
    assert tools["show_balance"]["parameters"]["properties"]["account"]["pattern"] == "^[0-9]+$"
    assert "pay" not in tools
    assert not (tmp_path / "calls.log").exists()


async def test_a_live_run_calls_only_what_has_no_stub(write_spec, model):
    cases = """
    - {utterance: Balance, expectedVariables: {balance: 42}}
    - utterance: Balance?
      stubbedOutputs: {show_balance: {amount: 1}, read_balance: {amount: 2}}
      expectedVariables: {balance: 1}
    - utterance: Balance?
      stubbedFailures: {read_balance: {kind: ask_user, message: No such account.}}
      expectedVariables: {balance: 0}
    """
    model.script(*BALANCE * 3)
    assert (await play(write_spec(cases), live=True)).pass_rate == 1
    assert "No such account." in model.requests[-1]["messages"][-1]["content"]


async def test_no_repeat_is_cached_sent_to_a_deployment_or_left_open(write_spec, model, monkeypatch, temporal):
    configure("[agent.bank.topics.chat]\ncache_variants = 1\ntemperature = 0.5\n")
    monkeypatch.setenv("TURNSTEP_SELECTION_TASK_QUEUE", "nobody-listens")
    model.script(*CHAT, *CHAT)
    run = await play(write_spec("- utterance: Hi\n"), repeat=2)
    assert [request.get("temperature") for request in model.requests] == [None, 0.5, None, 0.5]
    client = await Client.connect(temporal)
    statuses = [(await client.get_workflow_handle(trial.conversation_id).describe()).status for trial in run.trials]
    assert statuses == [WorkflowExecutionStatus.COMPLETED] * 2


async def test_a_case_starts_from_its_variables_and_history(write_spec, model):
    cases = """
    - utterance: And now?
      contextVariables: [{name: pin, value: 0042}]
      conversationHistory: [{role: user, message: Earlier}, {role: agent, message: Answered, topic: money}]
    """
    model.script(call("to_money"), say("Fine."))
    await play(write_spec(cases))
    system, *said = [message["content"] for message in model.requests[-1]["messages"]]
    assert ("The pin is 0042." in system, said) == (True, ["Earlier", "Answered", "And now?"])


async def test_what_was_not_evaluated_or_did_not_finish_never_passes(write_spec, model):
    cases = """
    - {utterance: Hi, metrics: [coherence], expectedOutcome: A greeting.}
    - {utterance: Hi, forbiddenActions: [pay]}
    - turns: [{utterance: Bye}, {utterance: Still there}]
    - turns: [{utterance: Hi, expectedTopic: money}, {utterance: Never sent}]
    """
    model.script(*CHAT, raw(401, {"error": {"message": "Bad key"}}), call("to_money"), call("close"), *CHAT)
    run = await play(write_spec(cases), judged=False)
    assert [trial.verdict for trial in run.trials] == ["not evaluated", "error", "error", "failed"]
    assert "Bad key" in str(run.trials[1].faults[0])
    assert "has ended" in str(run.trials[2].faults[0])
    assert (len(run.trials[3].turns), run.evaluated, run.pass_rate) == (1, 3, 0)


async def test_a_judge_that_gives_no_verdict_is_an_error(write_spec, model):
    model.script(*CHAT, *[say("Looks good to me.")] * 3)
    run = await play(write_spec("- {utterance: Hi, expectedOutcome: A greeting.}\n"))
    assert [(check.verdict, check.model_judged) for check in run.trials[0].checks] == [("error", True)]


@pytest.mark.parametrize("confirm", [False, True])
async def test_a_tools_parameters_include_those_of_its_chained_runs(write_spec, model, confirm, tmp_path):
    script = tmp_path / "bank.agent"
    chained = "        run @actions.pay\n          with amount = ...\n      pay: @actions.pay\n"
    text = script.read_text().replace("      pay: @actions.pay\n", chained)
    script.write_text(text.replace('read_balance"\n', f'read_balance"\n      require_user_confirmation: {confirm}\n'))
    model.script(call("to_money"), call("show_balance", account="12", amount=5))
    run = await play(write_spec("- {utterance: Pay 5, expectedParameters: {show_balance: {amount: 5.0}}}"))
    assert [check.verdict for check in run.trials[0].checks] == ["passed"]
