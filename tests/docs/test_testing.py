"""The specs in docs/guides/test-an-agent.md are really played."""

import json
import os
import re
from pathlib import Path

import pytest

from tests import forks
from turnstep.app.commands.init import init
from turnstep.app.specs.reading import CASE_KEYS, SPEC_KEYS, TURN_KEYS
from turnstep.testing import ScriptedModel, call, say

PAGE = (Path(__file__).parents[2] / "docs/guides/test-an-agent.md").read_text(encoding="utf-8")
*PARTS, WITH_INPUTS = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
ANSWERS = [
    *[call("tickets"), call("get_ticket", ticket_id="T-101"), say("It is in progress.")],
    call("verdict", reason="It says so.", achieved=True),
    *[call("tickets"), call("get_ticket", ticket_id="T-999"), say("Please check the id.")],
    *[call("tickets"), call("get_ticket", ticket_id="T-102"), say("It is closed.")],
    *[call("tickets"), say("A laptop ships tomorrow.")],
]


@pytest.fixture
def helpdesk(tmp_path):
    init(tmp_path)
    return tmp_path


def test_the_spec_passes_when_the_model_chooses_well(temporal, helpdesk):
    (helpdesk / "tickets.yaml").write_text("".join(PARTS))
    with ScriptedModel(ANSWERS) as model:
        settings = os.environ | model.environment | {"TEMPORAL_ADDRESS": temporal}
        arguments = "test", "tickets.yaml", "--jobs", "1", "--json", "report.json"
        done = forks.run(forks.TURNSTEP, *arguments, cwd=helpdesk, env=settings)
    assert done.returncode == 0, done.stdout + done.stderr
    cases = json.loads((helpdesk / "report.json").read_text())["cases"]
    verdicts = [check["verdict"] for case in cases for trial in case["trials"] for check in trial["checks"]]
    assert verdicts == ["passed"] * 11
    assert "There is no ticket T-999." in str(model.requests[6]) and "A laptop ships" in str(model.requests[-1])


def test_the_spec_with_inputs_has_the_cases_that_the_page_says(helpdesk):
    (helpdesk / "spec.yaml").write_text(WITH_INPUTS)
    listed = forks.run(forks.TURNSTEP, "test", "spec.yaml", "--list", cwd=helpdesk, env=os.environ).stdout
    cases = map(json.loads, listed.splitlines())
    read = [(case["exchanges"][0]["topic"], case["exchanges"][0]["tools"], case["unevaluated"]) for case in cases]
    assert read == [("tickets", [["get_ticket"]], ["metric coherence"])] * 2


def test_the_tables_hold_every_key():
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", PAGE.partition("## Reference")[2], re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) == {*SPEC_KEYS, *CASE_KEYS, *TURN_KEYS}
