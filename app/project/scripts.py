"""A project's agents, by name.

An agent goes by its bundle's folder and by its developer name, in any letter case. Retrieving a published agent gives
bundles such as NAME_1 and NAME_2 beside the draft NAME, all with one developer name. That name then means the draft, or
else the highest version.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import dropwhile
from pathlib import Path

from turnstep.agentscript import Script, ScriptError
from turnstep.agentscript.loading import parse_file
from turnstep.app.project.layout import PUBLISHED, Project, ProjectError, shown
from turnstep.schemas.agent import Agent
from turnstep.schemas.names import suggestion
from turnstep.steps.salesforce.org import MANIFEST

_VERSIONED = re.compile(r"(.+)_v?(\d+)", re.IGNORECASE)
_NAME_LINE = re.compile(r'\s+(?:developer|agent)_name:\s*"(\w+)"')


@dataclass(frozen=True)
class Source:
    """One script of a project."""

    path: Path

    @property
    def bundle(self) -> str:
        folder = self.path.absolute().parent
        return folder.name if folder.parent.name == "aiAuthoringBundles" else self.path.stem

    @property
    def family(self) -> str:
        return _family(self.bundle)

    @property
    def version(self) -> float:
        return int(found[2]) if (found := _VERSIONED.fullmatch(self.bundle)) else float("inf")

    @cached_property
    def script(self) -> Script:
        return parse_file(self.path)

    @property
    def name(self) -> str:
        """A script that does not load still claims its name, so that an older version never stands in for it."""
        if self.script.agent:
            return self.script.agent.name
        config = dropwhile(lambda line: not line.startswith("config"), self.script.lines)
        return next((found[1] for line in config if (found := _NAME_LINE.match(line))), self.family)

    def load(self) -> Agent:
        if self.script.agent is None:
            raise ScriptError(self.script.diagnostics)
        return self.script.agent


class Scripts:
    """Raises `ProjectError`."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.sources: list[Source] = []
        self._left_out: dict[Source, str] = {}
        for source in (Source(shown(file)) for file in project.files if file.suffix == ".agent"):
            if reason := project.why_left_out(source.path):
                self._left_out[source] = reason
            else:
                self.sources.append(source)

    def find(self, name: str) -> Source:
        wanted = name.casefold()
        for key in ("bundle", "name", "family"):  # The first needs no script to be read.
            if found := [source for source in self.sources if getattr(source, key).casefold() == wanted]:
                return current(name, found)
        raise ProjectError(self._why_not_found(name))

    def by_agent(self) -> dict[str, list[Source]]:
        """The scripts of each developer name."""
        groups = defaultdict(list)
        for source in self.sources:
            groups[source.name].append(source)
        return groups

    def only(self) -> Source:
        """The project's agent, if it has just one."""
        agents = self.by_agent()
        if len(agents) > 1:
            raise ProjectError(f"the project has {len(agents)} agents; name one of {', '.join(sorted(agents))}")
        if not agents:
            raise ProjectError(self.why_empty())
        return current(*agents.popitem())

    def why_empty(self) -> str:
        if reasons := dict.fromkeys(self._left_out.values()):
            return f"every script of the project is {' or '.join(reasons)}"
        folders = ", ".join(str(shown(folder)) for folder in self._project.packages)
        return f"there is no .agent file in the package directories of {MANIFEST} ({folders})"

    def knows(self, name: str) -> bool:
        """Whether any script has this developer name, even one that is left out."""
        return any(name in (source.bundle, source.name) for source in [*self.sources, *self._left_out])

    def _why_not_found(self, name: str) -> str:
        wanted, missing = name.casefold(), f'no agent "{name}" in the project'
        for source, reason in self._left_out.items():
            if wanted in (source.bundle.casefold(), source.name.casefold()):
                return f"{missing}: {source.path} is {reason}; give that path to use it"
        for folder in dict.fromkeys(file.parent for file in self._project.files):
            spellings = (folder.name.casefold(), _family(folder.name).casefold())
            if folder.parent.name in ("bots", PUBLISHED) and wanted in spellings:
                return f"{missing}: {shown(folder)} has no Agent Script; retrieve its AiAuthoringBundle, if it has one"
        if not self.sources:
            return f"{missing}: {self.why_empty()}"
        known = sorted({spelling for source in self.sources for spelling in (source.bundle, source.name)})
        way_out = suggestion(name, known) or (f"; it has {', '.join(known)}" if len(known) <= 20 else "")
        return missing + way_out


def current(name: str, sources: list[Source]) -> Source:
    """The one that a name means, among the scripts that go by it."""
    latest = max(source.version for source in sources)
    rivals = [source for source in sources if source.version == latest]
    if len({source.family.casefold() for source in sources}) > 1:
        rivals = sources
    if len(rivals) > 1:
        paths = " or ".join(str(source.path) for source in rivals)
        raise ProjectError(f'"{name}" could be {paths}; give the path of one, or put the others in .forceignore')
    return rivals[0]


def _family(name: str) -> str:
    """A bundle's name without its version."""
    return found[1] if (found := _VERSIONED.fullmatch(name)) else name


def called_name(target: str) -> str | None:
    """The agent that a connected agent's target names."""
    scheme, _, name = target.partition("://")
    return name if scheme in ("agent", "agentforce") else None


def script_named(given: Path | None) -> Path:
    """The script that a command's argument means: a path, or in a project an agent's name or its bundle's folder."""
    project = Project.around()
    if given is None:
        if project is None:
            raise ProjectError(f"give an Agent Script file, or run this in a folder that has {MANIFEST}")
        return Scripts(project).only().path
    if given.suffix != ".agent" and (bundled := list(given.glob("*.agent"))[:2]) and len(bundled) == 1:
        return bundled[0]
    return Scripts(project).find(str(given)).path if project and is_name(str(given)) else given


def is_name(text: str) -> bool:
    """Whether an argument is an agent's name, and not a file or a `module:attribute`."""
    return bool(re.fullmatch(r"[\w -]{1,200}", text)) and not Path(text).is_file()
