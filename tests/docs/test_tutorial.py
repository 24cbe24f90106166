"""The tutorial, followed in an empty folder with a scripted model. Only the installation is left out."""

import os
import re
import shlex
from pathlib import Path

from tests import forks
from turnstep.testing import ScriptedModel, call, say

PAGE = (Path(__file__).parents[2] / "docs/tutorial.md").read_text(encoding="utf-8")
STEP = re.compile(
    r"Save this as `(?P<file>[^`]+)`:\n\n```\w+\n(?P<text>.*?)```"
    r"|In `(?P<edited>[^`]+)`, replace `(?P<old>[^`]+)` with `(?P<new>[^`]+)`"
    r"|^\$ turnstep (?P<command>[^\n]*)\n(?P<shown>.*?)(?=^\$ |^```)",
    re.DOTALL | re.MULTILINE,
)
TYPED = "you › "  # noqa: RUF001


def clerk(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return say("There you are.")
    found = re.search(r"B\d+", last["content"])
    return call("find_booking", reference=found[0]) if found else call("cancel_booking")


def pattern(shown):
    """The lines in this order, with any others between them. An ellipsis stands for any part of a line."""
    lines = ["[^\n]*".join(re.escape(part.strip()) for part in line.split("…")) for line in shown.splitlines()]
    return re.compile(".*?".join(lines), re.DOTALL)


def test_each_step_prints_what_the_page_shows(temporal, tmp_path):
    conversation, commands = "", []
    with ScriptedModel(clerk) as model:
        environment = os.environ | model.environment | {"TEMPORAL_ADDRESS": temporal, "COLUMNS": "200"}
        for step in STEP.finditer(PAGE):
            if step["file"]:
                (tmp_path / step["file"]).write_text(step["text"])
            elif step["edited"]:
                script = tmp_path / step["edited"]
                script.write_text(script.read_text().replace(step["old"], step["new"]))
            else:
                words = [conversation if word == "ID" else word for word in shlex.split(step["command"])]
                typed = "".join(re.findall(rf"^{TYPED}(.*\n)", step["shown"], re.MULTILINE))
                done = forks.run(forks.TURNSTEP, *words, cwd=tmp_path, env=environment, typed=typed)
                assert pattern(step["shown"]).search(done.stdout + done.stderr), done.stdout + done.stderr
                conversation = conversation or "".join(re.findall(r"Conversation (chat-\w+)", done.stderr))
                commands.append((words[0], done.returncode))
    assert commands == [("check", 0), ("chat", 0), ("trace", 0), ("capture", 0), ("test", 0), ("replay", 1)]
