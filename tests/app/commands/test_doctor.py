"""`turnstep doctor`, run as a user runs it, against servers of the test's own."""

import asyncio
import json
import os
import socket
import sys
import uuid
from datetime import timedelta

import pytest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client

from tests import forks
from tests.hosting import hosting
from tests.steps.actions.kinds import plain_server
from turnstep.app.doctor.embeddings import embedding_parts
from turnstep.schemas import Agent, Config, Topic
from turnstep.steps.embeddings.sources import DEFAULT_MODEL
from turnstep.testing import ScriptedModel, call, delayed, raw, say
from turnstep.worker import Settings

SCRIPT = """\
config:
  developer_name: "desk"
start_agent desk:
  description: "Desk"
  actions:
    echo:
      target: "mcp://tools.echo"
  reasoning:
    actions:
      echo: @actions.echo
"""
TOOLS = f"""
[bindings.tools]
kind = "mcp"
command = {json.dumps(sys.executable)}
args = [{json.dumps(plain_server.__file__)}]
only = ["echo"]
"""
SECRET = "hunter2-hunter2"


def able(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return say(f"It is in {last['content']}.")
    return call("find_parcel", code="P123") if request.get("tools") else say("Hello.")


def table(name, model, more=""):
    return f'[models.{name}]\nbase_url = "{model.url}"\n{more}\n'


@pytest.fixture
def doctor(tmp_path):
    """It gives the exit status, and the verdicts and texts of each part."""
    (tmp_path / "desk.agent").write_text(SCRIPT)

    def run(config, variables, seconds=50):
        if config:
            (tmp_path / "turnstep.toml").write_text(config)
        own = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "TEMPORAL_CONFIG_FILE": str(tmp_path / "no-profile")}
        done = forks.run(forks.TURNSTEP, "doctor", "--timeout", seconds, cwd=tmp_path, env=os.environ | own | variables)
        assert "Traceback" not in done.stderr and SECRET not in done.stdout + done.stderr
        parts = {}
        for line in done.stdout.splitlines():
            if line.startswith(("ok ", "note ", "wrong ")):
                part, _, text = line[7:].partition(": ")
                parts[part] = parts.get(part, "") + f"[{line.split()[0]}] {text} "
        return done.returncode, parts

    return run


async def test_a_sound_deployment_passes_and_each_model_is_tried_as_it_is_used(doctor, temporal, queue, valkey):
    with ScriptedModel(able) as default, ScriptedModel(able) as named:
        config = f"""agents = "desk.agent"
            [agent.desk]
            model_name = "small"
            temperature = 0.5
            topics.desk.model_name = "other"
            {TOOLS}{table("small", named, 'fallback = "spare"')}{table("spare", named)}"""
        variables = {"TEMPORAL_ADDRESS": temporal, "TURNSTEP_TASK_QUEUE": queue, "TURNSTEP_CACHE_URL": valkey.url}
        variables |= default.environment | {"TURNSTEP_SEARCH_ATTRIBUTES": "true"}
        async with hosting(temporal, queue, Agent(name="desk", topics=[Topic(name="desk")])) as host:
            await host.conversation().open()
            status, parts = await asyncio.to_thread(doctor, config, variables)
    models = [f"model {name} (temperature = 0.5)" for name in ("small", "spare", "other")] + ["model scripted"]
    assert list(parts) == ["settings", "configuration", "Temporal", "cache", "MCP tools", *models]
    assert status == 0 and not any("[note]" in text or "[wrong]" in text for text in parts.values()), parts
    assert "a worker has polled" in parts["Temporal"] and "search attributes" in parts["Temporal"]
    assert sorted((each["model"], each["temperature"]) for each in named.requests) == [
        *[("small", 0.5)] * 3,
        *[("spare", 0.5)] * 3,
    ]
    assert valkey.client.keys() == []


def test_each_fault_names_its_setting_and_hides_no_other(doctor, temporal, valkey):
    refusal = raw(401, {"error": {"message": f"\x1b[2Jbad key {SECRET}"}})
    with (
        ScriptedModel(able) as sound,
        ScriptedModel(lambda _: raw(503, {})) as down,
        ScriptedModel(lambda _: refusal) as locked,
        ScriptedModel(lambda _: say("Hello.")) as toolless,
    ):
        config = 'agents = ["gone.agent", "desk.agent"]\n[bindings.other]\nkind = "mcp"\ncommand = "./gone"\n'
        config += table("down", down, 'fallback = ["sound", "suond"]') + table("sound", sound)
        config += table("locked", locked, 'api_key = "${LOCKED}"') + table("keyless", sound, 'api_key = "${UNSET}"')
        variables = {"TEMPORAL_ADDRESS": temporal, "TEMPORAL_NAMESPACE": "nowhere", "LOCKED": SECRET}
        variables |= {
            "TURNSTEP_CACHE_URL": f"{valkey.url}?username=nobody&password={SECRET}",
            "TURNSTEP_MAX_ACTIVITIES": "many",
        }
        status, parts = doctor(config + table("toolless", toolless), variables | {"TURNSTEP_CODEK": "x"})
    ways_out = {
        "settings": ["TURNSTEP_MAX_ACTIVITIES", "did you mean TURNSTEP_CODEC"],
        "configuration": ["gone.agent", "no binding for mcp://tools.echo", 'no model "suond"'],
        "Temporal": ["Check TEMPORAL_NAMESPACE"],
        "cache": ["Check TURNSTEP_CACHE_URL"],
        "MCP other": ["bindings.other: cannot reach"],
        "model down": ["HTTP 503", "models.down.base_url"],
        "model locked": ["Check models.locked.api_key"],
        "model keyless": ["UNSET is not set"],
        "model toolless": ["[ok] it replies", 'set models.toolless.api to "json"'],
    }
    assert {part for part, text in parts.items() if "[wrong]" in text} == set(ways_out)
    assert [way for part, ways in ways_out.items() for way in ways if way not in parts[part]] == []
    assert (status, len(sound.requests), "\x1b" in parts["model locked"]) == (1, 3, False)


def test_it_ends_although_every_part_hangs(doctor, tmp_path):
    (tmp_path / "stuck.py").write_text("import time\ntime.sleep(600)")
    with socket.create_server(("127.0.0.1", 0)) as silent, ScriptedModel(lambda _: delayed(600, say("Late."))) as model:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        config = 'modules.stuck = "stuck"\n[bindings.mute]\nkind = "mcp"\ncommand = "sleep"\nargs = ["600"]'
        variables = model.environment | {"TEMPORAL_ADDRESS": address, "TURNSTEP_CACHE_URL": f"redis://{address}"}
        status, parts = doctor(config, variables, seconds=1)
    for part in ("configuration", "Temporal", "cache", "MCP mute", "model scripted"):
        assert "[wrong] no answer within 1 s. Check" in parts[part]
    assert status == 1


async def test_a_namespace_without_the_attributes_or_a_worker_is_told_despite_a_broken_file(doctor, temporal):
    request = RegisterNamespaceRequest(namespace=str(uuid.uuid4()), workflow_execution_retention_period=timedelta(1))
    await (await Client.connect(temporal)).workflow_service.register_namespace(request)
    variables = {"TEMPORAL_ADDRESS": temporal, "TEMPORAL_NAMESPACE": request.namespace}
    status, parts = doctor("agnets = []", variables | {"TURNSTEP_SEARCH_ATTRIBUTES": "true"})
    assert status == 1 and 'did you mean "agents"' in parts["configuration"]
    assert '[note] no worker polls "turnstep"' in parts["Temporal"]
    assert "[wrong] the namespace lacks the search attributes TurnstepAgent, TurnstepTopic" in parts["Temporal"]


def test_with_nothing_configured_it_says_what_would_be_used_and_starts_nothing(doctor, tmp_path):
    status, parts = doctor("", {})
    assert "would start a local server" in parts["Temporal"] and "SmolLM3" in parts["default model"]
    assert status == 0 and not (tmp_path / "cache").exists()


async def test_the_embedding_model_is_tried_only_where_one_is_used():
    async def verdicts(**settings):
        parts = embedding_parts(Settings(**settings), Config())
        return [finding.verdict for part in parts async for finding in part.trial]

    assert await verdicts() == []
    assert await verdicts(embedding_model=DEFAULT_MODEL) == ["ok"]
    assert await verdicts(embedding_model="./absent") == ["wrong"]
