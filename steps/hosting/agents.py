"""The agents that a worker serves, and the activity through which a conversation records one."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from turnstep.schemas import limits
from turnstep.schemas.agent import Agent, actions_of
from turnstep.schemas.background import RECORD_TURN
from turnstep.schemas.bundle import EDITION, LOAD_AGENT, Bundle
from turnstep.schemas.calls import Contract
from turnstep.schemas.config import AgentSettings, bindings_of, embeds
from turnstep.schemas.connected import with_user_message
from turnstep.schemas.names import suggestion
from turnstep.steps.config.references import Place, import_reference


class InvalidAgent(Exception):
    """An agent cannot be served as it is declared or configured."""


def import_agent(reference: str, folder: Path) -> Agent:
    """The agent that `module:attribute` names."""
    agent = import_reference(reference, folder.absolute(), Place(None, "agents"))
    if not isinstance(agent, Agent):
        raise InvalidAgent(f'"{reference}" is a {type(agent).__name__}, not an Agent')
    return agent


class Agents:
    """Agents by name."""

    def __init__(
        self,
        agents: Iterable[Agent],
        settings: Mapping[str, AgentSettings],
        contract: Callable[[str], Contract | None],
        *,
        selection_task_queue: str | None = None,
        search_attributes: bool = False,
    ) -> None:
        self._contract = contract
        self._packed: dict[str, str] = {}
        self._bundles: dict[str, Bundle] = {}
        for agent in agents:
            if agent.name in self._bundles:
                raise InvalidAgent(f'two agents are named "{agent.name}"')
            self._bundles[agent.name] = bundle = Bundle(
                agent=agent,
                settings=settings.get(agent.name, AgentSettings()),
                selection_task_queue=selection_task_queue,
                search_attributes=search_attributes,
                edition=EDITION,
            )
            _refuse_faults(bundle)
        for name in settings.keys() - self._bundles.keys():
            raise InvalidAgent(f"[agent.{name}] in the configuration names no agent{suggestion(name, self._bundles)}")

    def __getitem__(self, name: str) -> Agent:
        return self._bundles[name].agent

    def unbound(self, name: str) -> list[str]:
        """An agent's targets that nothing is bound to."""
        return [target for target in _targets(self[name]) if self._contract(target) is None]

    @activity.defn(name=LOAD_AGENT)
    async def load(self, name: str) -> str:
        """The packed bundle of an agent."""
        if name not in self._bundles:
            message = f'this worker has no agent "{name}"{suggestion(name, self._bundles)}'
            raise ApplicationError(message, type="UnknownAgent", non_retryable=True)
        return self._packed_one(name)

    def packed(self) -> list[str]:
        """Every agent's. Contracts are read on first use, since an MCP server's are known once it is connected."""
        return list(map(self._packed_one, self._bundles))

    def packed_with_embeddings(self) -> list[str]:
        return [self._packed_one(name) for name, bundle in self._bundles.items() if embeds(bundle.settings)]

    def _packed_one(self, name: str) -> str:
        if name not in self._packed:
            self._packed[name] = with_contracts(self._bundles[name], self._contract).pack()
        return self._packed[name]


def with_contracts(bundle: Bundle, contract: Callable[[str], Contract | None]) -> Bundle:
    """The bundle with the contracts of all that it can call: its actions, their checks, and its guards."""
    targets = _targets(bundle.agent)
    checks = [found.rules.check for target in targets if (found := contract(target)) and found.rules.check]
    contracts = {
        name: found for name in (*targets, *checks, *bindings_of(bundle.settings)) if (found := contract(name))
    }
    return bundle.model_copy(update={"agent": with_user_message(bundle.agent, contracts.get), "contracts": contracts})


@activity.defn(name=RECORD_TURN)
async def record_turn(turn: RawValue) -> None:
    """Its input is all that matters: a turn that no update returns."""


def _targets(agent: Agent) -> list[str]:
    return list(dict.fromkeys(action.target for action in actions_of(agent)))


def refuse_hosted(agent: Agent) -> None:
    for topic in agent.topics:
        if topic.hosted:
            raise InvalidAgent(
                f'agent "{agent.name}": topic "{topic.name}" is the hosted node "{topic.hosted}", which only '
                "Salesforce can run; give the topic its own instructions and actions instead"
            )


def _refuse_faults(bundle: Bundle) -> None:
    refuse_hosted(bundle.agent)
    name, topics = bundle.agent.name, [topic.name for topic in bundle.agent.topics]
    for unknown in bundle.settings.topics.keys() - topics:
        raise InvalidAgent(f"[agent.{name}.topics.{unknown}] names no topic{suggestion(unknown, topics)}")
    if (size := len(bundle.pack())) > limits.BUNDLE_BYTES:
        raise InvalidAgent(f'agent "{name}" takes {size} bytes compressed, over the limit of {limits.BUNDLE_BYTES}')
