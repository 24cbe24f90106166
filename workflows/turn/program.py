"""An agent made ready to run: every default applied and every tool described, once for all its conversations."""

from dataclasses import dataclass
from functools import lru_cache

from turnstep.schemas.agent import Action, Topic
from turnstep.schemas.bundle import Bundle
from turnstep.schemas.frozen import Json
from turnstep.schemas.names import readable
from turnstep.schemas.selection import CustomAction, ModelOptions
from turnstep.schemas.statements import Instruct, Statement, Transition
from turnstep.schemas.tools import Delegate, EndSession, Escalate, SetVariables, Tool, UseAction
from turnstep.workflows.turn import collect, inputs

ROUTER_INSTRUCTIONS = "Pick the topic that fits the user's latest message, given the conversation so far."


@dataclass(frozen=True)
class ReadyTool:
    """A tool, with what the model is shown of it and the action that it calls, if it calls one."""

    tool: Tool
    shown: CustomAction
    action: Action | None


@dataclass(frozen=True)
class ReadyTopic:
    topic: Topic
    instructions: list[Statement]
    actions: dict[str, Action]
    offers: list[ReadyTool]
    alternatives: dict[int, list[list[str]]]
    options: Json


class Program:
    """Never changed once built, so conversations on one worker share it."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.agent = agent = bundle.agent
        self.settings = bundle.settings
        self.variables = {variable.name: variable for variable in agent.variables}
        self.connected = {connected.name: connected for connected in agent.connected}
        self._declared = {topic.name: topic for topic in agent.topics}
        router = [] if agent.start else [self._agent_router()]
        self.start = agent.start or router[0].name
        self.topics = {topic.name: self._ready(topic) for topic in [*agent.topics, *router]}

    def binding_name(self, action: Action) -> str:
        contract = self.bundle.contracts.get(action.target)
        return contract.name if contract else action.target

    def _agent_router(self) -> Topic:
        name = "agent_router"
        while name in self._declared:
            name += "_"
        tools = [Tool(name=topic, does=Transition(to=topic)) for topic in self._declared]
        return Topic(name=name, instructions=ROUTER_INSTRUCTIONS, tools=tools, router=True)

    def _ready(self, topic: Topic) -> ReadyTopic:
        actions = {action.name: action for action in topic.actions}
        tools = topic.tools
        if tools is None:
            tools = [Tool(name=name, does=UseAction(action=name)) for name in actions]
        text = topic.instructions
        instructions: list[Statement] = [Instruct(text=text)] if isinstance(text, str) else text
        options = self.settings.model_dump(include=set(ModelOptions.model_fields))
        if overrides := self.settings.topics.get(topic.name):
            options |= overrides.model_dump(include=set(options), exclude_unset=True)
        offers = [self._offer(topic, tool, actions) for tool in [*tools, *collect.tools(topic)]]
        return ReadyTopic(topic, instructions, actions, offers, collect.alternatives(instructions), options)

    def _offer(self, topic: Topic, tool: Tool, actions: dict[str, Action]) -> ReadyTool:
        action: Action | None = None
        shown: Json = {"description": "", "smart_chain_binding_name": f"@{tool.does.kind}", "examples": []}
        match tool.does:
            case UseAction() as use:
                action = actions[use.action]
                shown |= self._show_action(action, use)
            case Delegate() as use if use.to not in self._declared:
                action = self.connected[use.to]
                shown |= self._show_action(action, use)
            case Transition(to=name) | Delegate(to=name):
                place = self._declared.get(name)
                description = place.description if place else self.connected[name].description
                configured = self.settings.topics.get(name)
                examples = [*(place.examples if place else []), *(configured.examples if configured else [])]
                shown |= {"description": description or readable(name), "examples": examples}
            case SetVariables(asked=names):
                shown["parameters"] = inputs.variables_schema(self.variables[name] for name in names)
            case Escalate():
                shown["description"] = "Escalate to human agent"
            case EndSession():
                shown["description"] = "End the session"
        shown["description"] = tool.description or shown["description"]
        shown["examples"] = tool.examples or shown["examples"]
        return ReadyTool(tool, CustomAction(module_id=topic.name, action_id=tool.name, **shown), action)

    def _show_action(self, action: Action, use: UseAction | Delegate) -> Json:
        contract = self.bundle.contracts.get(action.target)
        return {
            "description": action.description or (contract and contract.description) or readable(action.name),
            "smart_chain_binding_name": self.binding_name(action),
            "parameters": inputs.model_schema(action, contract, use.bound, use.asked),
            "examples": contract.examples if contract else [],
            "requires": contract.requires if contract else [],
        }


@lru_cache(maxsize=64)
def program_for(packed: str) -> Program:
    return Program(Bundle.unpack(packed))
