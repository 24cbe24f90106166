"""The scripts of the reference to Agent Script and of the guide to checking, and what `turnstep check` prints."""

import re
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from turnstep.agentscript import parse
from turnstep.app.commands.check import check
from turnstep.app.commands.init import init
from turnstep.schemas.bundle import Bundle
from turnstep.workflows.turn.program import Program


def blocks(page, language):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def block(page, language):
    [found] = blocks(page, language)
    return found


def checked(*arguments):
    cli = typer.Typer()
    cli.command()(check)
    return CliRunner().invoke(cli, list(arguments)).stdout


SCRIPT, CHAINED = blocks("reference/agent-script.md", "agentscript")
BINDINGS = block("reference/agent-script.md", "toml")


@pytest.mark.parametrize(
    ("script", "config", "flags", "printed"),
    [
        (SCRIPT, BINDINGS, ["--strict"], "Checked 1 file: 0 errors, 0 warnings.\n"),
        (
            SCRIPT.replace("@actions.get_repair", "@actions.get_repar"),
            BINDINGS,
            [],
            block("reference/agent-script.md", "text"),
        ),
    ],
    ids=["sound", "misspelt"],
)
def test_the_reference_shows_what_is_really_printed(script, config, flags, printed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("garage.agent").write_text(script)
    Path("turnstep.toml").write_text(config)
    assert checked("garage.agent", *flags).startswith(printed)


GUIDE = "guides/check-a-script.md"
ERROR, WARNING = blocks(GUIDE, "text")
CLEAN = block(GUIDE, "console").partition("$ turnstep check\n")[2]
UNCHANGED = ("", "")
MISSPELT = ("@actions.get_ticket", "@actions.get_tickt")
VAGUE = ("Find the status and next step of one support ticket by its id.", "Gets the ticket.")


@pytest.mark.parametrize(
    ("change", "added", "arguments", "printed"),
    [
        (UNCHANGED, "", [], CLEAN),
        (MISSPELT, "", [], ERROR),
        (VAGUE, "", [], WARNING),
        (VAGUE, block(GUIDE, "toml"), [], CLEAN),
        (VAGUE, "", ["helpdesk.agent", "--format", "json"], block(GUIDE, "json")),
        (UNCHANGED, "", ["--graph"], block(GUIDE, "mermaid")),
    ],
    ids=["sound", "misspelt", "vague", "disabled", "json", "graph"],
)
def test_the_guide_shows_what_is_really_printed(change, added, arguments, printed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    init(Path())
    script, config = Path("helpdesk.agent"), Path("turnstep.toml")
    script.write_text(script.read_text().replace(*change))
    config.write_text(config.read_text() + added)
    assert checked(*arguments) == printed


def test_the_model_fills_what_the_page_says_of_a_chained_run():
    script = parse(CHAINED)
    [order] = Program(Bundle(agent=script.agent)).topics["shop"].tools
    assert (script.diagnostics, list(order.definition.parameters["properties"])) == ([], ["item", "email"])
