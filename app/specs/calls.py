"""What a turn called, under both of the names that a spec may use: the tool's and the action's."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from turnstep.app.specs.subject import Subject
from turnstep.schemas.agent import Action
from turnstep.schemas.conversation import TurnResult
from turnstep.schemas.frozen import Json
from turnstep.schemas.trace import Ran


@dataclass(frozen=True)
class Called:
    tool: str | None
    """None if a `run`, or a transition to a connected agent, made the call."""
    action: str | None
    """None for a transition or a utility."""
    parameters: Json
    ran: Ran | None = None
    """None while it waits for a yes."""


def calls_in(turn: TurnResult, subject: Subject) -> list[Called]:
    """In order. A call that waits for the user's yes counts, and one that was refused does not."""
    uses = deque((use, _behind(use.name, use.topic, subject)) for use in turn.actions)
    declared = {(action.name, action.target) for action in subject.actions}
    calls = []

    def take(ran: Ran | None = None) -> None:
        use, action = uses.popleft()
        calls.append(Called(use.name, action.name if action else None, use.parameters, ran))

    for ran in (entry for entry in turn.trace if isinstance(entry, Ran) and entry.background != "ended"):
        while uses and not uses[0][1]:
            take()
        use, action = uses[0] if uses else (None, None)
        if use and action and (use.name, action.target, use.parameters) == (ran.name, ran.target, ran.parameters):
            take(ran)
        elif (ran.name, ran.target) in declared and not ran.failure:
            calls.append(Called(None, ran.name, ran.parameters, ran))
    while uses:
        take()
    return [*calls, *_waiting(turn, subject)]


def _waiting(turn: TurnResult, subject: Subject) -> Iterator[Called]:
    if ask := turn.confirmation:
        action = _behind(ask.name, turn.topic or "", subject)
        # A question shows none of the values that the model gave for the runs chained to its tool.
        picked = {entry.pick: entry.parameters for entry in turn.trace if entry.kind == "selected"}
        yield Called(ask.name, action.name if action else ask.name, picked.get(ask.name, {}) | ask.parameters)


def _behind(tool: str, topic: str, subject: Subject) -> Action | None:
    tools = found.tools if (found := subject.program.topics.get(topic)) else []
    return next((each.action for each in tools if each.name == tool), None)
