"""Which configuration each of the given paths is checked against."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from turnstep.app.check.checker import Checked, check_path, scripts_under

_CONFIG = "turnstep.toml"


@dataclass
class Project:
    paths: list[str] = field(default_factory=list)
    whole: bool = False
    """Whether the agents and actions that its configuration declares are checked too."""


def check_all(paths: Sequence[str], config: Path | None) -> Iterator[Checked]:
    """Check `paths` against `config` if there is one, and otherwise each against its nearest."""
    for file, project in _projects(paths, config).items():
        if file is None:
            yield from (one for path in project.paths for one in check_path(path))
        else:
            # Reading a configuration brings in Temporal, which a check of scripts alone has no time for.
            from turnstep.app.check.declared import check_project

            yield from check_project(file, project.paths, whole=project.whole)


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
            project_of(config or _first_in([Path(path).parent, Path()])).paths.append(path)
            continue
        own = config or _first_in([Path(path)])
        if is_root := own is not None and own.resolve().parent == Path(path).resolve():
            project_of(own).whole = True
        scripts = scripts_under(Path(path))
        for script in scripts:
            inner = _first_in(folder for folder in script.parents if folder.is_relative_to(path))
            project = project_of(config or inner or _first_in([Path()]))
            project.paths.append(str(script))
            project.whole |= bool(inner and not config)
        if not scripts and not is_root:
            project_of(None).paths.append(path)
    return projects


def _first_in(folders: Iterable[Path]) -> Path | None:
    return next(filter(os.path.isfile, (folder / _CONFIG for folder in folders)), None)
