"""`turnstep test`, run as a user runs it."""

import asyncio
import json
import os
import re
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from temporalio.client import Client, WorkflowExecutionStatus

from tests import forks
from turnstep.testing import ScriptedModel, call, delayed, say

COMMAND = [forks.TURNSTEP, "test"]


def settings(model, temporal):
    return os.environ | model.environment | {"TEMPORAL_ADDRESS": temporal, "COLUMNS": "100", "NO_COLOR": "1"}


def run_test(model, temporal, *arguments):
    return forks.run(*COMMAND, *arguments, env=settings(model, temporal))


def by_description(request):
    """Goes to the money topic only while it is described as such."""
    tools = {tool["function"]["name"]: tool["function"]["description"] for tool in request.get("tools", [])}
    if "to_money" in tools:
        return call("to_money" if tools["to_money"] == "Money" else "to_chat")
    return say("<b>[red]Done\x1b[2J & dusted")


def test_a_failure_is_shown_with_its_trace_and_reported_to_programs(write_spec, temporal):
    spec = write_spec("- {utterance: A, expectedTopic: money, metrics: [coherence]}\n- utterance: '[/b] <B>'\n")
    spec.write_text(spec.read_text() + "  expectedTopic: chat\n")
    with ScriptedModel(by_description) as model:
        done = run_test(model, temporal, spec, "--repeat", "2", "--junit", "out/r.xml", "--json", "out/r.json")
    assert done.returncode == 1
    assert re.search(r"4/4 (passed|failed)", done.stderr)
    assert "FAILED [/b] <B> (line 4)\n  topic: expected chat, got money (2 of 2)" in done.stdout
    assert re.search(r"offered +to_money, to_chat\n +picked +to_money", done.stdout)
    assert re.search(r"money +2 +·\s+chat +2 +·", done.stdout)
    assert done.stdout.endswith("Not evaluated: metric coherence\nPassed 2 of 4 (50%); failed: 2\n")
    assert "\x1b" not in done.stdout

    suite = ElementTree.parse("out/r.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "2")
    assert [case.get("name") for case in suite.findall("testcase[failure]")] == ["2. [/b] <B> [1]", "2. [/b] <B> [2]"]
    report = json.loads(Path("out/r.json").read_bytes())
    assert (report["pass_rate"], [case["passed"] for case in report["cases"]]) == (0.5, [2, 0])
    assert [check["verdict"] for check in report["cases"][0]["trials"][0]["checks"]] == ["passed", "not evaluated"]


def test_a_long_path_is_never_broken_across_lines(write_spec, temporal):
    spec, script = write_spec("- {utterance: A, expectedTopic: money}\n"), Path("a long way down " * 9, "bank.agent")
    script.parent.mkdir()
    script.write_bytes(Path("bank.agent").read_bytes())
    with ScriptedModel(by_description) as model:
        done = run_test(model, temporal, spec, "--agent", script, "--compare", script)
    assert (done.returncode, done.stdout.count(str(script)), done.stderr.count(str(script))) == (0, 4, 2)


def test_a_comparison_lists_the_changed_cases_and_weighs_them(write_spec, temporal):
    cases = "".join(f"- {{utterance: Case {n}, expectedTopic: money}}\n" for n in range(6))
    spec = write_spec(cases + "- {utterance: Same, expectedTopic: desk, contextVariables: {name: member, value: no}}\n")
    old = Path("bank.agent").read_text().replace('"Money"', '"Things"').replace("member:", "client:")
    Path("old.agent").write_text(old)
    with ScriptedModel(by_description) as model:
        done = run_test(model, temporal, spec, "--compare", "old.agent", "--min-pass-rate", "0.8")
    assert done.returncode == 0, done.stderr
    totals, changed = done.stdout.split("changed case")
    assert "A  bank.agent: 6 of 7 (86%)\nB  old.agent: 0 of 7 (0%)" in totals
    assert "error" not in totals
    assert (len(re.findall(r"Case \d +1/1 +0/1", changed)), "Same" in changed) == (6, False)
    assert "A is better, and that is unlikely to be chance (p = 0.031" in changed


def test_a_misspelt_name_is_reported_before_any_model_is_called(write_spec, temporal):
    spec = write_spec("- utterance: Fine\n- utterance: Hi\n  expectedActions: [payy]\n")
    with ScriptedModel() as model:
        done = run_test(model, temporal, spec)
    assert (done.returncode, model.requests) == (1, [])
    assert done.stderr == 'spec.yaml:5:21: error: no tool "payy"; did you mean "pay"?\n'


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
async def test_a_stopped_run_ends_its_conversations_quietly(write_spec, temporal, stop):
    spec = write_spec("- utterance: Hi\n")
    with ScriptedModel([delayed(120, say("Late"))]) as model:
        process = await asyncio.create_subprocess_exec(
            *COMMAND, spec, env=settings(model, temporal), stderr=subprocess.PIPE
        )
        while not model.requests and process.returncode is None:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        client = await Client.connect(temporal)
        query = 'WorkflowId STARTS_WITH "turnstep-test-" AND ExecutionStatus = "Running"'
        while not (running := [each.id async for each in client.list_workflows(query)]):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        process.send_signal(stop)
        _, printed = await process.communicate()
    assert (process.returncode, printed.decode().splitlines()[-1]) == (130, "bank.agent")
    statuses = {(await client.get_workflow_handle(each).describe()).status for each in running}
    assert statuses == {WorkflowExecutionStatus.COMPLETED}
