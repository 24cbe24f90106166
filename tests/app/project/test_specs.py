"""Which specs `turnstep test` takes in a project, and on which script."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.app.project.projects import DEFAULT
from turnstep.app.cli import cli
from turnstep.app.project.batches import load_batch
from turnstep.app.project.layout import ProjectError
from turnstep.app.project.specs import choose
from turnstep.app.specs.suite import load_suite

XML = f"{DEFAULT}/aiEvaluationDefinitions/{{}}.aiEvaluationDefinition-meta.xml"


def batch(given=None, agent=None, other=None, only=""):
    chosen = choose(given and Path(given), agent=agent, other=other, examples=False)
    return load_batch(chosen, other=other, examples=False, only=only)


def plays(*arguments, **options):
    suites = batch(*arguments, **options).suites
    return {file.name.partition(".")[0]: [Path(each.source).stem for each in suites[file].subjects] for file in suites}


@pytest.fixture
def resort(project):
    project.agent("Desk", "Front_Desk")
    project.agent("Desk_1", "Front_Desk")
    project.agent("Spa")
    project.spec("specs/desk.yaml", "Front_Desk")
    project.spec("tests/agents/by_bundle.yml", "Desk", "Good morning")
    project.spec(XML.format("Spa_Test"), "Spa", "A massage")
    return project


def test_every_spec_is_found_and_no_other_yaml(resort, monkeypatch):
    resort.write("specs/agentSpec.yaml", "agentType: customer\ntopics: []\n")
    resort.write("config/other.yaml", "testCases: [of another tool]\n")
    for folder in ("node_modules/x/specs", ".sfdx/specs"):
        resort.spec(f"{folder}/copy.yaml", "Spa")
    resort.write("specs/wide.yaml", resort.spec("specs/wide.yaml", "Spa").read_text().encode("utf-16"))
    expected = {"desk": ["Desk"], "wide": ["Spa"], "by_bundle": ["Desk"], "Spa_Test": ["Spa"]}
    assert plays() == plays(".") == expected
    monkeypatch.chdir(DEFAULT)
    assert plays() == expected
    assert Path(load_suite(resort.root / "specs/desk.yaml").subjects[0].source).name == "Desk.agent"


def test_a_folder_a_spec_an_agent_or_a_version_may_be_named(resort):
    desks = {"desk": ["Desk"], "by_bundle": ["Desk"]}
    assert plays("tests") == plays("by_bundle") == plays(only="morning") == {"by_bundle": ["Desk"]}
    assert plays("spa") == plays("Spa_Test") == {"Spa_Test": ["Spa"]}
    assert plays("Front_Desk") == desks
    assert plays("Desk_1") == plays(agent="Desk_1") == {name: ["Desk_1"] for name in desks}
    assert plays("Desk", other="Desk_1") == plays(other="Desk_1") == {name: ["Desk", "Desk_1"] for name in desks}
    with pytest.raises(ProjectError, match='no spec "Spa_Tests"; did you mean "Spa_Test"'):
        batch("Spa_Tests")
    resort.agent("Golf")
    with pytest.raises(ProjectError, match='the agent "Golf" has no spec'):
        batch("Golf")


def test_xml_that_was_generated_from_a_yaml_spec_is_played_once(resort):
    copy, _ = resort.spec(XML.format("Copy"), "Desk"), resort.spec(XML.format("Drifted"), "Desk", "Hello there")
    assert plays("Desk").keys() == {"desk", "by_bundle", "Drifted"}
    assert batch().notes == [f"Left out {copy}, which has the same cases as specs/desk.yaml."]


def test_an_ignored_spec_is_left_out_unless_its_folder_is_asked_for(resort):
    resort.write(".forceignore", "specs/\n")
    assert "desk" not in plays()
    assert batch().notes == ["Left out specs/desk.yaml, ignored by .forceignore."]
    assert plays("specs") == {"desk": ["Desk"]}


def test_what_cannot_be_loaded_is_named_and_stops_no_other_spec(resort):
    resort.agent("Golf", more="subagent :::\n")
    resort.spec("specs/golf.yaml", "Golf")
    resort.spec("specs/legacy.yaml", "Legacy")
    resort.write("specs/Torn-testSpec.yaml", "name: [\n")
    done = CliRunner().invoke(cli, ["test", "--list"], catch_exceptions=False)
    assert done.exit_code == 1
    assert [json.loads(line)["name"] for line in done.stdout.splitlines()] == ["Hello", "Good morning", "A massage"]
    assert "Golf.agent:8:" in done.stderr and "Torn-testSpec.yaml:2:1: error: this is not valid YAML" in done.stderr
    assert 'specs/legacy.yaml:3:14: error: no agent "Legacy" in the project; it has Desk, ' in done.stderr
    assert not batch("Spa").broken


def test_a_project_with_no_spec_says_what_one_is(project):
    with pytest.raises(ProjectError, match="there is no spec in the project"):
        batch()
