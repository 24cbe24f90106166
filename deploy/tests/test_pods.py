import os
import subprocess
from contextlib import AsyncExitStack
from pathlib import Path

import httpx2
import pytest
import redis
from temporalio.testing import WorkflowEnvironment

from deploy.tests.image import stages
from deploy.tests.pod import running
from deploy.tests.rendering import DOCUMENTED, by_name
from turnstep.app.local.programs import program
from turnstep.testing import ScriptedModel, call, say


@pytest.fixture(scope="module", autouse=True)
async def temporal():
    async with await WorkflowEnvironment.start_local(
        port=7233, dev_server_existing_path=str(program("temporal")), dev_server_log_level="never"
    ):
        yield


@pytest.mark.parametrize(
    ("target", "picks"),
    [("base", []), (DOCUMENTED, [call("orders"), call("get_order_status", order_id="ord_10000001")])],
)
async def test_the_pods_get_ready_take_a_turn_and_stop_cleanly(target, picks, tmp_path):
    with ScriptedModel([*picks, say("Hello.")]) as model:
        secrets = {
            "turnstep-worker": model.environment,
            "turnstep-server": {"TURNSTEP_SERVE_TOKEN": "token"},
            "turnstep-valkey": {"VALKEY_PASSWORD": "password"},
        }
        async with AsyncExitStack() as stack:
            pods = [
                await stack.enter_async_context(running(target, name, secrets, f"127.0.0.{number}", tmp_path))
                for number, name in enumerate(by_name(target, "Deployment"), 1)
            ]
            for pod in pods:
                for probe in {"startupProbe", "livenessProbe", "readinessProbe"} & pod.container.keys():
                    await pod.passes(probe)
                assert_confined(pod.pid)

            async with httpx2.AsyncClient(trust_env=False, timeout=60) as http:
                url, headers = f"http://127.0.0.1:8000/v1/conversations/{len(picks)}", {"Authorization": "Bearer token"}
                turn = (await http.post(f"{url}/messages", json={"text": "Hi"}, headers=headers)).json()
            assert turn["replies"] == ["Hello."]
            if picks:
                assert "DHL" in model.requests[-1]["messages"][-1]["content"]
                with redis.Redis("127.0.0.1", password="password") as cache:
                    assert len(cache.keys("turnstep:selection:*")) == len(model.requests)
                assert model.requests[-1]["stream"]  # so the workers know through Valkey that the server reads drafts
            assert [await pod.terminate() for pod in pods] == [0] * len(pods)


def assert_confined(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    assert "Uid:\t10001\t10001" in status and f"CapEff:\t{0:016}" in status
    assert os.statvfs(f"/proc/{pid}/root").f_flag & os.ST_RDONLY


def test_the_images_own_command_is_a_worker_that_names_what_it_lacks():
    image = stages()["final"]
    command = image.command([*image.entrypoint, *image.arguments], user=image.user, read_only=True)
    done = subprocess.run(command, env=image.environment, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "set TEMPORAL_ADDRESS and TURNSTEP_MODEL" in done.stderr
