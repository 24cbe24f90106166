"""A page's Python blocks make up one program, which is really run. So are its other samples."""

import json
import os
import re
from contextlib import aclosing
from pathlib import Path

import pytest

from tests import forks
from turnstep.schemas import SelectionRequest
from turnstep.steps.selection import Selector
from turnstep.testing import ScriptedModel, call, say

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


def reply_with_the_result(request):
    return say(request["messages"][-1]["content"])


@pytest.mark.parametrize(
    ("page", "picks", "printed"),
    [
        ("README.md", [call("track_parcel", code="P123")], "P123 is out for delivery."),
        ("docs/guides/embed-the-step.md", [call("get_balance")], '{"account":"acct_7","owed":12.5,"currency":"EUR"}'),
        (
            "docs/guides/hold-a-conversation.md",
            [call("bookings"), call("cancel_booking", reference="B42")],
            "B42 is cancelled.",
        ),
        ("docs/guides/stream-replies.md", [say("Breakfast is at seven.")], "Breakfast is at seven.\nTurn 1 is over."),
        (
            "docs/guides/bring-in-a-person.md",
            [call("export_statements", year=2025), say("Soon."), say("Done.")],
            "background Done.",
        ),
        ("docs/guides/ask-before-acting.md", [call("refund", amount=120)], "Refund 120 euros for the tent?\nRefunded."),
    ],
)
def test_the_program_on_a_page_runs(page, picks, printed, temporal, tmp_path):
    for language, file in [("python", "program.py"), ("toml", "turnstep.toml")]:
        (tmp_path / file).write_text("\n".join(blocks(page, language)))
    with ScriptedModel(reply_with_the_result) as model:
        model.script(*picks)
        environment = os.environ | model.environment | {"TEMPORAL_ADDRESS": temporal}
        done = forks.run("program.py", cwd=tmp_path, env=environment)
    assert (done.stdout.strip(), done.returncode) == (printed, 0), done.stderr


def test_the_lines_for_staff_take_a_chat_from_the_agent_and_give_it_back(temporal, tmp_path):
    typed = blocks("docs/guides/bring-in-a-person.md", "text")[0]
    with ScriptedModel([call("outages"), say("It is.")]) as model:
        environment = os.environ | model.environment | {"TEMPORAL_ADDRESS": temporal}
        forks.run(forks.TURNSTEP, "init", "helpdesk", cwd=tmp_path, env=environment)
        command = forks.TURNSTEP, "chat", "helpdesk/helpdesk.agent", "--json"
        done = forks.run(*command, cwd=tmp_path, env=environment, typed=typed)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["status"] for line in lines] == ["escalated"] * 4 + ["open"] * 3, done.stderr
    assert lines[-1]["reply"] == "It is."


async def test_the_steps_sample_request_gives_its_sample_selection():
    request, shown = map(json.loads, blocks("docs/reference/step.md", "json"))
    with ScriptedModel([call("track", code="P123")]) as model:
        async with aclosing(Selector(model.settings)) as selector:
            selection = await selector.select(SelectionRequest.model_validate(request))
    assert selection.model_dump(include=set(shown)) == shown
