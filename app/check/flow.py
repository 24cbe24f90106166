"""Rules about how a conversation moves through an agent."""

from collections.abc import Collection, Iterator, Sequence

from turnstep.agentscript.diagnostics import quote
from turnstep.app.check.findings import Finding
from turnstep.schemas.agent import Agent, ConnectedAgent, Delegate, SetVariables, Topic
from turnstep.schemas.expressions import references
from turnstep.schemas.names import suggestion
from turnstep.schemas.statements import Collect, If, Run, Set, Statement, Transition, walk


def check(agent: Agent, read_by_bindings: Collection[str] = ()) -> Iterator[Finding]:
    yield from _unreachable(agent)
    yield from _cycles(agent)
    yield from _variables(agent, read_by_bindings)
    for topic in agent.topics:
        yield from _unguarded_runs(topic)
        if topic.hosted:
            message = f"topic {quote(topic.name)} is a node that only Salesforce can run, so no worker will serve it"
            yield Finding(topic.at, "hosted-topic", f"{message}; give it instructions and tools in place of `schema`")


def instructions_of(topic: Topic) -> list[Statement]:
    return [] if isinstance(topic.instructions, str) else topic.instructions


def _unreachable(agent: Agent) -> Iterator[Finding]:
    if agent.start is None:
        return
    moves: dict[str, Sequence[object]] = {place.name: walk(place.after_response) for place in agent.connected}
    moves |= {topic.name: [*topic.statements(), *(tool.does for tool in topic.tools or [])] for topic in agent.topics}
    reached, frontier = {agent.start}, [agent.start]
    while frontier:
        found = {move.to for move in moves.get(frontier.pop(), ()) if isinstance(move, Transition | Delegate)}
        frontier += found - reached
        reached |= found
    places: list[Topic | ConnectedAgent] = [*agent.topics, *agent.connected]
    for place in places:
        if place.name not in reached:
            message = f"nothing leads from {quote(agent.start)} to {quote(place.name)}; add a transition, or remove it"
            yield Finding(place.at, "unreachable-topic", message)


def _certain_move(statements: Sequence[Statement]) -> Transition | None:
    """The transition that always ends these statements. One under an `if` before it is a way out."""
    for statement in statements:
        match statement:
            case Transition():
                return statement
            case Run() | If() if any(isinstance(inner, Transition) for inner in walk([statement])):
                return _certain_move(statement.then) if isinstance(statement, Run) else None
    return None


def _cycles(agent: Agent) -> Iterator[Finding]:
    moves = {
        topic.name: move
        for topic in agent.topics
        if (move := _certain_move([*topic.before, *instructions_of(topic), *topic.after]))
    }
    for name in list(moves):
        path: dict[str, Transition] = {}
        while name in moves:
            path[name] = moves.pop(name)
            name = path[name].to
        if name in path:
            cycle = " -> ".join([*list(path)[list(path).index(name) :], name])
            message = f"{cycle} repeats until the turn fails; put one of these transitions under an `if`"
            yield Finding(path[name].at, "transition-cycle", message)


def _unguarded_runs(topic: Topic) -> Iterator[Finding]:
    instructions = instructions_of(topic)
    if any(isinstance(statement, Transition) for statement in instructions):
        return  # the topic is left before any model call, so its instructions run once
    for statement in instructions:
        if isinstance(statement, Run):
            message = f"{quote(statement.action)} runs before every model call in topic {quote(topic.name)}"
            yield Finding(statement.at, "unguarded-run", f"{message}; put it under an `if`, or in `before_reasoning`")


def _variables(agent: Agent, read_by_bindings: Collection[str]) -> Iterator[Finding]:
    tools = [tool for topic in agent.topics for tool in topic.tools or []]
    statements = [statement for topic in agent.topics for statement in topic.statements()]
    statements += [statement for place in agent.connected for statement in walk(place.after_response)]
    written = {statement.variable for statement in statements if isinstance(statement, Set | Collect)}
    written |= {name for tool in tools if isinstance(tool.does, SetVariables) for name in tool.does.asked}
    read = _variables_read(agent)
    declared = {variable.name: variable for variable in agent.variables}
    # The host writes a linked or external variable, and a constant is a deliberate switch.
    internal = {name for name, variable in declared.items() if variable.mode == "mutable" and not variable.external}

    for unknown in sorted(name for name in (read | written) - declared.keys() if name):
        yield Finding(None, "unknown-variable", f"no variable {quote(unknown)}{suggestion(unknown, declared)}", "error")
    never_set = internal - written
    for tool in tools:
        for name in sorted(name for name in _variables_read(tool.gates) if name in never_set):
            message = f"tool {quote(tool.name)} is gated on {quote(name)}, which nothing sets"
            message += ", so it keeps its default" if declared[name].default is not None else ", so it stays None"
            yield Finding(tool.at, "dead-gate", f"{message}; `set` it, or make it `linked` if the host supplies it")
    read |= set(read_by_bindings)
    if "" not in read:
        for name in sorted(never_set - read):
            message = f"nothing reads or sets variable {quote(name)}; use it, or remove it"
            yield Finding(declared[name].at, "unused-variable", message)


def _variables_read(root: object) -> set[str]:
    """The variables that any expression inside a model reads. `@variables` as a whole is the empty name."""
    return {each.name or "" for each in references(root) if each.namespace == "variables"}
