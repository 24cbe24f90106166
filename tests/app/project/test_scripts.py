"""Finding a project's agents by name, and `check` among them."""

import base64
import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.app.project.projects import DEFAULT
from turnstep.app.cli import cli
from turnstep.app.project.layout import ProjectError
from turnstep.app.project.scripts import script_named

BROKEN = "subagent :::\n"


def found(name=None):
    return script_named(name and Path(name))


def refusal(name=None):
    with pytest.raises(ProjectError) as raised:
        found(name)
    return str(raised.value)


def check(*arguments, status=0):
    done = CliRunner().invoke(cli, ["check", "--no-meaning", *arguments], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def checked(*arguments, status=0):
    lines = check("--format", "json", *arguments, status=status).stdout.splitlines()
    return {Path(each["file"]).name: [one["code"] for one in each["diagnostics"]] for each in map(json.loads, lines)}


def test_an_agent_goes_by_its_bundle_and_its_developer_name_from_any_folder(project, monkeypatch):
    project.packages(".\\force-app\\", "more\\service", "gone", "force-app/main")
    desk, spa = project.agent("Desk", "Front_Desk"), project.agent("Spa", under="more/service/a/b")
    project.agent("Other", more=BROKEN)
    assert [found(name) for name in ("Desk", "front_desk", "SPA", str(spa.parent))] == [desk, desk, spa, spa]
    monkeypatch.chdir(DEFAULT)
    assert found("Spa").resolve() == project.root / spa


def test_a_name_means_the_draft_or_else_the_highest_version(project):
    first, _, tenth = (project.agent(bundle, "Desk") for bundle in ("Desk_1", "Desk_v2", "Desk_10"))
    assert (found("Desk"), found(), found("Desk_1")) == (tenth, tenth, first)
    broken = project.agent("Desk_11", "Desk", more=BROKEN)
    assert found("Desk") == broken
    draft = project.agent("Desk")
    assert (found("Desk"), found()) == (draft, draft)


def test_two_agents_of_one_name_are_both_named_and_stop_no_other(project):
    project.packages("force-app", "second", "gone")
    one, other, spa = project.agent("Desk"), project.agent("Desk", under="second"), project.agent("Spa")
    assert f"could be {one} or {other}; give the path of one" in refusal("Desk")
    assert found("Spa") == spa
    assert refusal() == "the project has 2 agents; name one of Desk, Spa"
    assert checked(".")["sfdx-project.json"] == ["project-layout"] * 2
    project.write("turnstep.toml", '[check]\ndisable = ["project-layout"]\n')
    assert not checked(".")["sfdx-project.json"]


@pytest.mark.parametrize("pattern", ["**/old/**", "OLD/", "force-app/main/old", "*.agent\n!Desk.agent", "!\nold  "])
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_what_forceignore_names_is_left_out_with_the_reason(project, pattern, saved):
    project.write(".forceignore", saved(f"{pattern}\n# old\n").encode())
    desk, old = project.agent("Desk"), project.agent("Old_Desk", under="force-app/main/old")
    assert found() == desk
    assert f"{old} is ignored by .forceignore; give that path" in refusal("Old_Desk")
    assert found(str(old)) == old


def test_only_the_nearest_forceignore_applies(project):
    project.write(".forceignore", "Desk\n")
    project.write("force-app/.forceignore", "/main/default/*/Spa/\n")
    desk, _ = project.agent("Desk"), project.agent("Spa")
    assert found() == desk


def test_the_encoded_copy_of_a_published_script_is_no_agent(project):
    desk, published = project.agent("Desk"), f"{DEFAULT}/genAiPlannerBundles/Desk_v3"
    project.write(f"{published}/Desk_v3.genAiPlannerBundle", "<GenAiPlannerBundle/>")
    project.write(f"{published}/agentScript/Desk_v3_definition.agent", base64.b64encode(desk.read_bytes()))
    assert (found(), list(checked("."))) == (desk, ["Desk.agent"])
    desk.unlink()
    assert "Desk_v3 has no Agent Script; retrieve its AiAuthoringBundle" in refusal("Desk")


def test_a_missing_agent_is_explained(project):
    assert "there is no .agent file in the package directories of sfdx-project.json (force-app)" in refusal()
    project.agent("Desk")
    project.agent("Future", under="later")
    project.write(f"{DEFAULT}/bots/Legacy/Legacy.bot-meta.xml", "<Bot/>")
    assert refusal("Dsk") == 'no agent "Dsk" in the project; did you mean "Desk"?'
    assert "is outside the package directories" in refusal("Future")
    assert "bots/Legacy has no Agent Script" in refusal("Legacy")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{"packageDirectories": [,]}', "is not valid JSON: Expecting value: line 1"),
        (b"\xff{", "is not valid JSON"),
        (b"[]", 'needs "packageDirectories"'),
        (b'{"packageDirectories": ["force-app"]}', 'needs "packageDirectories"'),
    ],
)
def test_a_broken_manifest_is_named_and_a_path_still_works(project, text, cause):
    desk = project.agent("Desk")
    project.write("sfdx-project.json", text)
    assert refusal("Desk").startswith(f"sfdx-project.json {cause}")
    assert checked(".", status=1)["sfdx-project.json"] == ["configuration"]
    assert list(checked(str(desk))) == ["Desk.agent"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_is_read_as_windows_saves_it(project, encoding):
    project.write("sfdx-project.json", '{"packageDirectories":\r\n[{"path": "force-app"}]}\r\n'.encode(encoding))
    assert project.agent("Desk") == found()


def test_check_takes_the_projects_scripts_and_says_what_it_left_out(project, monkeypatch):
    project.agent("Desk")
    project.agent("Spa", "Day_Spa")
    project.write(".forceignore", "**/old/**\n")
    for under in ("force-app/old", "later", "node_modules/x", ".sfdx/agents", "force-app/node_modules"):
        project.agent("Bad", under=under, more=BROKEN)
    assert list(checked(".")) == list(checked()) == ["Desk.agent", "Spa.agent"]
    assert check().stderr.splitlines() == [
        "Left out 1 script, ignored by .forceignore.",
        "Left out 1 script, outside the package directories of sfdx-project.json.",
    ]
    assert list(checked("Day_Spa")) == ["Spa.agent"]
    assert list(checked("later", status=1)) == ["Bad.agent"]
    assert 'did you mean "Desk"' in check("Dsk", "Spa", status=1).stdout
    project.write("turnstep.toml", "")
    monkeypatch.chdir(DEFAULT)
    assert list(checked()) == ["turnstep.toml", "Desk.agent", "Spa.agent"]


def test_check_wants_a_binding_only_for_a_connected_agent_that_the_project_lacks(project, monkeypatch):
    block = 'connected_subagent {0}:\n  target: "agent://{0}"\n  description: "Takes bookings"\n'
    project.agent("Desk", more=block.format("Spa") + block.format("Golf"))
    project.agent("Spa")
    project.write("turnstep.toml", "")
    monkeypatch.chdir(DEFAULT)
    assert re.findall(r'"agent://(\w+)".*no agent "Golf" in the project', check("Desk").stdout) == ["Golf"]
    assert checked("Desk")["Desk.agent"].count("unbound-target") == 1


def test_outside_a_project_a_name_is_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert found("Desk") == Path("Desk")
    assert refusal() == "give an Agent Script file, or run this in a folder that has sfdx-project.json"
