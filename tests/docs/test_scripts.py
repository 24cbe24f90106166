"""The script of docs/agent-script.md, and what that page and docs/check.md say `turnstep check` prints for it."""

import re
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from turnstep.app.commands.check import check


def block(page, language):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    [found] = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    return found


SCRIPT = block("agent-script.md", "agentscript")
BINDINGS = block("agent-script.md", "toml")


@pytest.mark.parametrize(
    ("script", "config", "flags", "printed"),
    [
        (SCRIPT, BINDINGS, ["--strict"], "Checked 1 file: 0 errors, 0 warnings.\n"),
        (SCRIPT.replace("@actions.get_repair", "@actions.get_repar"), BINDINGS, [], block("agent-script.md", "text")),
        (SCRIPT, block("check.md", "toml"), ["--format", "json"], block("check.md", "json")),
        (SCRIPT, BINDINGS, ["--graph"], block("check.md", "mermaid")),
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
