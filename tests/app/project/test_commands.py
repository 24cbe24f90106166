"""The commands in a project whose `turnstep.toml` has only `[salesforce]`, against the stand-in org."""

import asyncio
import json
import os
import re
from functools import partial
from xml.etree import ElementTree

import httpx2
import pytest
from temporalio.client import Client

from tests import forks
from tests.app.project.projects import DEFAULT
from turnstep import agentscript
from turnstep.app.server.routes import API
from turnstep.testing import ScriptedModel, ScriptedOrg, call, say
from turnstep.worker import TurnstepPlugin
from turnstep.workflows import ConversationClient

DESK = """\
config:
  developer_name: "Front_Desk"
start_agent desk:
  description: "Answers the guests"
  reasoning:
    actions:
      to_pool: @utils.transition to @connected_subagent.pool
connected_subagent pool:
  target: "agent://Pool"
  description: "Knows when guests can swim"
"""
POOL = """\
config:
  developer_name: "Pool"
start_agent pool:
  description: "Knows when guests can swim"
  actions:
    get_hours:
      description: "Finds when a facility closes"
      target: "flow://Get_Hours"
      outputs:
        closes: string
  reasoning:
    actions:
      get_hours: @actions.get_hours
"""


def receptionist(request):
    """Takes the only tool that it is offered, and then repeats the result."""
    if (last := request["messages"][-1])["role"] == "tool":
        return say(f"It closes: {last['content']}")
    return call(request["tools"][0]["function"]["name"]) if request.get("tools") else say("Hello.")


@pytest.fixture
def org(project):
    project.agent("Desk", script=DESK)
    with ScriptedOrg([agentscript.load(project.agent("Pool", script=POOL))]) as org:
        org.action("flow://Get_Hours", {"closes": "at ten"})
        project.write("turnstep.toml", org.toml)
        yield org


@pytest.fixture
def model():
    with ScriptedModel(receptionist) as model:
        yield model


@pytest.fixture
def turnstep(project, org, model, temporal):
    return partial(project.run, model=model, temporal=temporal)


def test_a_project_is_checked_and_talked_to_by_name_from_any_folder(project, turnstep, org):
    assert turnstep("check", ".", "--no-meaning").stdout.startswith("Checked 3 files: 0 errors, ")
    assert not org.requests
    project.agent("Torn", more="subagent :::\n")
    project.write("turnstep.toml", f"{org.toml}[agent.Torn]\nlean = true\n")
    done = turnstep("chat", "Desk", "--json", typed="When does the pool close?\n", within=DEFAULT)
    assert "at ten" in json.loads(done.stdout)["reply"] and "no binding" not in done.stderr
    assert org.calls == [("flow://Get_Hours", {})]


def test_every_spec_runs_with_one_summary_one_status_and_whole_reports(project, turnstep, org):
    spec = project.spec("specs/Pool-testSpec.yaml", "Pool", "When do you close?", "pool")
    spec.write_text(f"{spec.read_text()}    expectedReply: {{contains: at ten}}\n")
    project.spec(f"{DEFAULT}/aiEvaluationDefinitions/Desk.aiEvaluationDefinition-meta.xml", "Desk", topic="pool")
    legacy = project.spec("specs/legacy.yaml", "Legacy")

    done = turnstep("test", "--junit", "out/all.xml", "--json", "out/all.json", status=1)
    assert done.stdout.endswith("In all, passed 1 of 2 (50%); failed: 1; specs not run: 1\n")
    assert not org.requests
    junit = ElementTree.parse("out/all.xml").getroot()
    assert [junit.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [suite.get("name") for suite in junit] == ["Pool-testSpec", "Desk", "specs/legacy.yaml"]
    report = json.loads((project.root / "out/all.json").read_bytes())
    assert (report["pass_rate"], [each["pass_rate"] for each in report["specs"]]) == (0.5, [0, 1])
    assert "simulated closes" in report["specs"][1]["cases"][0]["trials"][0]["turns"][0]["replies"][0]
    assert [each["file"] for each in report["not_run"]] == [str(legacy)]

    legacy.unlink()
    assert turnstep("test", "--live").stdout.endswith("In all, passed 2 of 2 (100%)\n")
    assert org.calls == [("flow://Get_Hours", {})] * 2


async def test_a_worker_and_a_server_take_every_agent_that_loads(project, org, model, temporal, queue):
    project.agent("Torn", more="subagent :::\n")
    settings = {"TEMPORAL_ADDRESS": temporal, "TURNSTEP_TASK_QUEUE": queue}
    start = partial(forks.start, forks.TURNSTEP, cwd=DEFAULT, env=os.environ | model.environment | settings)
    worker, server = await start("worker"), await start("serve", "--port", "0")
    try:
        said = (await server.stdout.readuntil(b"Ctrl-C")).decode()
        assert "Serving Front_Desk, Pool from" in said
        assert "The agent Torn is left out" in (await worker.stdout.readuntil(b"Serving the agent Pool")).decode()
        async with httpx2.AsyncClient(base_url=re.search(r"Chat at (\S+)", said)[1], trust_env=False) as http:
            assert (await http.get(f"{API}/agents")).json()["names"] == ["Front_Desk", "Pool"]
        client = await Client.connect(temporal, plugins=[TurnstepPlugin()])
        desk = ConversationClient(client, queue, agent="Front_Desk", task_queue=queue)
        assert "at ten" in (await desk.send("When does the pool close?")).reply
    finally:
        worker.kill()
        server.kill()
        await asyncio.gather(worker.wait(), server.wait())
