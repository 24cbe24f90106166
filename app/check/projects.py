"""Finding what to check, and which configuration each path is checked against."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from turnstep.app.check import salesforce_project
from turnstep.app.check.checker import Checked, check_script, failed
from turnstep.app.check.collisions import Compare
from turnstep.app.project import layout
from turnstep.app.project.scripts import is_name, script_named
from turnstep.steps.salesforce.org import MANIFEST, project_root

if TYPE_CHECKING:
    from turnstep.steps.actions.catalog import Catalog


@dataclass
class Project:
    paths: list[str] = field(default_factory=list)
    whole: bool = False
    """Whether the agents and actions that its configuration declares are checked too."""


def check_all(paths: Sequence[str], config: Path | None, compare: Compare) -> Iterator[Checked]:
    """Check `paths` against `config` if there is one, and otherwise each against its nearest."""
    if not paths and (root := project_root(Path())) and (root == Path.cwd() or not _first_in([Path()])):
        paths = [str(layout.shown(root)), *([str(config)] if config and config.suffix == ".toml" else [])]
    for file, project in _projects(paths, config).items():
        if file is None:
            yield from (one for path in project.paths for one in check_path(path, compare))
        else:
            yield from _check_project(file, project.paths, compare, whole=project.whole)


def check_path(
    path: str, compare: Compare, catalog: "Catalog | None" = None, folder: Path = Path()
) -> Iterator[Checked]:
    """Check a script, the scripts under a folder, a Python file or a `module:attribute`, relative to `folder`."""
    try:
        path = _path_of(path) if folder == Path() else path
    except layout.ProjectError as error:
        yield failed(path, "unreadable", str(error))
        return
    found = folder / path
    file = path if folder == Path() else os.path.relpath(found)
    # Unlike Path's, these tests answer False for a name that is too long or cannot be read.
    if os.path.isdir(found):  # noqa: PTH112
        scripts = scripts_under(Path(file))
        yield from (check_script(str(script), catalog, compare) for script in scripts)
        if not scripts:
            yield failed(file, "unreadable", "there is no .agent file in this folder")
    elif found.name == MANIFEST and os.path.isfile(found):  # noqa: PTH113
        yield from salesforce_project.faults(found.parent)
    elif path.endswith(".py") or (":" in path and not path.endswith(".agent") and not os.path.exists(found)):  # noqa: PTH110
        # Loading actions is slow, and a check of scripts alone has no time for it.
        from turnstep.app.check.declared import check_python

        yield from check_python(path, folder, catalog, compare)
    else:
        yield check_script(file, catalog, compare)


def scripts_under(folder: Path) -> list[Path]:
    scripts = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
        scripts += [Path(parent, name) for name in files if name.endswith(".agent") and not name.startswith(".")]
    return salesforce_project.counted(sorted(scripts), folder)


def _path_of(path: str) -> str:
    """In a Salesforce project, an agent's name stands for its script."""
    return str(script_named(Path(path))) if is_name(path) and not os.path.lexists(path) else path


def _check_project(file: Path, paths: Sequence[str], compare: Compare, *, whole: bool) -> list[Checked]:
    """Check `paths` against a configuration's bindings and, if `whole`, its own agents and actions too."""
    from turnstep.app.check.declared import check_configuration, own_imports

    with own_imports():
        config, catalog, results = check_configuration(file, compare, whole=whole)
        checked = [Checked(str(file), results)] if whole or results else []
        checked += [one for path in paths for one in check_path(path, compare, catalog)]
        if whole:
            seen = {Path(one.file).absolute() for one in checked}
            listed = (
                one for reference in config.agents for one in check_path(reference, compare, catalog, config.folder)
            )
            checked += [one for one in listed if Path(one.file).absolute() not in seen]
        return [salesforce_project.with_connected_agents(one).without(config.check.disable) for one in checked]


def _projects(paths: Sequence[str], config: Path | None) -> dict[Path | None, Project]:
    named = [Path(path) for path in paths if path.endswith(".toml")]
    others = [path for path in paths if not path.endswith(".toml")]
    if not paths and not (config := config or _first_in([Path()])):
        others = ["."]
    if len(named) == 1:
        config = named[0]
    spellings: dict[Path, Path] = {}
    projects: dict[Path | None, Project] = defaultdict(Project)

    def project_of(file: Path | None) -> Project:
        return projects[file and spellings.setdefault(file.resolve(), file)]

    for file in named if paths or not config else [config]:
        project_of(file).whole = True
    for path in others:
        # Unlike Path's, this test answers False for a name that is too long or cannot be read.
        if not os.path.isdir(path):  # noqa: PTH112
            project_of(config or _nearest(Path(path).parent)).paths.append(path)
            continue
        own = config or _first_in([Path(path)])
        if is_root := own is not None and own.resolve().parent == Path(path).resolve():
            project_of(own).whole = True
        if os.path.isfile(manifest := Path(path, MANIFEST)):  # noqa: PTH113
            project_of(own).paths.append(str(manifest))
        scripts = scripts_under(Path(path))
        for script in scripts:
            inner = _first_in(folder for folder in script.parents if folder.is_relative_to(path))
            project = project_of(config or inner or _first_in([Path()]) or _nearest(script.parent))
            project.paths.append(str(script))
            project.whole |= bool(inner and not config)
        if not scripts and not is_root:
            project_of(None).paths.append(path)
    return projects


def _nearest(folder: Path) -> Path | None:
    return _first_in([folder, Path()]) or (project.config_file if (project := layout.Project.around(folder)) else None)


def _first_in(folders: Iterable[Path]) -> Path | None:
    return next(filter(os.path.isfile, (folder / layout.CONFIG for folder in folders)), None)
