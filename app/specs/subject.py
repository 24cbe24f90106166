"""The agent under test: finding it, and the names that a spec may use for its parts."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from turnstep import agentscript
from turnstep.agentscript import fragments
from turnstep.agentscript.loading import parse_file
from turnstep.app.project.hosted import config_file
from turnstep.app.project.layout import Project, ProjectError
from turnstep.app.project.scripts import Scripts
from turnstep.app.specs.document import Node, way_out
from turnstep.app.specs.values import ANY
from turnstep.schemas.agent import Action, Agent, Escalate, SetVariables, Variable
from turnstep.schemas.bundle import Bundle
from turnstep.schemas.config import AgentSettings, Config, bindings_of
from turnstep.schemas.value_types import SCALARS
from turnstep.steps.actions.catalog import Catalog
from turnstep.steps.config.file import load_config
from turnstep.steps.hosting.agents import with_contracts
from turnstep.worker import read_agent
from turnstep.workflows.turn.program import CompiledTool, Program


@dataclass(frozen=True)
class Subject:
    """One version of an agent."""

    source: str
    """Its script's path, or its `module:attribute`."""
    program: Program

    @property
    def agent(self) -> Agent:
        return self.program.agent

    @property
    def actions(self) -> list[Action]:
        own = [action for topic in self.program.topics.values() for action in topic.actions.values()]
        return [*own, *self.agent.connected]

    @property
    def tools(self) -> list[CompiledTool]:
        return [tool for topic in self.program.topics.values() for tool in topic.tools]


def versions(agents: list[tuple[str, Agent]], config: Config) -> list[Subject]:
    """A later version with no settings of its own takes the first one's, as far as it has those topics."""
    catalog, first = Catalog(config, fragments), agents[0][1]
    subjects = []
    for source, agent in agents:
        settings = config.agent.get(agent.name) or config.agent.get(first.name, AgentSettings())
        if agent is not first:
            kept = {topic.name: settings.topics[topic.name] for topic in agent.topics if topic.name in settings.topics}
            settings = settings.model_copy(update={"topics": kept})
        bundle = with_contracts(Bundle(agent=agent, settings=settings), catalog.contract)
        subjects.append(Subject(source, Program(bundle)))
    return subjects


def configuration(*folders: Path) -> Config:
    """The usual configuration, or else the first in one of these folders, or else their project's."""
    return load_config(config_file(*folders))


def find_agent(name: Node, config: Config) -> tuple[str, Agent]:
    """The agent that `subjectName` names, among the configuration's, the scripts beside the spec, and the project's."""
    wanted = name.text()
    configured = {_source(each, config): read_agent(each, config.folder) for each in config.agents}
    found = {source: agent for source, agent in configured.items() if wanted in ("", agent.name)}
    if not found:
        scripts = {str(path): parse_file(path) for path in sorted(name.faults.file.parent.glob("*.agent"))}
        beside = {source: script.agent for source, script in scripts.items() if script.agent}
        found = {source: agent for source, agent in beside.items() if wanted in ("", agent.name)}
        broken = [each for script in scripts.values() if not script.agent for each in script.diagnostics]
        if not found and (project := Project.around(name.faults.file.parent)):
            try:
                source = Scripts(project).find(wanted) if wanted else Scripts(project).only()
                return str(source.path), source.load()
            except ProjectError as error:
                if not broken:
                    name.fault(str(error))
                    name.faults.raise_any()
        if broken and not found:  # the agent may well be in one of these
            raise agentscript.ScriptError(broken)
        if not found:
            known = sorted({agent.name for agent in [*configured.values(), *beside.values()]})
            missing = f'no agent "{wanted}"' if wanted else "no agent"
            hint = way_out(wanted, known) or "; give its script with --agent"
            name.fault(f"{missing} in the configuration or beside the spec{hint}")
    if len(found) > 1:
        name.fault(f"this could be any of {', '.join(found)}; choose with --agent")
    name.faults.raise_any()
    return found.popitem()


def _source(reference: str, config: Config) -> str:
    path = config.folder / reference
    if not path.is_file():
        return reference
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


class Names:
    """What a spec may name, with declared types. Where versions are compared, a name in either will do."""

    def __init__(self, subjects: list[Subject]) -> None:
        self.topics: list[str] = []
        self.variables: dict[str, str] = {}
        self.parameters: dict[str, dict[str, str]] = {}
        """By tool."""
        self.outputs: dict[str, dict[str, str]] = {}
        """By action, by each tool that calls one, and by each check and guard."""
        self.wrappers: dict[str, list[str]] = {}
        """By action: the tools that call it."""
        self.inputs: dict[str, dict[str, str]] = {}
        """By action."""
        self.declared: list[Variable] = []
        self.handoffs: dict[str, str] = {}
        """Connected agents, by their own name and by the one in their target."""
        self.agent = subjects[0].agent.name
        self.escalates = any(isinstance(tool.does, Escalate) for subject in subjects for tool in subject.tools)
        for subject in reversed(subjects):
            self._add(subject)
        self.callable = dict.fromkeys([*self.parameters, *self.wrappers])
        """Tools, then actions."""

    def _add(self, subject: Subject) -> None:
        program = subject.program
        self.topics = list(dict.fromkeys([*program.topics, *program.connected, *self.topics]))
        self.variables |= {name: variable.type for name, variable in program.variables.items()}
        self.declared += program.variables.values()
        for name, connected in program.connected.items():
            self.handoffs |= {connected.target.rpartition("://")[2]: name, name: name}
        for action in subject.actions:
            self.inputs.setdefault(action.name, {}).update(_inputs(action, program))
            self.wrappers.setdefault(action.name, [])
            self._add_outputs(action.name, action)
        checks = [contract.rules.check for contract in program.bundle.contracts.values()]
        for name in filter(None, [*checks, *bindings_of(program.settings)]):
            for spelling in (name, name.rpartition(".")[2]):
                self.outputs.setdefault(spelling, {})
        for tool in subject.tools:
            self.parameters.setdefault(tool.name, {}).update(_parameters(tool, program))
            if tool.action:
                self.wrappers[tool.action.name].append(tool.name)
                self._add_outputs(tool.name, tool.action)

    def _add_outputs(self, name: str, action: Action) -> None:
        self.outputs.setdefault(name, {}).update({output.name: output.type for output in action.outputs})


def _parameters(tool: CompiledTool, program: Program) -> Iterator[tuple[str, str]]:
    for name in tool.chain.added:
        declared = str((tool.definition.parameters or {})["properties"][name].get("type"))
        yield name, declared if declared in SCALARS else ANY
    if isinstance(tool.does, SetVariables):
        yield from ((name, program.variables[name].type) for name in tool.does.asked)
    elif tool.action:
        yield from _inputs(tool.action, program)


def _inputs(action: Action, program: Program) -> Iterator[tuple[str, str]]:
    if action.inputs is not None:
        yield from ((each.name, each.type) for each in action.inputs)
    elif contract := program.bundle.contracts.get(action.target):
        for name, schema in (contract.parameters or {}).get("properties", {}).items():
            declared = str(schema.get("type")) if isinstance(schema, dict) else ANY
            yield name, declared if declared in SCALARS else ANY
