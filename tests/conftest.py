"""What all tests share: one real Temporal server, and an environment free of the developer's own settings."""

import os
import signal
import sys
import uuid
from pathlib import Path

import pytest
from hypothesis import settings
from temporalio.testing import WorkflowEnvironment

from tests.valkey import Valkey
from turnstep.app.local.programs import program
from turnstep.workflows.conversation import display

QUICK_SERVER = [
    "history.transferProcessorMaxPollRPS=10000",
    "history.transferProcessorEnsureCloseBeforeDelete=false",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("TURNSTEP_", "OPENAI_", "OTEL_", "TEMPORAL_")) and name != "TEMPORAL_CLI":
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def forgotten_projects(monkeypatch):
    """A configuration imports from its own folder, and two tests' projects may use one name for a module."""
    path, modules = list(sys.path), set(sys.modules)
    monkeypatch.setattr(sys, "path", list(path))
    yield
    folders = {Path(folder).resolve() for folder in sys.path if folder not in path}
    for name in sys.modules.keys() - modules if folders else ():
        if Path(getattr(sys.modules[name], "__file__", None) or "/").resolve().parent in folders:
            del sys.modules[name]


@pytest.fixture(scope="session")
async def temporal():
    """The address of a Temporal server."""
    async with await WorkflowEnvironment.start_local(
        dev_server_existing_path=str(program("temporal")),
        dev_server_log_level="never",
        search_attributes=[display.AGENT, display.TOPIC, display.STATUS],
        dev_server_extra_args=[word for setting in QUICK_SERVER for word in ("--dynamic-config-value", setting)],
    ) as server:
        yield server.client.service_client.config.target_host


@pytest.fixture
def valkey(tmp_path_factory):
    server = Valkey(tmp_path_factory.mktemp("kv"))
    server.start()
    yield server
    server.stop()


@pytest.fixture
def queue():
    return f"test-{uuid.uuid4()}"


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--real-model", action="store_true", help="also run the tests that need the local language model")
    parser.addoption("--released", metavar="PYTHON", help="a Python that has the first release, for the rolling test")


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_model") and not item.config.getoption("--real-model"):
        pytest.skip("needs the local language model; pass --real-model")
