"""The package on docs/guides/add-a-model-or-binding.md is built, installed and run, from the page alone."""

import asyncio
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests import forks
from tests.acting import Endpoint

PAGE = (Path(__file__).parents[2] / "docs/guides/add-a-model-or-binding.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
PROJECT = ["ask.py", "turnstep.toml"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    source, target = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("installed")
    for name in FILES.keys() - PROJECT:
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text(FILES[name])
    install = ["pip", "install", "--quiet", "--no-index", "--no-build-isolation", "--target", target, source]
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    return target


@pytest.fixture
def run(installed, tmp_path):
    for name in PROJECT:
        (tmp_path / name).write_text(FILES[name])

    def run(*command, **variables):
        environment = os.environ | {"PYTHONPATH": str(installed)} | variables
        return forks.run(*command, cwd=tmp_path, env=environment)

    return run


def calls(**arguments):
    return 200, {
        "message": {"content": "", "tool_calls": [{"function": {"name": "stock_level", "arguments": arguments}}]}
    }


async def test_the_packages_model_picks_an_action_that_its_kind_runs(run, temporal, tmp_path):
    [make_database] = re.findall(r"^python (-c .*)", PAGE, re.MULTILINE)
    await asyncio.to_thread(run, *shlex.split(make_database))
    async with Endpoint() as ollama:
        ollama.answers = [(503, {}), calls(sku=1), calls(sku="A1"), (200, {"message": {"content": "Seven."}})]
        variables = {"TEMPORAL_ADDRESS": temporal, "OLLAMA_URL": ollama.url, "DEPOT_DATABASE": "depot.db"}
        done = await asyncio.to_thread(run, "ask.py", **variables, TURNSTEP_MODEL="small")
    assert (done.stdout, done.returncode) == ("Seven.\n", 0), done.stderr
    _, _, repaired, answered = (request.body["messages"][-1] for request in ollama.requests)
    assert "sku: 1 is not of type 'string'" in repaired["content"]
    assert answered == {"role": "tool", "content": '{"count":7}'}


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("", "", "0 errors"),
        ("query =", "qeury =", 'bindings.stock_level.qeury: unknown key; did you mean "query"?'),
        ("SELECT count", "DELETE", "bindings.stock_level.query: must be a SELECT"),
        ('"sqlite"', '"sqlight"', "use one of activity, http, mcp, prompt, python, salesforce, sqlite, workflow"),
    ],
)
def test_the_kinds_keys_are_checked_like_ours(run, tmp_path, right, wrong, said):
    (tmp_path / "turnstep.toml").write_text(FILES["turnstep.toml"].replace(right, wrong))
    done = run(forks.TURNSTEP, "check")
    assert (said in done.stdout, done.returncode) == (True, int(right != wrong)), done.stdout
