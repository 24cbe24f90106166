"""The reference to every command. `python -m tests.docs.commands` writes it below the page's opening."""

import re
from pathlib import Path

import typer.main

from turnstep.app.cli import cli

PAGE = Path(__file__).parents[2] / "docs/reference/commands.md"
MARK = "<!-- The rest is written from the code by `python -m tests.docs.commands`. -->\n"


def page():
    root = typer.main.get_command(cli)
    sections = [["## turnstep", usage("turnstep", root, "COMMAND"), table(root)]]
    for name, command in root.commands.items():
        sections.append(
            [f"## turnstep {name}", prose(command.help), usage(f"turnstep {name}", command), table(command)]
        )
    opening = PAGE.read_text("utf-8").partition(MARK)[0]
    return opening + MARK + "".join(f"\n{part}\n" for section in sections for part in section if part)


def usage(name, command, *more):
    arguments = [each for each in command.params if is_argument(each)]
    words = [spelling(each) if each.required else f"[{spelling(each)}]" for each in arguments]
    flags = ["[FLAGS]"] if len(arguments) < len(command.params) else []
    return f"```text\n{' '.join([name, *flags, *words, *more])}\n```"


def table(command):
    rows = [f"| `{spelling(each)}` | {default(each)} | {meaning(each)} |" for each in command.params]
    return "\n".join(["| Argument or flag | Default | Meaning |", "|---|---|---|", *rows]) if rows else ""


def is_argument(parameter):
    return parameter.param_type_name == "argument"


def spelling(parameter):
    if is_argument(parameter):
        return (parameter.metavar or parameter.name.upper()).strip("[].") + ("..." if parameter.nargs == -1 else "")
    if parameter.is_flag:
        return "`, `".join([*parameter.opts, *parameter.secondary_opts])
    return f"{parameter.opts[0]} {parameter.metavar or value(parameter)}"


def value(parameter):
    kind = parameter.type_descriptor.annotation
    return {int: "N", float: "N", Path: "FILE"}.get(kind, parameter.opts[0].removeprefix("--").upper())


def default(parameter):
    if parameter.required:
        return "required"
    if parameter.envvar:
        return f"`{parameter.envvar}`"
    if parameter.secondary_opts and parameter.default is not None:
        return f"`{(parameter.opts if parameter.default else parameter.secondary_opts)[0]}`"
    return "" if parameter.default is False or parameter.default in (None, "") else f"`{parameter.default}`"


def meaning(parameter):
    low, high = parameter.min, parameter.max
    bounds = "" if low is None else f" At least {low}." if high is None else f" From {low} to {high:,}."
    choices = " or ".join(f"`{each}`" for each in parameter.type_descriptor.choices or ())
    return prose(parameter.help) + bounds + (f" It is {choices}." if choices else "")


def prose(text):
    return re.sub(r"--[a-z-]+|TURNSTEP_\w+|turnstep\.toml|module:attribute", r"`\g<0>`", text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
