"""Acting as staff in `turnstep chat`, and hearing of background actions there."""

import asyncio
import json
import os
import pty
import re
from contextlib import asynccontextmanager

import pytest

from tests import forks
from tests.polling import until
from turnstep.testing import ScriptedModel, call, delayed, say

SCRIPT = """\
config:
  developer_name: "desk"
start_agent desk:
  description: "Desk"
  actions:
    export:
      target: "flow://export"
  reasoning:
    actions:
      export: @actions.export
      person: @utils.escalate
      bye: @utils.end_session
"""
ACTIONS = '''
import asyncio
from pathlib import Path

from turnstep.steps import action


@action(background=True)
async def export() -> str:
    """Export."""
    await asyncio.sleep(0.7)
    Path("exported").touch()
    return "all.csv"


@action
async def page() -> None:
    """Call staff."""
    await asyncio.sleep(0.7)
    Path("paged").touch()
'''
CONFIG = 'modules = { desk = "desk_actions" }\n[agent.desk]\ncache_variants = 0\non_waiting = "page"\n'


@pytest.fixture
def model():
    def unscripted(request):
        return call("person") if "Help." in str(request) else delayed(50, say("Too late."))

    with ScriptedModel(unscripted) as model:
        yield model


@pytest.fixture
def place(model, temporal, tmp_path):
    for name, text in (("desk.agent", SCRIPT), ("desk_actions.py", ACTIONS), ("turnstep.toml", CONFIG)):
        (tmp_path / name).write_text(text)
    settings = {"TEMPORAL_ADDRESS": temporal, "TURNSTEP_SEARCH_ATTRIBUTES": "true", "TERM": "xterm"}
    return {"cwd": tmp_path, "env": os.environ | model.environment | settings}


def run(place, *arguments, lines=()):
    done = forks.run(forks.TURNSTEP, *arguments, typed="\n".join(lines), **place)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done


def test_each_command_gets_one_json_line_and_is_in_the_trace(place, model):
    model.script(say("No such command."), call("export"), say("Started."), say("It is done."))
    lines = ["/take-over", "/reply  Hello there", "/reply", "/hand-back", "/announce News.", "/help", "/shrug", "Go."]
    done = run(place, "chat", "desk.agent", "--json", lines=lines)
    out = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["reply"] for line in out] == ["", "Hello there", "", "", "News.", "", "No such command.", "Started."]
    assert [line["status"] for line in out] == ["escalated"] * 3 + ["open"] * 5
    assert (out[2]["error"], "/waiting" in out[5]["notice"]) == ("write /reply TEXT", True)
    assert json.loads(done.stderr.splitlines()[-1])["meanwhile"][0]["reply"] == "It is done."

    trace = run(place, "trace", out[0]["conversation_id"]).stdout
    assert re.findall(r"^(\S.*?)(?: · (?:open|escalated).*| · \d{4}-.*)$", trace, re.MULTILINE) == [
        "Take over · by turnstep chat",
        "Turn 1 · by turnstep chat",
        "Hand back · by turnstep chat",
        "Turn 2 · announcement · by turnstep chat",
        "Turn 3",
        "Turn 4",
        "Turn 5 · background",
    ]
    assert "started in the background" in trace and 'ended in the background: "all.csv"' in trace


def test_a_piped_stop_ends_the_turn_before_it_and_the_chat_waits_until_staff_are_called(place):
    done = run(place, "chat", "desk.agent", "--json", lines=["Think.", "/stop", "Help."])
    stopped, stop, escalated = map(json.loads, done.stdout.splitlines())
    assert (stopped["stopped"], stop["reply"], escalated["status"]) == (True, "", "escalated")
    assert (place["cwd"] / "paged").exists()
    first = json.loads(run(place, "trace", stop["conversation_id"], "--json").stdout.splitlines()[0])
    assert (first["stopped"], [each["kind"] for each in first["interventions"]]) == (True, ["stop"])


def test_an_action_runs_to_its_end_after_the_conversations(place, model):
    model.script(call("export"), call("bye"))
    assert "has ended" in run(place, "chat", "desk.agent", lines=["Go, and bye."]).stdout
    assert (place["cwd"] / "exported").exists()


@asynccontextmanager
async def at_terminal(place):
    """Gives a function that types, and then waits for a text on the screen."""
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    chat = await asyncio.create_subprocess_exec(forks.TURNSTEP, "chat", "desk.agent", **streams, **place)
    screen, loop = asyncio.StreamReader(limit=2**22), asyncio.get_running_loop()
    loop.add_reader(keyboard, lambda: screen.feed_data(os.read(keyboard, 4096)))

    async def type_until(keys, text):
        os.write(keyboard, keys.encode())
        async with asyncio.timeout(40):
            return (await screen.readuntil(text.encode())).decode()

    try:
        yield type_until
        assert await chat.wait() == 0
    finally:
        loop.remove_reader(keyboard)
        if chat.returncode is None:
            chat.kill()
        os.close(keyboard)
        os.close(terminal)


async def test_at_a_terminal_a_turn_is_stopped_and_news_comes_while_the_prompt_waits(place, model):
    async with at_terminal(place) as type_until:
        await type_until("", "you ›")  # noqa: RUF001
        await type_until("Think.\n", "Choosing")
        await until(lambda: model.requests)
        model.script(call("export"), say("Started."), say("It is done."), say("Whole."))
        await type_until("Go.\n/stop\n", "The turn was stopped.")
        await type_until("", "Started.")
        await type_until("", "you ›")  # noqa: RUF001
        await type_until("Half a", "It is done.")
        await type_until("", "you › Half a")  # noqa: RUF001
        await type_until(" line\n", "Whole.")
        assert model.requests[-1]["messages"][-1]["content"] == "Half a line"
        await type_until("/take-over\n", "with a person now")
        while "waits for a person" not in await type_until("/waiting\n", 'task queue "turnstep"'):  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        await type_until("", "you ›")  # noqa: RUF001
        await type_until("\x04", "goes on.")
