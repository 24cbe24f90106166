"""The built wheel, used from outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from turnstep.testing import ScriptedModel, call

ROOT = Path(__file__).parent.parent
PACKAGES = ["agentscript", "app", "schemas", "steps", "testing", "workflows"]

USERS_WORKFLOWS = """
from temporalio import workflow

@workflow.defn
class Conversation:
    @workflow.run
    async def run(self, ticket: str) -> str:
        return await workflow.execute_child_workflow("Triage", ticket, id=workflow.info().workflow_id + "-triage")
"""
USERS_WORKER = """
import asyncio, base64, dataclasses, os, sys
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec
from temporalio.worker import Worker
import triage, workflows, turnstep.steps

class Scramble(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(metadata={"encoding": b"mine"}, data=base64.b85encode(p.SerializeToString())) for p in payloads]
    async def decode(self, payloads):
        return [Payload.FromString(base64.b85decode(p.data)) for p in payloads]

async def main(queue):
    converter = dataclasses.replace(DataConverter.default, payload_codec=Scramble())
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], data_converter=converter, plugins=[triage.PLUGIN])
    async with Worker(client, task_queue=queue, workflows=[workflows.Conversation, triage.Triage]):
        print(await client.execute_workflow("Conversation", "Charged thrice", id=queue, task_queue=queue))
    history = await client.get_workflow_handle(queue + "-triage").fetch_history()
    stored = b"".join(event.SerializeToString() for event in history.events)
    print(b"mine" in stored, b"thrice" in stored or b"billing" in stored)
    print(turnstep.steps.__file__)

if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
"""


def source_files():
    found = [file for package in PACKAGES for file in (ROOT / package).rglob("*") if file.is_file()]
    return {"worker.py", "py.typed", *(str(file.relative_to(ROOT)) for file in found if file.suffix != ".pyc")}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    for name in [*source_files(), "pyproject.toml", "README.md", "LICENSE"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=folder, check=True, capture_output=True)
    return next((folder / "dist").glob("*.whl"))


def test_the_wheel_holds_every_source_and_data_file_and_nothing_else(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert names == {f"turnstep/{name}" for name in source_files()}


def test_the_example_runs_beside_a_users_own_modules_workflow_and_codec(wheel, tmp_path, temporal, queue):
    zipfile.ZipFile(wheel).extractall(installed := tmp_path / "installed")
    shutil.copy(ROOT / "examples/triage.py", tmp_path)
    (tmp_path / "workflows.py").write_text(USERS_WORKFLOWS)
    (tmp_path / "worker.py").write_text(USERS_WORKER)
    with ScriptedModel([call("assign_to_team", team="billing")]) as model:
        environment = os.environ | model.environment | {"TEMPORAL_ADDRESS": temporal, "PYTHONPATH": str(installed)}
        command = [sys.executable, "worker.py", queue]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    expected = ["Assigned to billing.", "True False", str(installed / "turnstep/steps/__init__.py")]
    assert (done.stdout.splitlines(), done.stderr) == (expected, "")
