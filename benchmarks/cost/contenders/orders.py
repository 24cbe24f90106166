"""turnstep's side: the script and configuration that its own worker is given."""

import json
from collections.abc import Callable, Iterator
from inspect import signature
from itertools import cycle
from pathlib import Path
from typing import Any

from benchmarks.cost.contenders.tools import INSTRUCTIONS, TOOLS
from benchmarks.cost.contenders.topics import TOPICS

AGENT = "orders"
WINDOW_EVENTS = 20
SCRIPT_TYPES = {bool: "boolean", int: "integer"}


Tools = dict[str, Callable[..., Any]]
Topics = dict[str, tuple[str, Tools]]
"""Each one's description and tools, by its name."""

THREE_TOPICS: Topics = {
    name: (topic.description, {tool.__name__: tool for tool in topic.tools}) for name, topic in TOPICS.items()
}


def alike(*, actions: int = len(TOOLS), topics: int = 1) -> Topics:
    tools = {
        tool.__name__ + (f"_{position}" if position >= len(TOOLS) else ""): tool
        for position, tool in zip(range(actions), cycle(TOOLS))
    }
    return {f"topic_{each}": (f"Questions about the orders of department {each}", tools) for each in range(topics)}


def write_project(folder: Path, topics: Topics | None = None, **settings: Any) -> Path:
    """An agent, and the path of its configuration. A setting of None is left unset."""
    topics = topics or alike()
    script = [f'config:\n  developer_name: "{AGENT}"\n\nsystem:\n  instructions: "{INSTRUCTIONS}"\n']
    if len(topics) > 1:
        script.append('start_agent router:\n  description: "Picks the topic"\n  reasoning:\n    actions:')
        script += [f"      go_to_{name}: @utils.transition to @subagent.{name}" for name in topics]
    for name, (description, tools) in topics.items():
        script += [f"{'subagent' if len(topics) > 1 else 'start_agent'} {name}:", *_topic(description, tools)]
    settings = {"cache_variants": 0, "max_history_events": WINDOW_EVENTS} | settings
    config = [f'agents = ["{AGENT}.agent"]', f"[agent.{AGENT}]"]
    config += [f"{name} = {json.dumps(value)}" for name, value in settings.items() if value is not None]
    for name, topic in TOPICS.items() if settings.get("router") else ():
        config += [f"[agent.{AGENT}.topics.{name}]", f"examples = {json.dumps(topic.examples)}"]
    for tool in TOOLS:
        config += [f"[bindings.{tool.__name__}]", 'kind = "python"', f'function = "{tool.__module__}:{tool.__name__}"']
    folder.mkdir(exist_ok=True)
    (folder / f"{AGENT}.agent").write_text("\n".join(script) + "\n")
    (folder / "turnstep.toml").write_text("\n".join(config) + "\n")
    return folder / "turnstep.toml"


def _topic(description: str, tools: Tools) -> Iterator[str]:
    """The tools' descriptions, defaults and enumerations come from the bound functions, as they do for the peers."""
    yield f'  description: "{description}"\n  actions:'
    for name, tool in tools.items():
        yield f'    {name}:\n      target: "python://{tool.__name__}"\n      inputs:'
        for parameter in signature(tool).parameters.values():
            yield f"        {parameter.name}: {SCRIPT_TYPES.get(parameter.annotation, 'string')}"
    yield "  reasoning:\n    actions:"
    for name in tools:
        yield f"      {name}: @actions.{name}"
