"""turnstep's side: the script and configuration that its own worker is given."""

from collections.abc import Callable, Iterator
from inspect import signature
from itertools import cycle
from pathlib import Path
from typing import Any

from benchmarks.cost.contenders.tools import INSTRUCTIONS, TOOLS

AGENT = "orders"
WINDOW_EVENTS = 20
SCRIPT_TYPES = {bool: "boolean", int: "integer"}


def write_project(folder: Path, *, lean: bool = False, actions: int = len(TOOLS), topics: int = 1) -> Path:
    """An agent with so many actions in each topic, and the path of its configuration. Several topics get a router."""
    script = [f'config:\n  developer_name: "{AGENT}"\n\nsystem:\n  instructions: "{INSTRUCTIONS}"\n']
    if topics > 1:
        script.append('start_agent router:\n  description: "Picks the topic"\n  reasoning:\n    actions:')
        script += [f"      go_{number}: @utils.transition to @subagent.topic_{number}" for number in range(topics)]
    tools = {
        tool.__name__ + (f"_{position}" if position >= len(TOOLS) else ""): tool
        for position, tool in zip(range(actions), cycle(TOOLS))
    }
    for number in range(topics):
        script.append(f"{'subagent' if topics > 1 else 'start_agent'} topic_{number}:")
        script += _topic(number, tools)
    config = [
        f'agents = ["{AGENT}.agent"]',
        f"[agent.{AGENT}]\ncache_variants = 0\nmax_history_events = {WINDOW_EVENTS}\nlean = {str(lean).lower()}",
        *(
            f'[bindings.{tool.__name__}]\nkind = "python"\nfunction = "{tool.__module__}:{tool.__name__}"'
            for tool in TOOLS
        ),
    ]
    folder.mkdir()
    (folder / f"{AGENT}.agent").write_text("\n".join(script) + "\n")
    (folder / "turnstep.toml").write_text("\n\n".join(config) + "\n")
    return folder / "turnstep.toml"


def _topic(number: int, tools: dict[str, Callable[..., Any]]) -> Iterator[str]:
    """Descriptions, defaults and enumerations come from the bound functions, as they do for the peers."""
    yield f'  description: "Questions about the orders of department {number}"\n  actions:'
    for name, tool in tools.items():
        yield f'    {name}:\n      target: "python://{tool.__name__}"\n      inputs:'
        for parameter in signature(tool).parameters.values():
            yield f"        {parameter.name}: {SCRIPT_TYPES.get(parameter.annotation, 'string')}"
    yield "  reasoning:\n    actions:"
    for name in tools:
        yield f"      {name}: @actions.{name}"
