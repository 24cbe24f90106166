"""What a command hosts: the agents that were asked for, those that they call, and the configuration that fits them."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from turnstep.agentscript import ScriptError, fragments
from turnstep.app.project.connected import Connector
from turnstep.app.project.layout import Project, ProjectError
from turnstep.app.project.scripts import Scripts, called_name, current
from turnstep.schemas.agent import Agent, actions_of
from turnstep.schemas.config import Config
from turnstep.steps.actions.catalog import Catalog
from turnstep.steps.config.file import DEFAULT_FILE, load_config
from turnstep.steps.config.settings import Settings, read_settings
from turnstep.steps.hosting.agents import InvalidAgent, refuse_hosted
from turnstep.worker import TurnstepPlugin, read_agent

logger = logging.getLogger("turnstep.worker")

UNUSABLE = (InvalidAgent, ProjectError, ScriptError)


@dataclass
class Hosted:
    agents: list[Agent]
    config: Config
    called: list[Agent] = field(default_factory=list)
    """Those that are hosted only because another calls them."""
    connectors: dict[str, Connector] = field(default_factory=dict)
    """By target."""
    notes: list[str] = field(default_factory=list)
    """What was left out, and why."""

    @property
    def everyone(self) -> list[Agent]:
        return [*self.agents, *self.called]


def config_file(*folders: Path) -> Path | None:
    """The usual configuration, or else the first in one of these folders, or else their project's."""
    nearby = (path for folder in (Path(), *folders) if (path := folder / DEFAULT_FILE).exists())
    if found := read_settings().config or next(nearby, None):
        return found
    return project.config_file if (project := Project.around(*folders)) else None


def hosted_script(script: Path, agent: Agent) -> Hosted:
    """For running one script."""
    config = load_config(config_file(script.parent))
    hosted = Hosted([agent], config.model_copy(update={"agents": []}))
    if project := Project.around(script.parent):
        connect(hosted, project)
    # With no list of agents, a table for an unknown name is a mistake, which the worker will report.
    _drop_settings(hosted, lambda name: bool(config.agents or (project and Scripts(project).knows(name))))
    return hosted


def hosted_by_default(config: Config) -> Hosted:
    """The configuration's agents or, where it lists none, each of the project's that can run."""
    agents = [read_agent(reference, config.folder) for reference in config.agents]
    hosted = Hosted(agents, config.model_copy(update={"agents": []}))
    if not (project := Project.around(config.folder)):
        return hosted
    for name, sources in ({} if agents else Scripts(project).by_agent()).items():
        try:
            refuse_hosted(agent := current(name, sources).load())
            agents.append(agent)
        except UNUSABLE as error:
            hosted.notes.append(f"The agent {name} is left out: {error}")
    connect(hosted, project)
    _drop_settings(hosted, lambda name: Scripts(project).knows(name))
    return hosted


def worker_plugin(settings: Settings) -> TurnstepPlugin:
    """For `turnstep worker`."""
    try:
        hosted = hosted_by_default(load_config(config_file()))
    except ProjectError as error:
        raise InvalidAgent(str(error)) from None
    for note in hosted.notes:
        logger.warning("%s", note)
    return TurnstepPlugin(agents=hosted.everyone, config=hosted.config, settings=settings)


def connect(hosted: Hosted, project: Project) -> None:
    """Bind each connected agent that has no binding, and is one of the project's."""
    if not any(agent.connected for agent in hosted.agents):
        return
    catalog, callers = Catalog(hosted.config, fragments), list(hosted.agents)
    found: dict[str, Agent | None] = {}
    for caller in callers:
        for target in (each.target for each in caller.connected):
            if target in found or not (name := called_name(target)) or catalog.find(target):
                continue
            try:
                found[target] = agent = _called(name, callers, project)
            except UNUSABLE as error:
                found[target] = None
                hosted.notes.append(f"{caller.name} cannot call {target}: {error}")
                continue
            if agent not in callers:
                callers.append(agent)
                hosted.called.append(agent)
    called = {target: agent for target, agent in found.items() if agent}
    for target, agent in called.items():
        blocks = (each for caller in callers for each in caller.connected if each.target == target)
        hosted.connectors[target] = Connector(agent, (item.name for each in blocks for item in each.inputs or []))
    # A stranger's text can come back in a reply, or go out in an input, so these two rules cross with the call.
    targets = (action.target for agent in called.values() for action in actions_of(agent))
    rules = [contract.rules for target in targets if (contract := catalog.contract(target))]
    untrusted, guarded = any(each.untrusted for each in rules), any(each.guarded for each in rules)
    bindings = {name: each.binding(untrusted=untrusted, guarded=guarded) for name, each in hosted.connectors.items()}
    hosted.config = hosted.config.model_copy(update={"bindings": hosted.config.bindings | bindings})
    hosted.agents = [_following_escalations(agent, called) for agent in hosted.agents]
    hosted.called = [_following_escalations(agent, called) for agent in hosted.called]


def _following_escalations(caller: Agent, called: dict[str, Agent]) -> Agent:
    connected = [
        each.model_copy(update={"may_escalate": True}) if each.target in called else each for each in caller.connected
    ]
    return caller.model_copy(update={"connected": connected})


def _called(name: str, hosted: Sequence[Agent], project: Project) -> Agent:
    """A worker has one agent of a developer name, so one that is hosted already stands for all its versions."""
    by_name = {agent.name: agent for agent in hosted}
    if name in by_name:
        return by_name[name]
    refuse_hosted(agent := Scripts(project).find(name).load())
    return by_name.get(agent.name, agent)


def _drop_settings(hosted: Hosted, is_another_agent: Callable[[str], bool]) -> None:
    names = {agent.name for agent in hosted.everyone}
    kept = {name: table for name, table in hosted.config.agent.items() if name in names or not is_another_agent(name)}
    hosted.config = hosted.config.model_copy(update={"agent": kept})
