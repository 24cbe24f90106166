"""What a model is asked and what it answers, in no API's own terms."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from turnstep.schemas.frozen import Json, Record
from turnstep.schemas.selection import ModelOptions, Usage
from turnstep.steps.json_schema.schema import Schema


@dataclass(frozen=True)
class Tool:
    """An action as the model is shown it."""

    name: str
    description: str
    schema: Schema
    examples: list[str]

    def as_function(self) -> Json:
        """The definition that both APIs with native tools take."""
        description = self.description
        if self.examples:
            description += "\n\nUse it for messages such as:" + "".join(f"\n- {each}" for each in self.examples)
        parameters = {"type": "object", "properties": {}, **self.schema.source}
        return {"name": self.name, "description": description, "parameters": parameters}


@dataclass(frozen=True)
class UserSaid:
    text: str


@dataclass(frozen=True)
class ModelSaid:
    text: str


@dataclass(frozen=True)
class ModelCalled:
    tool: str
    arguments: Json
    result: str
    opaque: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Correction:
    """An answer that was not valid, and what the model is told about it."""

    answer: "Answer"
    explanation: str


Message = UserSaid | ModelSaid | ModelCalled | Correction


@dataclass(frozen=True)
class Question:
    """Everything that decides what is sent."""

    model_name: str
    options: ModelOptions
    system: str
    messages: list[Message]
    tools: list[Tool]
    may_reply: bool
    min_fit: float | None = None


class ToolCall(Record):
    name: str
    arguments: Json | str
    """Text, if it is not a JSON object."""


class Answer(Record):
    """What the model said, before anyone has judged it."""

    text: str = ""
    call: ToolCall | None = None
    garbled: str | None = None
    """Why it is neither a reply nor a call."""
    cut_off: bool = False
    opaque: Json = {}
    finish_reason: str | None = None
    usage: Usage = Usage()
    prompt: str = ""

    def after(self, earlier: "Answer") -> "Answer":
        """This answer, with the usage of the one that led to it added."""
        return self.model_copy(update={"usage": earlier.usage + self.usage})


Reader = Callable[[Json], Answer]
"""Reads a response's body. It may raise whatever a body of the wrong shape leads to."""


class Send(Protocol):
    async def __call__(self, path: str, body: Json, read: Reader) -> Answer: ...


class ModelApi(Protocol):
    """One way to put a question to a provider."""

    def body(self, question: Question) -> Json:
        """The first request that `answer` sends. The cache is keyed by it."""

    async def answer(self, question: Question, send: Send) -> Answer:
        """Ask, in as many calls as it takes. The answer carries their summed usage and the prompt that it answers."""


def text_of(value: Any) -> str:
    """The JSON text of a value, with every script left readable."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def call_id(position: int) -> str:
    """Nine letters and digits meet every provider's rule, and equal histories get equal ids."""
    return f"call{position:05}"


def given(**settings: Any) -> Json:
    """Those of `settings` that are set."""
    return {name: value for name, value in settings.items() if value is not None}
