"""From a file or its text to an agent."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from turnstep.agentscript import blocks, grammar, salesforce
from turnstep.agentscript.cursor import TooDeep
from turnstep.agentscript.diagnostics import Diagnostic, Report, ScriptError
from turnstep.schemas.agent import Agent
from turnstep.schemas.limits import MIB, SCRIPT_BYTES, SCRIPT_NESTING

_TOO_LARGE = f"the script is over the size limit of {SCRIPT_BYTES // MIB} MiB; split it into connected agents"
_TOO_DEEP = f"this is past the limit of {SCRIPT_NESTING} levels of nesting, where an `if` counts as two; flatten it"


@dataclass(frozen=True)
class Script:
    """What came of reading a script."""

    agent: Agent | None
    """None if any diagnostic is an error."""
    diagnostics: list[Diagnostic]
    """Errors and warnings, in source order."""
    lines: list[str] = field(default_factory=list, repr=False)


def load(path: str | os.PathLike[str]) -> Agent:
    """The agent in an Agent Script file. Raises `ScriptError`, with every error, if there is any."""
    script = parse_file(path)
    if script.agent is None:
        raise ScriptError(script.diagnostics)
    return script.agent


def parse_file(path: str | os.PathLike[str]) -> Script:
    """Read a file. Whatever is wrong, even with the file itself, comes back as a diagnostic."""
    file = os.fspath(path)
    try:
        with Path(file).open("rb") as stream:
            data = stream.read(SCRIPT_BYTES + 1)
    except OSError as error:
        return _refused(file, "unreadable", f"cannot read the file: {error.strerror}; check the path")
    if len(data) > SCRIPT_BYTES:
        return _refused(file, "limit", _TOO_LARGE)
    # Bytes that are not UTF-8 become lone surrogates, which `parse` reports with their line and column.
    return parse(data.decode(errors="surrogateescape"), file)


def parse(text: str, file: str = "script.agent") -> Script:
    """Read a script's text. `file` is for diagnostics, and names an agent that has no `config`."""
    if len(text) > SCRIPT_BYTES or len(text.encode(errors="replace")) > SCRIPT_BYTES:
        return _refused(file, "limit", _TOO_LARGE)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n")
    report = Report(file, lines)
    agent = None
    if broken := re.search("[\ud800-\udfff]", text):
        at = (text.count("\n", 0, broken.start()) + 1, broken.start() - text.rfind("\n", 0, broken.start()))
        report.error(at, "unreadable", "this is not UTF-8 text; save the file as UTF-8")
    else:
        try:
            tree = grammar.parse(report)
            if agent := blocks.agent(tree, Path(file).stem.encode(errors="replace").decode(), report):
                for place, message in salesforce.objections(tree, agent):
                    report.warn(place, "platform-rule", message)
        except TooDeep as error:
            report.error(error.at, "limit", _TOO_DEEP)
    return Script(agent, sorted(report.diagnostics, key=lambda found: (found.line, found.column)), lines)


def _refused(file: str, code: str, message: str) -> Script:
    return Script(None, [Diagnostic(file, "error", code, message)])
