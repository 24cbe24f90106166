"""A page's Python blocks make up one program, which is really run."""

import os
import re
from pathlib import Path

import pytest

from tests import forks
from turnstep.testing import ScriptedModel, call, say

ROOT = Path(__file__).parents[2]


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
    text = (ROOT / page).read_text(encoding="utf-8")
    for language, file in [("python", "program.py"), ("toml", "turnstep.toml")]:
        (tmp_path / file).write_text("\n".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)))
    with ScriptedModel(reply_with_the_result) as model:
        model.script(*picks)
        environment = os.environ | model.environment | {"TEMPORAL_ADDRESS": temporal}
        done = forks.run("program.py", cwd=tmp_path, env=environment)
    assert (done.stdout.strip(), done.returncode) == (printed, 0), done.stderr
