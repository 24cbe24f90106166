"""Finding the specs of a project or a folder, and those that go by a name."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from turnstep.app.project.layout import Project, ProjectError, absolute, files_under, shown
from turnstep.app.project.scripts import Scripts, Source, is_name, script_named
from turnstep.app.specs.document import SPEC_BYTES, SpecError, read_document
from turnstep.schemas.names import suggestion
from turnstep.steps.salesforce.org import project_root

_METADATA = re.compile(r"\.ai(evaluation|testing)definition(-meta\.xml)?$", re.IGNORECASE)
_YAML = re.compile(r"(?P<marked>[-_.]?(ngt)?testspec)?\.ya?ml$", re.IGNORECASE)


@dataclass(frozen=True)
class SpecFile:
    path: Path
    name: str = ""
    subject: str = ""

    @property
    def is_metadata(self) -> bool:
        return bool(_METADATA.search(self.path.name))

    @property
    def names(self) -> list[str]:
        return [_METADATA.sub("", self.path.name) if self.is_metadata else self.path.stem, self.name]


@dataclass
class Chosen:
    files: list[SpecFile]
    """YAML comes first, since the XML is generated from it."""
    agent: str | None = None
    """The script to play them on, if not their own subjects."""
    notes: list[str] = field(default_factory=list)


def choose(given: Path | None, *, agent: str | None, other: str | None, examples: bool) -> Chosen | None:
    """The specs that the arguments mean, or None if they mean one file, or an agent's examples alone."""
    if given and os.path.isdir(given):  # noqa: PTH112
        project = Project.around(given) if (root := project_root(given)) else None
        chosen = _specs_among(sorted(files_under(absolute(given))), project, asked_for=root != absolute(given))
        chosen.agent, place = agent, str(given)
    elif not (project := Project.around()) or (not is_name(str(given)) if given else agent and examples):
        return None
    else:
        chosen, place = _specs_among(project.files, project, asked_for=False), "the project"
        chosen.agent = agent
        if given:
            _keep_named(chosen, str(given), Scripts(project))
        elif version := agent or other:  # A version has only its own agent's specs to pass.
            source = Source(script_named(Path(version)))
            chosen.files = [file for file in chosen.files if _is_for(file, source, Scripts(project))]
            place += f' for "{source.name}"'
    if not chosen.files:
        way_out = 'A spec is YAML with "subjectName" and "testCases", or an AiEvaluationDefinition.'
        raise ProjectError(" ".join([f"there is no spec in {place}.", *(chosen.notes or [way_out])]))
    return chosen


def _specs_among(files: list[Path], project: Project | None, *, asked_for: bool) -> Chosen:
    """A folder in which every spec is left out was asked for on purpose."""
    metadata = [file for file in files if _METADATA.search(file.name)]
    specs = [*filter(_is_yaml_spec, files), *metadata]
    reasons = {file: project and project.why_left_out(file, metadata=file in metadata) for file in specs}
    if asked_for and all(reasons.values()):
        reasons = {}
    notes = [f"Left out {shown(file)}, {reason}." for file, reason in reasons.items() if reason]
    return Chosen([_heading(shown(file)) for file in specs if not reasons.get(file)], notes=notes)


def _is_yaml_spec(file: Path) -> bool:
    """By its name or its keys. The text is not parsed, so that a broken spec is reported and not passed over."""
    if not (found := _YAML.search(file.name)) or found["marked"]:
        return bool(found)
    try:
        with file.open("rb") as stream:
            text = stream.read(SPEC_BYTES).replace(b"\0", b"")  # which lets the keys show in UTF-16 too
    except OSError:
        return file.parent.name == "specs"
    return b"testCases" in text and (b"subjectName" in text or file.parent.name == "specs")


def _heading(path: Path) -> SpecFile:
    with suppress(SpecError):  # It is reported when the spec is loaded.
        document = read_document(path)
        return SpecFile(path, *(document[key].text() for key in ("name", "subjectName")))
    return SpecFile(path)


def _keep_named(chosen: Chosen, name: str, scripts: Scripts) -> None:
    """The specs of this name, and those of the agent of this name."""
    files, wanted = chosen.files, name.casefold()
    chosen.files = [file for file in files if wanted in map(str.casefold, [*file.names, file.subject])]
    try:
        source = scripts.find(name)
    except ProjectError as error:
        if chosen.files:
            return
        hint = suggestion(name, filter(None, (spelling for file in files for spelling in file.names)))
        raise ProjectError(f'no spec "{name}"{hint}\n{error}') from None
    own = [file for file in files if _is_for(file, source, scripts)]
    chosen.files = [file for file in files if file in own or file in chosen.files]
    if not chosen.files:
        raise ProjectError(f'the agent "{source.name}" has no spec; write one with `subjectName: {source.name}`')
    if source.bundle != source.family and source.bundle.casefold() == wanted:  # That version was asked for.
        chosen.agent = chosen.agent or str(source.path)


def _is_for(file: SpecFile, source: Source, scripts: Scripts) -> bool:
    if not file.subject:  # It is broken, or leaves its agent to be the only one.
        return len(scripts.by_agent()) == 1 or file.path.name.casefold().startswith(f"{source.name.casefold()}-")
    return file.subject.casefold() in map(str.casefold, (source.bundle, source.name, source.family))
