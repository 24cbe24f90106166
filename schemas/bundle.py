"""Everything that a conversation needs to know about its agent, fixed when it begins."""

import base64
import json
import zlib
from collections.abc import Callable
from typing import Any, Self

from pydantic import Field

from turnstep.schemas.agent import Agent, Topic
from turnstep.schemas.calls import Contract
from turnstep.schemas.config import AgentSettings
from turnstep.schemas.frozen import Versioned, added

LOAD_AGENT = "turnstep_load_agent"
EDITION = 2
_OUTLINE = ("name", "description", "examples")


class Bundle(Versioned):
    """An agent with its settings and the secret-free part of its bindings."""

    agent: Agent
    contracts: dict[str, Contract] = {}
    """By target. A target that nothing is bound to has none."""
    settings: AgentSettings = Field(default_factory=AgentSettings)
    selection_task_queue: str | None = None
    search_attributes: bool = False
    edition: int = added(1)
    """That of the language in which its script was read. Only `turnstep replay` asks, to read a script alike."""

    def pack(self) -> str:
        """Compressed text. A bundle crosses every continue-as-new, and a large script's tree outgrows a payload."""
        # Only what was set is written, since that is how a topic's options are told from their defaults.
        unset = {"max_history_events"} - self.settings.model_fields_set
        settings = self.settings.model_dump(mode="json", exclude={"topics", *unset})
        topics = {name: topic.model_dump(exclude_unset=True) for name, topic in self.settings.topics.items()}
        data: Any = self.model_dump(mode="json", exclude_none=True) | {"settings": settings | {"topics": topics}}
        # A worker of 0.1.0 refuses a key that it does not know in a variable, but skips one here.
        if sources := {each["name"]: each.pop("source") for each in data["agent"]["variables"] if "source" in each}:
            data["sources"] = sources
        return base64.b64encode(zlib.compress(json.dumps(data, separators=(",", ":")).encode())).decode()

    @classmethod
    def unpack(cls, packed: str) -> Self:
        return cls.model_validate(_data(packed), extra="ignore")

    @classmethod
    def outline(cls, packed: str) -> tuple[Self, Callable[[Topic], Topic]]:
        """The bundle with only what its topics know of each other, which is quick, and a way to get one whole."""
        data = _data(packed)
        topics = {topic["name"]: topic for topic in data["agent"]["topics"]}
        data["agent"]["topics"] = [{key: topic[key] for key in _OUTLINE} for topic in topics.values()]
        outline = cls.model_validate(data, extra="ignore")
        return outline, lambda topic: Topic.model_validate(topics[topic.name], extra="ignore")


def _data(packed: str) -> Any:
    data = json.loads(zlib.decompress(base64.b64decode(packed)))
    if sources := data.pop("sources", None):
        for variable in data["agent"]["variables"]:
            variable["source"] = sources.get(variable["name"])
    return data
