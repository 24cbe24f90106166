"""The rules that use the real embedding model."""

import sys

import pytest
import typer
from typer.testing import CliRunner

from turnstep.app.check.collisions import ShownTool
from turnstep.app.check.meaning import Meaning
from turnstep.app.commands.check import check

SCRIPT = """\
topic parcels:
  description: "Says where a delivery has got to"
topic refunds:
  description: "Pays a customer back for a purchase"
"""
CONFIG = """\
agents = ["shop.agent"]
[agent.shop]
router = "embedding"
topics.parcels.examples = ["Where is my package?", "Can I get a refund?"]
topics.refunds.examples = ["I want my money back", "Please refund my order"]
"""


@pytest.fixture(scope="module")
def meaning():
    return Meaning(required=True)


@pytest.fixture
def run(tmp_path, monkeypatch, meaning):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.agent").write_text(f'config:\n  developer_name: "shop"\n{SCRIPT}')
    (tmp_path / "turnstep.toml").write_text(CONFIG)
    cli = typer.Typer()
    cli.command()(check)
    return lambda *arguments: CliRunner().invoke(cli, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("first", "second", "codes"),
    [
        ("Gives a customer their money back for a purchase", "Issues a refund for an order", ["same-meaning"]),
        ("Books a visit with a doctor", "Schedules a medical appointment", ["same-meaning"]),
        ("Locks a card", "Unlocks a card", []),
        ("Books an appointment", "Cancels an appointment", []),
        ("Generate a summary of the reinsurance interaction", "Create a support case for the reinsurance issue", []),
        ("Cancels an open order", "Cancel open orders", ["similar-tools"]),
    ],
)
def test_two_tools_may_mean_the_same_in_different_words(meaning, first, second, codes):
    assert [found.code for found in meaning.check([ShownTool("a", first), ShownTool("b", second)], "here")] == codes


def test_an_example_in_the_configuration_that_belongs_to_another_topic_is_found(run):
    output = run().output
    assert 'the example "Can I get a refund?" of "parcels" lies closer to "refunds"' in output
    assert output.count("[misplaced-example]") == 1 and "misplaced" not in run("--no-meaning").output


def test_a_missing_extra_is_reported_for_an_agent_that_needs_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert 'pip install "turnstep[embeddings]" [missing-extra]' in run().output
    assert run("--meaning").exit_code == 2


def test_without_the_model_the_other_rules_still_run(run, monkeypatch):
    monkeypatch.setenv("TURNSTEP_EMBEDDING_MODEL", "./absent")
    done = run()
    assert (done.exit_code, "Meanings are not compared" in done.stderr, "Checked" in done.stdout) == (0, True, True)
