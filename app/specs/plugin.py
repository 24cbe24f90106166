"""The worker of a test run: production's own, but for the cache and what answers an action."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from turnstep.agentscript import fragments
from turnstep.app.project.hosted import Hosted
from turnstep.app.samples import simulate
from turnstep.app.specs.cases import Stubs
from turnstep.app.specs.subject import Subject
from turnstep.schemas.calls import Call, Contract, Outcome
from turnstep.schemas.config import AgentSettings, Config
from turnstep.schemas.events import Failure
from turnstep.schemas.frozen import Json
from turnstep.steps.actions.catalog import Catalog
from turnstep.steps.actions.declare import ActionFailed
from turnstep.steps.actions.registry import Registry, Simulation
from turnstep.steps.actions.runner import Runner, Select
from turnstep.steps.config.settings import Settings
from turnstep.worker import TurnstepPlugin

Stub = Json | Failure | Outcome


@dataclass(frozen=True)
class Stubbing:
    """The stubs of the turn that a conversation is taking."""

    subject: Subject
    stubs: Stubs
    calls: dict[str, list[str]]
    """The keys of the conversation's calls so far, by the name of their stub."""

    def answer(self, call: Call) -> Stub | None:
        """A tool's own stub wins over its action's."""
        tools = [tool for tool in self.subject.tools if tool.name == call.action_id]
        actions = [tool.action.name for tool in tools if tool.action and tool.action.target == call.target]
        names = (call.action_id, *actions, call.action_id.rpartition(".")[2])  # A check may go without its module.
        name = next((name for name in names if name in self.stubs), "")
        if not isinstance(stub := self.stubs.get(name), list):
            return stub
        keys = self.calls[name] = list(dict.fromkeys([*self.calls.get(name, []), call.key]))  # A retry is no new call.
        outcome = stub[min(keys.index(call.key), len(stub) - 1)]
        return outcome.failure or outcome


class SpecPlugin(TurnstepPlugin):
    """Serves each version of the agent under a name of its own."""

    def __init__(self, subjects: list[Subject], config: Config, *, live: bool, hosted: Hosted) -> None:
        self.names = [subjects[0].agent.name + "_compared" * number for number in range(len(subjects))]
        self.stubbings: dict[str, Stubbing] = {}
        """By conversation id."""
        self._live, self._connected = live, set(hosted.connectors)
        named = dict(zip(self.names, subjects, strict=True))
        settings = {name: _uncached(subject.program.settings) for name, subject in named.items()}
        settings |= {each.name: _uncached(config.agent.get(each.name, AgentSettings())) for each in hosted.called}
        agents = [subject.agent.model_copy(update={"name": name}) for name, subject in named.items()]
        super().__init__(
            agents=[*agents, *hosted.called],
            config=config.model_copy(update={"agents": [], "agent": settings}),
        )

    @cached_property
    def _settings(self) -> Settings:
        # A deployment's cache must see nothing of a test.
        return super()._settings.model_copy(update={"cache_url": None})

    @cached_property
    def _registry(self) -> Registry:
        return _StubRegistry(self._config, self.stubbings, self._select, self._connected, live=self._live)


def _uncached(settings: AgentSettings) -> AgentSettings:
    topics = {name: topic.model_copy(update={"cache_variants": 0}) for name, topic in settings.topics.items()}
    return settings.model_copy(update={"cache_variants": 0, "topics": topics, "on_waiting": None})


class _StubRegistry(Registry):
    """Bindings keep their descriptions, constraints, order and confirmations, since those shape the model's choices.

    Unless the run is live, none is prepared or connected, so it needs no secret and can change nothing.
    """

    def __init__(
        self, config: Config, stubbings: dict[str, Stubbing], select: Select, connected: set[str], *, live: bool
    ) -> None:
        super().__init__(config if live else Config(), fragments, select=select)
        self._described = self.catalog if live else Catalog(config, fragments)
        self._stubbings, self._connected, self._live = stubbings, connected, live

    def contract(self, target: str) -> Contract | None:
        """A case judges one turn, so that must wait for a background action, and see its outputs."""
        contract = self._described.contract(target)
        if not (contract and contract.plan and contract.rules.background):
            return contract
        rules = contract.rules.model_copy(update={"background": False})
        return contract.model_copy(update={"plan": contract.plan.model_copy(update={"rules": rules})})

    def _runner(self, call: Call) -> Runner[Any]:
        stubbing = self._stubbings.get(call.conversation_id or "")
        stub = stubbing.answer(call) if stubbing else None
        if self._live and stub is None:
            return super()._runner(call)
        if stub is None and call.target in self._connected:  # It really answers, with its own actions simulated.
            return self._described.entries[call.target].runner
        contract = self.contract(call.target)
        return Simulation(lambda call: _answer(call, stub), contract.parameters if contract else None)


def _answer(call: Call, stub: Stub | None) -> Any:
    if isinstance(stub, Failure):
        raise ActionFailed(stub.kind, stub.message, outcome_unknown=stub.outcome_unknown)
    if isinstance(stub, Outcome):
        return stub.result
    return simulate(call) | (stub or {}) if call.outputs or stub is None else stub
