"""A turn in progress: how it begins and ends, what it counts, and how it speaks."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from turnstep.schemas import limits
from turnstep.schemas.agent import DEFAULT_ERROR, DEFAULT_ESCALATION
from turnstep.schemas.conversation import Memory, Status
from turnstep.schemas.events import AgentMessage
from turnstep.schemas.expressions import Template
from turnstep.schemas.trace import Entered
from turnstep.workflows.turn import variables
from turnstep.workflows.turn.effects import Effects, Reply, Superseded, TurnFailed
from turnstep.workflows.turn.expressions import EvaluationError, clip, render
from turnstep.workflows.turn.invocation import Condition, Invocation
from turnstep.workflows.turn.program import Program

Say = Callable[[AgentMessage], Awaitable[None]]


class Leave(Exception):
    """The agent's part is over, at whatever depth of delegation."""

    def __init__(self, status: Status) -> None:
        self.status = status


@dataclass
class Turn:
    program: Program
    memory: Memory
    effects: Effects
    counts: Counter[str] = field(default_factory=Counter)
    cancelled_collects: set[str] = field(default_factory=set)
    """The topics in which the user has declined to give values."""
    came_from: str | None = None
    """The topic before the current one."""
    conditions: list[Condition] = field(default_factory=list)
    """The gates and `if`s that led to where the turn is."""
    closed: list[Condition] = field(default_factory=list)
    """Those that ceased to hold while a question waited."""
    calls: list[Invocation] = field(default_factory=list)
    """Those under way, outermost first."""
    writes: dict[str, bool] = field(default_factory=dict)
    """The writes that have succeeded, each with whether a repeat of it has been held back."""

    @contextmanager
    def answering(self) -> Iterator[None]:
        """Whatever goes wrong in the block, the user gets a reply and the next turn can run."""
        memory, agent, failed_turns = self.memory, self.program.agent, 0
        try:
            yield
        except Leave as leave:
            memory.status = leave.status
            if leave.status == "escalated" and (message := fixed_message(agent.escalation, memory)):
                self.say(AgentMessage(text=message), fixed=True)
            elif leave.status == "escalated" and self.effects.revised():
                self.say(AgentMessage(text=DEFAULT_ESCALATION), fixed=True)
        except Superseded:
            pass
        except Exception as error:
            self.effects.emit(error)
            self.say(AgentMessage(text=fixed_message(agent.error, memory) or DEFAULT_ERROR), fixed=True)
            failed_turns = memory.failed_turns + 1
        memory.failed_turns = failed_turns

    def first_topic(self) -> str:
        memory = self.memory
        if memory.failed_turns >= 2:  # a topic that keeps failing must not hold the conversation
            memory.collecting = None
        elif memory.collecting and memory.variables.get(memory.collecting[1]) is None:
            return memory.collecting[0]
        elif memory.topic and not self.program.agent.reset_each_turn:
            return memory.topic
        return self.program.start

    def enter(self, topic: str) -> None:
        if self.memory.topic in self.program.topics:
            self.came_from = self.memory.topic
        self.memory.topic = topic
        self.effects.emit(Entered(topic=topic))

    def say(self, message: AgentMessage, *, fixed: bool = False) -> None:
        self.effects.emit(Reply(message.text, fixed))
        self.memory.history.append(message)

    def label(self, step: str) -> str:
        return " · ".join(filter(None, [self.memory.topic, step]))

    def timestamp(self, later_by: float = 0) -> str:
        return (datetime.fromtimestamp(self.effects.now(), UTC) + timedelta(seconds=later_by)).isoformat()

    def count(self, name: str, limit: int) -> None:
        """Count one more towards a limit, and fail the turn past it."""
        self.counts[name] += 1
        if self.counts[name] > limit:
            raise TurnFailed(f'the turn passed its limit of {limit} ({name}) in topic "{self.memory.topic}"')


def fixed_message(template: Template, memory: Memory) -> str:
    """A welcome, error or escalation message, or nothing. This cannot fail, since it is how failures are told."""
    try:
        return str(clip(render(template, variables.scope(memory)), limits.MESSAGE_CHARACTERS))
    except EvaluationError:
        return ""
