"""What `check` does differently in a Salesforce project: the scripts that count, and the project's own faults."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from turnstep.agentscript import Diagnostic
from turnstep.app.check.checker import Checked
from turnstep.app.project.layout import CONFIG, Project, ProjectError, absolute, shown
from turnstep.app.project.scripts import Scripts, called_name, current
from turnstep.steps.salesforce.org import MANIFEST, project_root

CODE = "project-layout"


def counted(scripts: list[Path], folder: Path) -> list[Path]:
    """Those of a folder's scripts that their project counts. A part with none was asked for on purpose."""
    projects: dict[Path, Project] = {}
    reasons = {}
    for script in scripts:
        if root := project_root(script.parent):
            between = (each for each in absolute(script).parents if root in each.parents)
            if not any(os.path.isfile(each / CONFIG) for each in between):  # noqa: PTH113
                with suppress(ProjectError):  # `faults` reports it.
                    reasons[script] = projects.setdefault(root, Project(root, root)).why_left_out(script)
    kept = [script for script in scripts if not reasons.get(script)]
    if not kept and project_root(folder) not in (None, absolute(folder)):
        return scripts
    for reason, number in Counter(filter(None, reasons.values())).items():
        print(f"Left out {number} script{'s' * (number != 1)}, {reason}.", file=sys.stderr)
    return kept


def faults(folder: Path) -> Iterator[Checked]:
    """Those of the project whose root this is, if it has any."""
    root = absolute(folder)
    project, manifest = Project(root, root), str(shown(root / MANIFEST))
    try:
        found = [Diagnostic(manifest, "warning", CODE, message) for message in _warnings(project)]
    except ProjectError as error:
        found = [Diagnostic(manifest, "error", "configuration", str(error).removeprefix(f"{manifest} "))]
    if found:
        yield Checked(manifest, found)


def _warnings(project: Project) -> Iterator[str]:
    for package in project.packages:
        if not os.path.isdir(package):  # noqa: PTH112
            yield f'the package directory "{shown(package)}" does not exist; create it, or take it off the list'
    for name, sources in Scripts(project).by_agent().items():
        try:
            current(name, sources)
        except ProjectError as error:
            yield str(error)


def with_connected_agents(checked: Checked) -> Checked:
    """A connected agent needs no binding if the project has it."""
    if not (checked.agent and checked.agent.connected and (project := Project.around(Path(checked.file).parent))):
        return checked
    targets = {each.at: each.target for each in checked.agent.connected}
    kept = []
    for found in checked.diagnostics:
        target = targets.get((found.line or 0, found.column or 0), "") if found.code == "unbound-target" else ""
        try:
            if name := called_name(target):
                Scripts(project).find(name)
            else:
                kept.append(found)
        except ProjectError as error:
            kept.append(replace(found, message=f"{found.message} ({error})"))
    return replace(checked, diagnostics=kept)
