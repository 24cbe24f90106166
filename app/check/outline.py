"""An agent's declarations, as its script writes them."""

from turnstep.schemas.agent import Agent, tools_of
from turnstep.schemas.frozen import Json


def outline(agent: Agent) -> Json:
    return {
        "start": agent.start and _as_written(agent.start),
        "variables": {one.name: {"type": one.type, "linked": one.mode == "linked"} for one in agent.variables},
        "topics": {
            _as_written(topic.name): {
                "actions": {
                    action.name: {
                        "target": action.target,
                        "inputs": [given.name for given in action.inputs or []],
                        "outputs": [output.name for output in action.outputs],
                    }
                    for action in topic.actions
                },
                "tools": [tool.name for tool in tools_of(topic)],
            }
            for topic in agent.topics
        },
    }


def _as_written(topic: str) -> str:
    """The loader gives this prefix to a start topic whose name another topic has too."""
    return topic.removeprefix("start_agent.")
