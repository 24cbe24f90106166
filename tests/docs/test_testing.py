"""The spec in docs/guides/test-an-agent.md is really played."""

import io
import re
from pathlib import Path

from rich.console import Console

from turnstep.app.specs.reading import CASE_KEYS, SPEC_KEYS, TURN_KEYS
from turnstep.app.specs.suite import load_suite, play_suite
from turnstep.testing import ScriptedModel, call, say

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/guides/test-an-agent.md").read_text(encoding="utf-8")
ANSWERS = [
    *[call("orders"), call("get_order_status", order_id="ord_10000001"), say("It has shipped.")],
    call("verdict", reason="It says so.", achieved=True),
    *[call("returns"), call("start_return", order_id="ord_10000003"), say("Your return is open.")],
]


async def test_the_spec_passes_when_the_model_chooses_well(temporal, tmp_path, monkeypatch):
    (tmp_path / "spec.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    monkeypatch.chdir(ROOT / "examples/shop")
    with ScriptedModel(ANSWERS) as model:
        for name, value in {**model.environment, "TEMPORAL_ADDRESS": temporal}.items():
            monkeypatch.setenv(name, value)
        suite, console = load_suite(tmp_path / "spec.yaml"), Console(file=io.StringIO())
        [run], _ = await play_suite(suite, console, repeat=1, jobs=1, live=False, judged=True, judge_model=None)
    assert [check.verdict for trial in run.trials for check in trial.checks] == ["passed"] * 9


def test_the_spec_with_inputs_has_the_cases_that_the_page_says(tmp_path, monkeypatch):
    (tmp_path / "spec.yaml").write_text(re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])
    monkeypatch.chdir(ROOT / "examples/shop")
    cases = load_suite(tmp_path / "spec.yaml").cases
    read = [(case.exchanges[0].topic, case.exchanges[0].tools, case.unevaluated) for case in cases]
    assert read == [("orders", [["get_order_status"]], ["metric coherence"])] * 2


def test_the_tables_hold_every_key():
    first_cells = " ".join(re.findall(r"^\| (.*?) \|", PAGE.partition("## Reference")[2], re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) == {*SPEC_KEYS, *CASE_KEYS, *TURN_KEYS}
