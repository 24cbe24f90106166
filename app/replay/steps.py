"""The points at which a turn touches the outside. Two plays of a turn went the same way if theirs are alike."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Self

from turnstep.schemas.background import Job
from turnstep.schemas.calls import Call, Outcome
from turnstep.schemas.consent import Confirmation
from turnstep.schemas.conversation import Memory, Message, Status
from turnstep.schemas.frozen import Json
from turnstep.schemas.selection import SelectionRequest
from turnstep.schemas.trace import Entered
from turnstep.workflows.turn.effects import Output, Reply
from turnstep.workflows.turn.invocation import Invocation
from turnstep.workflows.turn.parameters import declared_schema
from turnstep.workflows.turn.program import Program
from turnstep.workflows.turn.state import Turn


@dataclass
class Step:
    number: int = field(init=False)
    """The turn's. What follows a question's answer has the number of that answer."""
    variables: Json = field(init=False)
    answer: Any = field(init=False, default=None)
    """What came back, or was raised. None if the turn was stopped first, or is still waiting."""

    def taken_in(self, turn: Turn) -> Self:
        self.number, self.variables = turn.memory.turns, turn.memory.variables
        return self


@dataclass
class Moved(Step):
    topic: str


@dataclass
class Selecting(Step):
    request: SelectionRequest
    settings: Json
    """Those that decide which model is asked, and how much of the history it sees."""

    @classmethod
    def of(cls, turn: Turn, request: SelectionRequest) -> Self:
        topic = turn.program.topics.get(turn.memory.topic or "")
        options = topic.options if topic else turn.program.options
        return cls(request, options | {"summarize": turn.program.settings.summarize, "cache_variants": None})


@dataclass
class Calling(Step):
    name: str
    target: str
    inputs: Json
    schemas: list[Json]
    """The script's for those, and the binding's."""
    outputs: dict[str, str]
    job_id: str | None = None
    """Set for a call in the background."""

    @classmethod
    def of(cls, turn: Turn, call: Call, job_id: str | None = None) -> Self:
        # Reads run side by side, so it need not be the newest.
        invocation = next(each for each in reversed(turn.calls) if each.key == call.key)
        schemas = [each for each in (declared_schema(invocation.action), invocation.contract.parameters) if each]
        return cls(invocation.name, call.target, invocation.inputs, schemas, call.outputs, job_id)


@dataclass
class Asking(Step):
    name: str
    inputs: Json
    question: Confirmation
    events_before: int
    said: str | None = None
    """The user's answer, if it came as a message."""
    seconds: float = 0
    """How long it waited."""
    afterwards: Memory | None = None
    """The host can write variables and speak while a question waits."""

    @classmethod
    def of(cls, turn: Turn, question: Confirmation) -> Self:
        invocation: Invocation = turn.calls[-1]
        return cls(invocation.name, invocation.inputs, question, len(turn.memory.history))


@dataclass
class Saying(Step):
    text: str


@dataclass
class Failing(Step):
    error: str


@dataclass
class Ending(Step):
    status: Status


def step_for(output: Output) -> Step | None:
    match output:
        case Entered(topic=topic):
            return Moved(topic)
        case Reply(text):
            return Saying(text)
        case Exception():
            return Failing(str(output))
    return None


def copy_of(memory: Memory) -> Memory:
    """A turn changes only these in place."""
    return memory.model_copy(update={"history": list(memory.history), "unanswered": dict(memory.unanswered)})


@dataclass
class RecordedTurn:
    """All that followed one message, or the end of a background action, with every value whole."""

    program: Program
    memory: Memory
    """As the turn found it."""
    cause: Message | Job
    work: Callable[..., Awaitable[None]]
    is_first: bool
    steps: list[Step] = field(default_factory=list)
    prepared: list[tuple[Call, Outcome]] = field(default_factory=list)
    revisions: list[bool] = field(default_factory=list)
    """Wherever the releases' rules differ, whether it followed today's."""

    @property
    def numbers(self) -> list[int]:
        return list(dict.fromkeys([self.memory.turns, *(step.number for step in self.steps)]))
