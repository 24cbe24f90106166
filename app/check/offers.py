"""Rules about what an agent shows a model: names, descriptions, inputs and outputs."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from turnstep.agentscript.diagnostics import quote
from turnstep.app.check import wording
from turnstep.app.check.collisions import Compare, ShownTool
from turnstep.app.check.findings import Finding
from turnstep.schemas.agent import Action, Agent, Delegate, Tool, Topic, UseAction, tools_of
from turnstep.schemas.calls import Contract
from turnstep.schemas.config import AgentSettings
from turnstep.schemas.statements import Run, Transition

Contracts = Callable[[str], Contract | None]


def check(agent: Agent, contracts: Contracts, settings: AgentSettings | None, compare: Compare) -> Iterator[Finding]:
    configured = settings.topics if settings else {}
    examples = {name: topic.examples for name, topic in configured.items()}
    examples = {topic.name: [*topic.examples, *examples.get(topic.name, [])] for topic in agent.topics}
    places = {place.name: place.description or "" for place in agent.connected}
    places |= {topic.name: topic.description for topic in agent.topics}
    # A model reads a topic's description only through the Agent Router, or a tool that has none of its own.
    tools = [tool for topic in agent.topics for tool in topic.tools or [] if not tool.description]
    shown = {tool.does.to for tool in tools if isinstance(tool.does, Transition | Delegate)}
    for topic in agent.topics:
        unread = topic.description and agent.start and topic.name not in shown
        if topic.name != agent.start and not topic.hosted and not unread:
            yield from wording.check_description(
                "topic", topic.name, topic.description, topic.at, wording.TOPIC_SENTENCES
            )
        yield from _topic(topic, places, examples, contracts, compare)
    for connected in agent.connected:
        yield from wording.check_description(
            "connected agent", connected.name, connected.description, connected.at, wording.TOPIC_SENTENCES
        )
    if agent.start is None:
        topics = [
            ShownTool(topic.name, topic.description, topic.at, topic=topic.name, examples=examples[topic.name])
            for topic in agent.topics
        ]
        yield from compare(topics, "before the Agent Router")


def _topic(
    topic: Topic, places: Mapping[str, str], examples: Mapping[str, list[str]], contracts: Contracts, compare: Compare
) -> Iterator[Finding]:
    tools = tools_of(topic)
    uses: dict[str, list[tuple[Tool, UseAction]]] = defaultdict(list)
    for tool in tools:
        if isinstance(tool.does, UseAction):
            uses[tool.does.action].append((tool, tool.does))
    run = {statement.action for statement in topic.statements() if isinstance(statement, Run)}
    described, exemplified = {}, {}
    for action in topic.actions:
        contract = contracts(action.target)
        described[action.name] = action.description or (contract.description if contract else "")
        exemplified[action.name] = contract.examples if contract else []
        # No model ever reads about an action that is only `run`.
        if action.name in uses:
            yield from _action(action, uses[action.name], contract)
        elif action.name not in run and not topic.hosted:
            message = f"topic {quote(topic.name)} neither offers nor runs action {quote(action.name)}"
            yield Finding(action.at, "unused-action", f"{message}; add a tool under `reasoning.actions`, or remove it")

    shown = []
    for tool in tools:
        inherited, leads_to, limit = "", None, wording.ACTION_SENTENCES
        said = tool.examples
        match tool.does:
            case UseAction(action=name):
                inherited, said = described[name], said or exemplified[name]
                if tool.name != name:
                    yield from wording.check_name("tool", tool.name, tool.at)
            case Transition(to=to) | Delegate(to=to):
                inherited, leads_to, limit = places[to], to, wording.TOPIC_SENTENCES
                said = said or examples.get(to, [])
        if tool.description or tool.does.kind == "set_variables":
            found = wording.check_description("tool", tool.name, tool.description, tool.at, limit)
            # "End the session" is all that there is to say of such a tool.
            self_evident = tool.does.kind in ("escalate", "end_session")
            yield from (finding for finding in found if not (self_evident and finding.code == "echo-description"))
        shown.append(ShownTool(tool.name, tool.description or inherited, tool.at, tool.gates, leads_to, said))
    yield from compare(shown, f"in topic {quote(topic.name)}")


def _action(action: Action, uses: Sequence[tuple[Tool, UseAction]], contract: Contract | None) -> Iterator[Finding]:
    yield from wording.check_name("action", action.name, action.at)
    overridden = all(tool.description for tool, _ in uses)
    if not overridden and (action.description or not (contract and contract.description)):
        yield from wording.check_description(
            "action", action.name, action.description, action.at, wording.ACTION_SENTENCES
        )

    properties = ((contract and contract.parameters) or {}).get("properties", {})
    asked = {name for _, use in uses for name in use.asked}
    always_bound = set.intersection(*(set(use.bound) for _, use in uses))
    bare = [
        given
        for given in action.inputs or []
        if given.name in asked or not (given.name in always_bound or given.default or given.required is False)
        if not given.description and not is_described(properties.get(given.name))
    ]
    yield from wording.check_inputs(action.name, [given.name for given in bare], bare[0].at if bare else None)
    yield from wording.check_outputs(action.name, sum(not output.hidden for output in action.outputs), action.at)


def is_described(schema: object) -> bool:
    return isinstance(schema, dict) and bool(schema.get("description"))
