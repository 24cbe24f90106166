import asyncio
import os
import signal
import socket
import subprocess
import sys
from datetime import timedelta

import httpx2
import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from turnstep.app.local.errors import LocalStackError
from turnstep.app.local.folder import lock
from turnstep.app.local.stack import local_stack


def test_with_both_given_nothing_is_started_said_or_imported(cache):
    script = """
import asyncio, sys
from turnstep.app.local.stack import local_stack
async def main():
    async with local_stack() as environment:
        print(environment)
asyncio.run(main())
print([name for name in ("rattler", "huggingface_hub", "httpx2", "temporalio") if name in sys.modules])
"""
    given = {**os.environ, "TEMPORAL_ADDRESS": "temporal.test:7233", "TURNSTEP_MODEL": "any"}
    ran = subprocess.run([sys.executable, "-c", script], env=given, capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("{}\n[]\n", "")
    assert not cache.exists()


async def test_an_address_in_a_temporal_profile_counts_as_given(cache, tmp_path):
    (tmp_path / "temporal.toml").write_text('[profile.default]\naddress = "temporal.test:7233"\n')
    async with local_stack(model=False) as environment:
        assert environment == {}


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("TEMPORAL_API_KEY", "secret", "an API key or TLS, but no address"),
        ("TEMPORAL_PROFILE", "missing", "settings could not be read"),
        ("TURNSTEP_LOCAL_PORT", "65000", 'TURNSTEP_LOCAL_PORT is "65000"'),
        ("TURNSTEP_LOCAL_THREADS", "many", 'TURNSTEP_LOCAL_THREADS is "many"'),
        ("TURNSTEP_LOCAL_MODEL", "./nowhere", "neither a .gguf file nor a folder"),
        ("XDG_CACHE_HOME", os.devnull, "XDG_CACHE_HOME chooses"),
    ],
)
async def test_a_bad_setting_is_named(cache, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(LocalStackError, match=message):
        async with local_stack():
            pass


async def test_temporal_starts_beside_a_taken_port_and_keeps_its_data(cache, listens, capsys):
    preferred = int(os.environ["TURNSTEP_LOCAL_PORT"])
    topic = SearchAttributePair(SearchAttributeKey.for_keyword("TurnstepTopic"), "orders")
    with socket.create_server(("127.0.0.1", preferred)):
        async with local_stack(model=False) as environment, httpx2.AsyncClient(trust_env=False) as http:
            address = environment["TEMPORAL_ADDRESS"]
            assert address.startswith("127.0.0.1:") and address != f"127.0.0.1:{preferred}"
            assert "set TEMPORAL_ADDRESS" in capsys.readouterr().err
            # The UI takes a second to reach its own server.
            while (ui := await http.get(f"{environment['TURNSTEP_UI_URL']}/api/v1/namespaces/default")).is_error:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            assert ui.json()["namespaceInfo"]["name"] == "default"
            client = await Client.connect(address)
            await client.start_workflow(
                "Any", id="kept", task_queue="none", search_attributes=TypedSearchAttributes([topic])
            )
    assert not listens(address)

    async with local_stack(model=False) as environment:
        client = await Client.connect(environment["TEMPORAL_ADDRESS"])
        assert (await client.get_workflow_handle("kept").describe()).typed_search_attributes[topic.key] == "orders"
        namespace = await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace="default"))
        assert namespace.config.workflow_execution_retention_ttl.ToTimedelta() == timedelta(days=30)


async def test_a_server_outlives_the_command_that_started_it_while_another_uses_it(cache, listens, turnstep_dev):
    first = await asyncio.create_subprocess_exec(*turnstep_dev, "--no-model", stdout=subprocess.PIPE)
    exported = (await first.stdout.readline()).decode()
    async with local_stack(model=False) as environment:
        address = environment["TEMPORAL_ADDRESS"]
        assert exported == f"export TEMPORAL_ADDRESS={address}\n"
        first.terminate()
        assert await first.wait() == 0
        assert await (await Client.connect(address)).service_client.check_health()
    assert not listens(address)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
async def test_nothing_is_left_running_when_a_command_ends_during_the_start(cache, turnstep_dev, ending):
    command = await asyncio.create_subprocess_exec(*turnstep_dev, "--no-model", stderr=subprocess.PIPE)
    while not (cache / "temporal" / "temporal.db").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    command.send_signal(ending)
    assert b"Traceback" not in (await command.communicate())[1]
    # The supervisor and the server both hold this lock for as long as they live.
    with (cache / "temporal" / "running.lock").open("ab") as running:
        await asyncio.wait_for(lock(running), 30)


async def test_a_server_that_cannot_start_is_quoted(cache):
    (cache / "temporal").mkdir(parents=True)
    (cache / "temporal" / "temporal.db").write_text("not a database, though long enough to have its header read" * 9)
    with pytest.raises(LocalStackError, match=r"(?s)stopped while starting.*server\.log.*not a database"):
        async with local_stack(model=False):
            pass
