"""The installed command as a shell meets it: its version, its help, completion, and the locale."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# What bash does at a Tab.
TAB = """
turnstep --install-completion >/dev/null && source ~/.bashrc
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
$(complete -p turnstep | sed 's/.*-F \\([^ ]*\\).*/\\1/') turnstep
echo "${COMPREPLY[@]}"
"""


def run(*command, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | variables
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", check=True)


def test_the_version_is_the_projects():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert run("turnstep", "--version").stdout == f"turnstep {version}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ch", "check chat"), ("test --ju", "--judge --judge-model --junit"), ("check --format j", "json")],
)
def test_bash_completes_commands_flags_and_choices(typed, offered, tmp_path):
    assert run("bash", "-c", TAB, "bash", "turnstep", *typed.split(), HOME=str(tmp_path)).stdout == f"{offered}\n"


@pytest.mark.parametrize(
    ("arguments", "variables"),
    [
        (["--help"], {}),
        (["--version"], {}),
        ([], {"_TURNSTEP_COMPLETE": "complete_bash", "COMP_WORDS": "turnstep ch", "COMP_CWORD": "1"}),
    ],
)
def test_help_and_completion_import_nothing_slow(arguments, variables):
    report = run("turnstep", *arguments, PYTHONPROFILEIMPORTTIME="1", **variables).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "typer" in imported
    assert not imported & {"temporalio", "openai", "jinja2"}


def test_a_specs_cases_are_listed_as_utf_8_in_any_locale(tmp_path):
    run("turnstep", "init", tmp_path)
    (spec := tmp_path / "spec.yaml").write_text("subjectName: helpdesk\ntestCases: [{utterance: Café}]", "utf-8")
    listed = run("turnstep", "test", spec, "--list", PYTHONIOENCODING="ascii").stdout
    assert json.loads(listed)["name"] == "Café"
