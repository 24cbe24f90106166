"""What a model is asked and what it answers, in no API's own terms."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from pydantic_core import to_json

from turnstep.schemas.events import AgentMessage, UserMessage
from turnstep.schemas.frozen import Json, Record
from turnstep.schemas.selection import ModelOptions, Usage

if TYPE_CHECKING:
    from turnstep.steps.json_schema.schema import Schema

LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")

OnText = Callable[[str], None]


@dataclass(frozen=True)
class ModelTool:
    """A tool, under a name that every provider takes."""

    name: str
    description: str
    examples: list[str]
    _schema: "Schema"

    @property
    def parameters(self) -> Json:
        """A JSON Schema for an object, without the parameters that are bound."""
        return {"type": "object", "properties": {}, **self._schema.source}


@dataclass(frozen=True)
class ToolResult:
    """An earlier call, with what it gave as text."""

    name: str
    arguments: Json
    result: str
    opaque: Json = field(default_factory=dict)


class ToolCall(Record):
    name: str
    arguments: Json | str
    """An object, or its JSON text. Text that does not parse is repaired."""


class ModelResponse(Record):
    """What the model said: a call, or else text. The step checks it, and asks again if it is not valid."""

    text: str = ""
    call: ToolCall | None = None
    garbled: str | None = None
    """Why it is neither a reply nor a call."""
    cut_off: bool = False
    opaque: Json = {}
    """Comes back with this call in later requests to the same model."""
    finish_reason: str | None = None
    usage: Usage = Usage()
    prompt: str = ""
    """The request as it was really sent, if not as `Model.prompt` gave it."""
    more_calls: list[ToolCall] = []
    """Any calls after the first. They are checked, but never repaired."""


@dataclass(frozen=True)
class Correction:
    """A response that was not valid, and what the model is told about it."""

    response: ModelResponse
    explanation: str


@dataclass(frozen=True)
class ModelRequest:
    """Everything that decides what is sent."""

    model_name: str
    options: ModelOptions
    system: str
    history: list[UserMessage | AgentMessage | ToolResult]
    tools: list[ModelTool]
    may_reply: bool
    corrections: tuple[Correction, ...] = ()
    on_text: OnText | None = field(default=None, compare=False, repr=False)
    """Set if someone may be reading along. Call it with all of the reply so far, or with "" to take that back."""

    @cached_property
    def _bodies(self) -> dict["Model", Json]:
        """As each model has written it."""
        return {}

    @property
    def messages(self) -> list[UserMessage | AgentMessage | ToolResult]:
        """The history, then the corrections as further messages."""
        messages = list(self.history)
        for correction in self.corrections:
            response, explanation = correction.response, correction.explanation
            match response.call:
                # A wrong call gets its explanation as its result, unless sending it back would get the request refused.
                case ToolCall(name=name, arguments=dict(arguments)) if LEGAL_NAME.fullmatch(name):
                    messages.append(ToolResult(name, arguments, explanation, response.opaque))
                case _:
                    said = AgentMessage(text=response.text.strip() or "(no valid answer)")
                    messages += [said, UserMessage(text=explanation)]
        return messages


ErrorKind = Literal["unavailable", "rejected", "overflow", "garbled", "stale_opaque"]


class ModelError(Exception):
    """A request that got no response. The message enters workflow history, so it must hold no secret.

    Args:
        kind: `unavailable` is tried again, after `retry_after` seconds if that is set. `rejected` fails the step.
            `overflow` is sent again with less history, and `stale_opaque` without opaque fields. `garbled`, for a
            call that the provider could not read, is repaired.
    """

    def __init__(self, kind: ErrorKind, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


class Model(ABC):
    """One request in, one response out. Checks, repair, the cache and retries are the step's."""

    takes_attachments = False
    """Whether `respond` reads a message's `attachments`. If not, a new one is refused and not silently lost."""

    @abstractmethod
    async def respond(self, request: ModelRequest) -> ModelResponse:
        """Raises `ModelError`."""

    @property
    def api(self) -> str:
        """Opaque fields go back only to a model with the `api` that made them."""
        return type(self).__name__

    def prompt(self, request: ModelRequest) -> str:
        """The request as text, for the selection's `prompt` and the cache's key."""
        keys = ("name", "description", "examples", "parameters")
        tools = [{key: getattr(tool, key) for key in keys} for tool in request.tools]
        options = request.options.model_dump(include={"temperature", "max_tokens", "reasoning_effort"})
        shown = {"system": request.system, "messages": request.messages, "tools": tools, "may_reply": request.may_reply}
        return to_json({"model": request.model_name, **options, **shown}).decode()

    def cache_scope(self) -> Sequence[Any]:
        """JSON values for whatever decides a response besides the prompt, such as the server's address."""
        return [type(self).__module__, type(self).__qualname__]

    async def aclose(self) -> None:  # noqa: B027
        """Let go of any connection, once the last worker has stopped. The model may be used again."""
