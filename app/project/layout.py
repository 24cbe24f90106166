"""Which of a project's files count: its package directories, less what `.forceignore` names."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from turnstep.steps.salesforce.org import MANIFEST, project_root

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

IGNORE_FILE = ".forceignore"
PUBLISHED = "genAiPlannerBundles"
"""Publishing an agent puts a copy of its script here, in base64, and still names it `.agent`."""
CONFIG = "turnstep.toml"
_OF_AGENTS = re.compile(r"[^.].*\.(agent|ya?ml|(ai\w+Definition|bot|genAiPlannerBundle)(-meta\.xml)?)", re.IGNORECASE)


class ProjectError(Exception):
    """The project cannot be read, or does not hold what was asked for."""


class Project:
    """Its paths are absolute. Nothing is read until it is needed, so a broken file stops only what depends on it."""

    def __init__(self, root: Path, start: Path) -> None:
        self.root, self._start = root, start
        self._patterns: dict[Path, GitIgnoreSpec | None] = {}

    @classmethod
    def around(cls, *folders: Path) -> Self | None:
        """The project that holds the first of these folders that is in one, or else the working folder."""
        for start in map(absolute, (*folders, Path())):
            if root := project_root(start):
                return cls(root, start)
        return None

    @property
    def config_file(self) -> Path | None:
        """The nearest `turnstep.toml`, up to the root."""
        files = (folder / CONFIG for folder in (self._start, *self._start.parents) if folder.is_relative_to(self.root))
        return next(map(shown, filter(os.path.isfile, files)), None)

    @cached_property
    def packages(self) -> list[Path]:
        manifest = shown(self.root / MANIFEST)
        try:
            declared = json.loads(manifest.read_bytes())
        except OSError as error:
            raise ProjectError(f"{manifest} cannot be read: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise ProjectError(f"{manifest} is not valid JSON: {error}") from None
        match declared:
            case {"packageDirectories": [_, *_] as entries} if all(map(_has_path, entries)):
                paths = (absolute(self.root / entry["path"].replace("\\", "/")) for entry in entries)
                return list(dict.fromkeys(paths))
        raise ProjectError(f'{manifest} needs "packageDirectories", a list such as [{{"path": "force-app"}}]')

    @cached_property
    def files(self) -> list[Path]:
        """Whether they count or not."""
        return sorted({file for top in (self.root, *self.packages) for file in files_under(top)})

    def why_left_out(self, file: Path, *, metadata: bool = True) -> str | None:
        """Metadata must be in a package directory. A YAML spec is none, and may be anywhere."""
        file = absolute(file)
        if file.suffix == ".agent" and PUBLISHED in file.parent.parts[-3:]:
            return f"encoded by Salesforce under {PUBLISHED}"
        if metadata and not any(map(file.is_relative_to, self.packages)):
            return f"outside the package directories of {MANIFEST}"
        for folder in file.parents:
            if (patterns := self._patterns_in(folder)) is not None:  # Only the nearest file applies.
                ignored = patterns.match_file(file.relative_to(folder).as_posix().lower())
                return f"ignored by {shown(folder / IGNORE_FILE)}" if ignored else None
        return None

    def _patterns_in(self, folder: Path) -> "GitIgnoreSpec | None":
        if folder not in self._patterns:
            file = folder / IGNORE_FILE
            self._patterns[folder] = _read_patterns(file) if os.path.isfile(file) else None  # noqa: PTH113
        return self._patterns[folder]


def files_under(top: Path) -> Iterator[Path]:
    """Those that could be an agent or a spec, but for hidden ones, npm's, and those of a project inside this one."""
    for parent, folders, files in os.walk(top):
        inner = MANIFEST in files and parent != str(top)
        folders[:] = [name for name in folders if not (inner or name.startswith(".") or name == "node_modules")]
        yield from (Path(parent, name) for name in files if not inner and _OF_AGENTS.fullmatch(name))


def absolute(path: Path) -> Path:
    """Links are kept, since a package directory may be one."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def shown(path: Path) -> Path:
    return Path(os.path.relpath(path))


def _has_path(entry: object) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("path"), str) and "\0" not in entry["path"]


def _read_patterns(file: Path) -> "GitIgnoreSpec":
    """In lower case, since Salesforce matches them in any."""
    from pathspec import GitIgnoreSpec

    try:
        lines = file.read_text(encoding="utf-8-sig").lower().splitlines()
    except OSError as error:
        raise ProjectError(f"{shown(file)} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ProjectError(f"{shown(file)} is not UTF-8 text; save it as UTF-8") from None
    patterns: list[Any] = []
    for line in lines:
        with suppress(ValueError):  # As in git, a line that is no pattern matches nothing.
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    return GitIgnoreSpec(patterns)
