"""`turnstep replay`, run as a user runs it."""

import asyncio
import os
from datetime import datetime, timedelta
from xml.etree import ElementTree

import pytest

from tests import forks
from tests.app.replay import store
from tests.promises.test_stored import RELEASES
from turnstep.app.replay import sources
from turnstep.app.running import CommandError
from turnstep.testing import ScriptedModel, call, raw, say

NO_SERVER = {"TEMPORAL_ADDRESS": "none.invalid:1"}


@pytest.fixture
def replay(recorded, temporal, tmp_path):
    store.export([run for runs in recorded.values() for run in runs], tmp_path / "histories")

    async def run(*arguments, script=store.SCRIPT, **variables):
        store.write_project(tmp_path, script)
        environment = os.environ | {"TEMPORAL_ADDRESS": temporal, "PYTHONPATH": os.getcwd()} | variables  # noqa: PTH109
        command = (forks.TURNSTEP, "replay", "store.agent", *arguments)
        return await asyncio.to_thread(forks.run, *command, cwd=tmp_path, env=environment)

    return run


async def test_differences_are_grouped_by_cause_and_written_as_junit(replay, recorded, tmp_path):
    small, large = recorded
    done = await replay(small, large, "nobody", "--junit", "out/r.xml", script=store.SCRIPT.replace("> 0", "< 0"))
    assert (done.returncode, done.stderr) == (1, "")
    assert done.stdout.splitlines() == [
        "These turns would go another way:",
        "  2 conversations: `refund` is now withheld by line 40",
        *(f"    {name}, turn {turn}: available when @variables.total < 0" for name in recorded for turn in (1, 2)),
        "",
        "error: nobody: there is no conversation of this id",
        "Replayed 5 turns of 2 conversations: 1 went the same way, and 4 did not. 1 conversation had an error. "
        "--ask would put 2 selections to a model again.",
    ]
    suite = ElementTree.parse(tmp_path / "out/r.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["6", "4", "1"]
    assert suite.find("testcase/failure").get("message").startswith("`refund` is now withheld by line 40")


async def test_exported_histories_need_no_server_however_they_were_saved(replay, tmp_path):
    for file, encoding in zip((tmp_path / "histories").iterdir(), ("utf-8-sig", "utf-16"), strict=False):
        file.write_text(file.read_text().replace(", ", ",  \r\n", 1), encoding=encoding)
    done = await replay("histories", str(RELEASES[0] / "local.1.json"), **NO_SERVER)
    assert (done.returncode, done.stdout) == (0, "Replayed 5 turns of 2 conversations, with no difference.\n")
    assert "local.1.json is left out: it is a history of the workflow Embedding" in done.stderr


async def test_a_search_takes_this_agents_conversations(replay, recorded):
    query = ("--query", f"WorkflowId STARTS_WITH '{min(recorded)}'")
    assert "of 2 conversations" in (await replay("--since", "1h", *query)).stdout
    capped = await replay(*query, "--limit", "1")
    assert "of 1 conversation," in capped.stdout and "More than 1 conversations match" in capped.stderr
    other = store.SCRIPT.replace('"store"', '"other"')
    for done in (await replay("--until", "1h", *query), await replay(*query, script=other)):
        assert done.returncode == 1 and "found no turn of the agent" in done.stderr


async def test_changed_words_pass_until_a_model_picks_otherwise(replay):
    def wary(request):
        if request["messages"][-1]["role"] == "tool":
            return say("In other words.")
        return call("look_up", order="40") if "Find" in request["messages"][-1]["content"] else call("person")

    script = store.SCRIPT.replace("Help with orders.", "Never refund.")
    done = await replay("histories", script=script)
    assert done.returncode == 0 and "2 conversations: the instructions of `orders` have changed" in done.stdout
    with ScriptedModel(wary) as model:
        done = await replay("histories", "--ask", script=script, **model.environment | NO_SERVER)
    assert done.returncode == 1 and len(model.requests) == 6
    assert "2 conversations: in `orders` the model now picks `person`, and not `refund`" in done.stdout
    assert "1 conversation: in `orders` the model now gives `look_up` another `order`" in done.stdout
    with ScriptedModel(lambda _: raw(401, {})) as model:
        done = await replay("histories", "--ask", script=script, **model.environment)
    assert done.returncode == 1 and "could not be put to the model" in done.stdout


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"events": []}', '{"events": [{"eventId": "x"}]}', '{"events": 1}', "[" * 9999]
)
def test_a_file_that_is_no_history_is_named(tmp_path, text):
    (file := tmp_path / "a.json").write_text(text)
    with pytest.raises(CommandError, match=r"a\.json is no workflow history .* export one with"):
        sources.exported([file])


def test_times_are_read_as_people_write_them():
    today = datetime.now().astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
    assert sources.moment(today.date().isoformat()).date() == (sources.moment("yesterday") + timedelta(hours=36)).date()
    with pytest.raises(CommandError, match='"last week" is no time; use today'):
        sources.moment("last week")
