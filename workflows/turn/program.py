"""An agent made ready to run: every default applied and every tool described, once for all its conversations."""

import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import groupby

from turnstep.schemas.agent import (
    Action,
    CancelCollect,
    Delegate,
    EndSession,
    Escalate,
    SetVariables,
    Tool,
    Topic,
    UseAction,
    tools_of,
)
from turnstep.schemas.bundle import Bundle
from turnstep.schemas.calls import Contract
from turnstep.schemas.expressions import Template
from turnstep.schemas.frozen import Json
from turnstep.schemas.names import readable
from turnstep.schemas.selection import CustomAction, ModelOptions, digest_of, uses_embeddings
from turnstep.schemas.statements import Collect, If, Instruct, Placed, Statement, Transition, walk
from turnstep.workflows.turn.parameters import Chain, model_schema, variables_schema, with_chained

ROUTER_INSTRUCTIONS = "Pick the topic that fits the user's latest message, given the conversation so far."
_OPTIONS = set(ModelOptions.model_fields)
_unpacking = threading.Lock()


class CompiledTool(Tool):
    definition: CustomAction
    """What the model is shown of it."""
    action: Action | None
    """What it calls, if it calls anything."""
    chain: Chain


class CompiledTopic(Placed):
    name: str
    system: Template | None = None
    router: bool = False
    before: list[Statement] = []
    instructions: list[Statement] = []
    after: list[Statement] = []
    actions: dict[str, Action] = {}
    tools: list[CompiledTool] = []
    alternatives: dict[int, list[list[str]]] = {}
    options: Json = {}


class _Topics(Mapping[str, CompiledTopic]):
    """Each is compiled when it is first used, since a workflow task has no time for all of a large script."""

    def __init__(self, declared: list[Topic], compiled: Callable[[Topic], CompiledTopic]) -> None:
        self._declared = {topic.name: topic for topic in declared}
        self._compiled = cache(lambda name: compiled(self._declared[name]))

    def __getitem__(self, name: str) -> CompiledTopic:
        return self._compiled(name)

    def __contains__(self, name: object) -> bool:
        return name in self._declared

    def __iter__(self) -> Iterator[str]:
        return iter(self._declared)

    def __len__(self) -> int:
        return len(self._declared)


class Program:
    """Never changed once built, so conversations on one worker share it."""

    def __init__(self, bundle: Bundle, whole: Callable[[Topic], Topic] = lambda topic: topic) -> None:
        """With `whole`, the bundle is an outline. Read topics from `topics` in any case, and not from `agent`."""
        self.bundle = bundle
        self.agent = agent = bundle.agent
        self.settings = bundle.settings
        self.variables = {variable.name: variable for variable in agent.variables}
        self.connected = {connected.name: connected for connected in agent.connected}
        self._declared = {topic.name: topic for topic in agent.topics}
        contracts = bundle.contracts.values()
        self.untrusted = {contract.name for contract in contracts if contract.rules.untrusted}
        self.guarded = any(contract.rules.guarded for contract in contracts)
        self.options = self.settings.model_dump(include=_OPTIONS)
        router = [] if agent.start else [self._agent_router()]
        self.start = agent.start or router[0].name
        self.topics = _Topics(
            [*agent.topics, *router], lambda topic: self._topic(whole(topic) if topic.name in self._declared else topic)
        )
        options = map(self._options, self.topics)
        self.windows = {(each["max_history_events"], each.get("max_history_tokens")) for each in options}
        counts = [count for count, _ in self.windows]
        self.history_events: int | None = None if None in counts else max(counts)
        """The most that any topic shows the model."""
        self.digest = lru_cache(maxsize=1024)(self._digest)

    def contract(self, action: Action) -> Contract:
        """A target that nothing is bound to has an empty one, under its own name."""
        return self.bundle.contracts.get(action.target) or Contract(name=action.target)

    def tools_to_embed(self) -> list[CustomAction]:
        """Those of the topics that use embeddings."""
        names = [name for name in self.topics if uses_embeddings(ModelOptions(**self._options(name)))]
        return [tool.definition for name in names for tool in self.topics[name].tools]

    def _digest(self, topic: str, offered: tuple[str, ...]) -> str | None:
        if not offered:  # as for a connected agent that was refused, which is no topic
            return None
        tools = {tool.name: tool.definition for tool in self.topics[topic].tools}
        return digest_of([tools[name] for name in offered])

    def _agent_router(self) -> Topic:
        name = "agent_router"
        while name in self._declared:
            name += "_"
        tools = [Tool(name=topic, does=Transition(to=topic)) for topic in self._declared]
        return Topic(name=name, instructions=ROUTER_INSTRUCTIONS, tools=tools, router=True)

    def _options(self, topic: str) -> Json:
        overrides = self.settings.topics.get(topic)
        return self.options | (overrides.model_dump(include=_OPTIONS, exclude_unset=True) if overrides else {})

    def _topic(self, topic: Topic) -> CompiledTopic:
        actions = {action.name: action for action in topic.actions}
        text = topic.instructions
        instructions: list[Statement] = [Instruct(text=text)] if isinstance(text, str) else text
        collect_tools = _collect_tools(topic)
        return CompiledTopic.model_construct(
            **{name: getattr(topic, name) for name in ("at", "name", "system", "router", "before", "after")},
            instructions=instructions,
            actions=actions,
            tools=[self._tool(topic, tool, actions) for tool in [*tools_of(topic), *collect_tools]],
            alternatives=_alternatives(instructions) if collect_tools else {},
            options=self._options(topic.name),
        )

    def _tool(self, topic: Topic, tool: Tool, actions: dict[str, Action]) -> CompiledTool:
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
                shown["parameters"] = variables_schema([self.variables[name] for name in names])
            case Escalate():
                shown["description"] = "Escalate to human agent"
            case EndSession():
                shown["description"] = "End the session"
        chain = Chain()
        if action:
            shown["parameters"], chain = with_chained(shown["parameters"], tool.then, actions, self.contract)
        shown["description"] = tool.description or shown["description"]
        shown["examples"] = tool.examples or shown["examples"]
        definition = CustomAction(module_id=topic.name, action_id=tool.name, **shown)
        return CompiledTool.model_construct(**dict(tool), definition=definition, action=action, chain=chain)

    def _show_action(self, action: Action, use: UseAction | Delegate) -> Json:
        contract = self.contract(action)
        return {
            "description": action.description or contract.description or readable(action.name),
            "smart_chain_binding_name": contract.name,
            "parameters": model_schema(action, contract.parameters or {}, use.bound, use.asked),
            "examples": contract.examples,
            "requires": contract.requires,
        }


def program_for(packed: str) -> Program:
    """After a restart many conversations ask at once, each on its own thread. One unpacks it for all."""
    with _unpacking:
        return _unpacked(packed)


def compile_ahead(packed: str) -> None:
    """Before a worker takes its first task, so that only an older script is ever compiled inside one."""
    list(program_for(packed).topics.values())


@lru_cache(maxsize=64)
def _unpacked(packed: str) -> Program:
    return Program(*Bundle.outline(packed))


def _collect_tools(topic: Topic) -> list[Tool]:
    """The two tools that a topic gains by collecting."""
    if not (variables := _collected(topic.statements())):
        return []
    return [
        Tool(
            name=f"capture_{topic.name}_fields",
            description="Store the values that the user has given. Leave out any that they have not.",
            does=SetVariables(asked=variables),
        ),
        Tool(
            name=f"cancel_{topic.name}_collect",
            description="Stop asking for these values, because the user declines or wants something else.",
            does=CancelCollect(),
        ),
    ]


def _alternatives(statements: list[Statement]) -> dict[int, list[list[str]]]:
    """For each `Collect` under a run of neighbouring `if`s, by `id`: what each other branch of the run collects.

    A branch whose variables are all filled finishes the run.
    """
    found: dict[int, list[list[str]]] = {}
    for _, run in groupby(
        statements, key=lambda statement: isinstance(statement, If) and bool(_collected([statement]))
    ):
        bodies = [body for statement in run if isinstance(statement, If) for body in _bodies(statement)]
        for body in bodies:
            others = [names for other in bodies if other is not body and (names := _collected(other))]
            inner = _alternatives(body)
            found |= {id(one): others + inner.get(id(one), []) for one in walk(body) if isinstance(one, Collect)}
    return found


def _bodies(statement: If) -> list[list[Statement]]:
    return [*(branch.body for branch in statement.branches), statement.otherwise]


def _collected(statements: list[Statement]) -> list[str]:
    return list(dict.fromkeys(one.variable for one in walk(statements) if one.kind == "collect"))
