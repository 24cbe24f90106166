"""An agent as a Mermaid flowchart."""

import re
from collections.abc import Iterator, Mapping

from turnstep.app.check.flow import instructions_of
from turnstep.schemas.agent import Agent, Delegate, Topic, tools_of
from turnstep.schemas.statements import Run, Statement, Transition, walk


def mermaid(agent: Agent) -> str:
    """Thick arrows are transitions, dotted ones come back, and plain lines lead to tools."""
    # Ids are made up, since a name such as `end` is a keyword in Mermaid.
    names = [topic.name for topic in agent.topics] + [place.name for place in agent.connected]
    ids = {name: f"t{number}" for number, name in enumerate(names)}
    lines = [f"{ids[topic.name]}[{_label(topic.name)}]" for topic in agent.topics]
    lines += [f"{ids[place.name]}[[{_label(place.name)}]]" for place in agent.connected]
    if agent.start is None:
        lines += ['start{"Agent Router"}', *(f"start ==> {ids[topic.name]}" for topic in agent.topics)]
    else:
        lines.append(f'start(("start")) ==> {ids[agent.start]}')
    for topic in agent.topics:
        lines += _topic(topic, ids)
    for place in agent.connected:
        lines += _procedure(ids[place.name], "after_response", place.after_response, ids)
    return "\n    ".join(["flowchart LR", *dict.fromkeys(lines)])


def _topic(topic: Topic, ids: Mapping[str, str]) -> Iterator[str]:
    here = ids[topic.name]
    yield from _procedure(here, "before_reasoning", topic.before, ids)
    yield from _procedure(here, "instructions", instructions_of(topic), ids)
    for number, tool in enumerate(tools_of(topic)):
        gate = " and ".join(gate.text for gate in tool.gates)
        label = _label(f"{tool.name} when {gate}" if gate else tool.name)
        match tool.does:
            case Transition(to=to):
                node = here
                yield f"{here} ==>|{label}| {ids[to]}"
            case Delegate(to=to):
                node = here
                yield f"{here} <-.->|{label}| {ids[to]}"
            case _:
                node = f"{here}_{number}"
                yield f"{here} --- {node}([{label}])"
        yield from _procedure(node, f"after {tool.name}", tool.then, ids)
    yield from _procedure(here, "after_reasoning", topic.after, ids)


def _procedure(node: str, name: str, statements: list[Statement], ids: Mapping[str, str]) -> Iterator[str]:
    name_id = re.sub("[^A-Za-z0-9]", "_", name)
    for number, statement in enumerate(walk(statements)):
        match statement:
            case Transition(to=to) if to in ids:
                yield f"{node} ==>|{_label(name)}| {ids[to]}"
            case Run(action=action):
                yield f"{node} ---|{_label(name)}| {node}_{name_id}{number}[/{_label(f'run {action}')}/]"


def _label(text: str) -> str:
    """Quoted, with everything that Mermaid or HTML could read as markup turned into an entity."""
    return '"' + re.sub(r"[^\w .,=!@()-]", lambda match: f"#{ord(match[0])};", text) + '"'
