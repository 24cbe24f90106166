"""The script in the reference to Agent Script, and what the manual says `turnstep check` prints for it."""

import re
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from turnstep.agentscript import parse
from turnstep.app.commands.check import check
from turnstep.schemas.bundle import Bundle
from turnstep.workflows.turn.program import Program


def blocks(page, language):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def block(page, language):
    [found] = blocks(page, language)
    return found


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
        (
            SCRIPT,
            block("guides/check-a-script.md", "toml"),
            ["--format", "json"],
            block("guides/check-a-script.md", "json"),
        ),
        (SCRIPT, BINDINGS, ["--graph"], block("guides/check-a-script.md", "mermaid")),
    ],
    ids=["sound", "misspelt", "json", "graph"],
)
def test_the_pages_show_what_is_really_printed(script, config, flags, printed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("garage.agent").write_text(script)
    Path("turnstep.toml").write_text(config)
    cli = typer.Typer()
    cli.command()(check)
    assert CliRunner().invoke(cli, ["garage.agent", *flags]).stdout.startswith(printed)


def test_the_model_fills_what_the_page_says_of_a_chained_run():
    script = parse(CHAINED)
    [order] = Program(Bundle(agent=script.agent)).topics["shop"].tools
    assert (script.diagnostics, list(order.definition.parameters["properties"])) == ([], ["item", "email"])
